package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sort"
	"strings"
	"time"
)

const (
	// A request has settled when the mean time of its latest window is not much below that of the
	// window before. The mean, since a compiler at work shows in the slow few.
	window    = 100
	muchBelow = 0.9
	pause     = 100 * time.Millisecond // after no answer, so that a starting app keeps its CPU
)

type request struct {
	Method, Scheme, Path, Body string
	Port                       int

	times    []time.Duration
	failures map[string]int // by status, or "no answer"
}

// warmUp sends the requests in turn, on one connection, and tells how it went in one line.
func warmUp(staying context.Context, planned plan) string {
	pod := client("127.0.0.1", podAddress(), "::1")
	requests := planned.Requests
	if !awaitApp(staying, pod, requests, seconds(planned.Patience)) && staying.Err() == nil {
		return fmt.Sprintf("gave up, since the app gave no answer but 502 or 503 in %g s", planned.Patience)
	}
	began := time.Now()
	limit, cancel := context.WithTimeout(staying, seconds(planned.Limit))
	defer cancel()
	for pending := true; pending && limit.Err() == nil; {
		pending = false
		served := false
		for index := range requests {
			if one := &requests[index]; !one.hasSettled() {
				pending = true
				if status, took := one.send(limit, pod); limit.Err() == nil {
					one.note(status, took)
					served = served || isUp(status)
				}
			}
		}
		if pending && !served { // One line that gets no answer must not slow the others.
			time.Sleep(pause)
		}
	}
	ending := "settled"
	if staying.Err() != nil {
		ending = "stopped with its container"
	} else if limit.Err() != nil {
		ending = "reached its limit"
	}
	parts := []string{fmt.Sprintf("%s after %.1f s", ending, time.Since(began).Seconds())}
	for _, one := range requests {
		parts = append(parts, one.summary())
	}
	return strings.Join(parts, "; ")
}

// isUp is false for no answer, for an app that is starting, and for a proxy in the Pod whose app is.
func isUp(status int) bool {
	return status != 0 && status != http.StatusServiceUnavailable && status != http.StatusBadGateway
}

// awaitApp keeps the first answer, which is the coldest.
func awaitApp(staying context.Context, pod *http.Client, requests []request, patience time.Duration) bool {
	limit, cancel := context.WithTimeout(staying, patience)
	defer cancel()
	for ; limit.Err() == nil; time.Sleep(pause) {
		for index := range requests {
			if status, took := requests[index].send(limit, pod); isUp(status) {
				requests[index].note(status, took)
				return true
			}
		}
	}
	return false
}

// send gives the status 0 if there is no answer.
func (r *request) send(limit context.Context, pod *http.Client) (int, time.Duration) {
	url := fmt.Sprintf("%s://localhost:%d%s", r.Scheme, r.Port, r.Path)
	asking, err := http.NewRequestWithContext(limit, r.Method, url, strings.NewReader(r.Body))
	if err != nil {
		return 0, 0
	}
	asking.Header.Set("User-Agent", "k8s-grace/warm-up")
	if r.Body != "" {
		asking.Header.Set("Content-Type", "application/json")
	}
	began := time.Now()
	answer, err := pod.Do(asking)
	if err != nil {
		return 0, 0
	}
	defer answer.Body.Close()
	_, _ = io.Copy(io.Discard, answer.Body)
	return answer.StatusCode, time.Since(began)
}

func (r *request) note(status int, took time.Duration) {
	if r.failures == nil {
		r.failures = map[string]int{}
	}
	// A GET that is sent elsewhere, as to a login, has not run its route. A POST may well have.
	turnedAway := r.Method == http.MethodGet && status >= http.StatusMultipleChoices
	if status == 0 {
		r.failures["no answer"]++
	} else if status >= http.StatusBadRequest || turnedAway {
		r.failures[fmt.Sprint("status ", status)]++
	}
	if isUp(status) {
		r.times = append(r.times, took)
	}
}

func (r *request) hasSettled() bool {
	count := len(r.times)
	if count < 2*window || count%window != 0 {
		return false
	}
	return mean(r.times[count-window:]) >= muchBelow*mean(r.times[count-2*window:count-window])
}

func mean(times []time.Duration) (milliseconds float64) {
	for _, one := range times {
		milliseconds += one.Seconds() * 1000 / float64(len(times))
	}
	return milliseconds
}

// summary leaves out the query and the body, which may hold secrets.
func (r *request) summary() string {
	path, _, _ := strings.Cut(r.Path, "?")
	text := fmt.Sprintf("%s %s was answered %d times", r.Method, path, len(r.times))
	if count := len(r.times); count > 0 {
		text += fmt.Sprintf(", first in %.1f ms and last in %.1f ms", mean(r.times[:1]), mean(r.times[count-1:]))
	}
	var failures []string
	for what, count := range r.failures {
		failures = append(failures, fmt.Sprintf("%s %d times", what, count))
	}
	if sort.Strings(failures); failures != nil {
		text += fmt.Sprintf(" (%s, which warms the wrong code)", strings.Join(failures, " and "))
	}
	return text
}
