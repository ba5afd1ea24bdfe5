package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// Both tries must fit into the usual delay.
const (
	longestTry   = 2 * time.Second
	betweenTries = 500 * time.Millisecond
)

// isBeingRestarted guesses why the hook runs, which the kubelet does not tell. After a failed
// liveness probe the Pod stays in its Services, so to wait for its callers would only use up the
// app's time to shut down. Ask before the first order, which makes some apps' probes fail.
func isBeingRestarted(probe string) bool {
	var port, seconds int
	var path string
	if _, err := fmt.Sscan(probe, &port, &path, &seconds); err != nil {
		return false
	}
	timeout := time.Duration(seconds) * time.Second
	if timeout > longestTry {
		timeout = longestTry
	}
	if !fails(port, path, timeout) {
		return false
	}
	time.Sleep(betweenTries)
	return fails(port, path, timeout)
}

// fails is true only for a 5xx or a timeout. A refusal or a 4xx may mean no more than that we lack
// the kubelet's address or headers.
func fails(port int, path string, timeout time.Duration) bool {
	socket, err := dial(port, timeout)
	if err != nil {
		return false
	}
	defer socket.Close()
	_, err = fmt.Fprintf(socket, "GET %s HTTP/1.1\r\nHost: localhost:%d\r\nUser-Agent: kube-probe/k8s-grace\r\n"+
		"Accept: */*\r\nConnection: close\r\n\r\n", path, port)
	start := make([]byte, len("HTTP/1.1 5"))
	if err == nil {
		_, err = io.ReadFull(socket, start)
	}
	if err != nil {
		return errors.Is(err, os.ErrDeadlineExceeded)
	}
	// To close with the rest unread would be a reset, which some servers log.
	_ = socket.SetDeadline(time.Now().Add(2 * beat))
	_, _ = io.Copy(io.Discard, socket)
	return start[len(start)-1] == '5'
}
