// A Go server that drains itself.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"regexp"
	"strconv"
	"syscall"
	"time"
)

func setting(variable, fallback string) string {
	if text := os.Getenv(variable); text != "" {
		return text
	}
	return fallback
}

// duration reads the app's own variable, or else the one that the webhook sets.
func duration(name, fallback string) time.Duration {
	text := setting("K8S_GRACE_"+name, setting("K8S_GRACE_PLANNED_"+name, fallback))
	match := regexp.MustCompile(`^\s*(\d{1,9}(?:\.\d+)?)([sm]?)\s*$`).FindStringSubmatch(text)
	if match == nil {
		log.Fatalf("K8S_GRACE_%s must be a duration such as 10, 10s or 1.5m", name)
	}
	seconds, _ := strconv.ParseFloat(match[1], 64)
	if match[2] == "m" {
		seconds *= 60
	}
	return time.Duration(seconds * float64(time.Second))
}

func main() {
	delay, drain := duration("DELAY", "10"), duration("DRAIN", "15")
	log.Printf("on SIGTERM: serving on for %g s, then draining for %g s", delay.Seconds(), drain.Seconds())
	leaving, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	routes := http.NewServeMux()
	routes.HandleFunc("/healthz/ready", func(w http.ResponseWriter, r *http.Request) {
		if leaving.Err() != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(20 * time.Millisecond) // Your app goes here.
		fmt.Fprintln(w, "ok")
	})

	server := &http.Server{
		Addr:              net.JoinHostPort(os.Getenv("HOST"), setting("PORT", "8080")),
		ReadHeaderTimeout: 10 * time.Second,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// Not SetKeepAlivesEnabled(false): that also closes every idle connection at
			// once, and some client is always just about to use one.
			if leaving.Err() != nil {
				w.Header().Set("Connection", "close")
			}
			routes.ServeHTTP(w, r)
		}),
	}
	go func() {
		if err := server.ListenAndServe(); err != http.ErrServerClosed {
			log.Fatal(err)
		}
	}()

	<-leaving.Done()
	time.Sleep(delay)
	budget, cancel := context.WithTimeout(context.Background(), drain)
	defer cancel()
	if err := server.Shutdown(budget); err != nil {
		log.Printf("cutting the requests that are still in flight: %v", err)
	}
	// Close your pools here.
}
