package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// ownProbe is an httpGet if it has a scheme, a tcpSocket if it has only a port, and else an exec.
type ownProbe struct {
	Timeout float64
	Scheme  string
	Port    int
	Path    string
	Headers []struct{ Name, Value string }
}

// check passes and fails where the kubelet's own check would.
func (p ownProbe) check(command []string) error {
	limit, cancel := context.WithTimeout(context.Background(), seconds(p.Timeout))
	defer cancel()
	address := net.JoinHostPort(podAddress(), strconv.Itoa(p.Port))
	if len(command) > 0 {
		process := exec.CommandContext(limit, command[0], command[1:]...)
		process.Stdout, process.Stderr = os.Stdout, os.Stderr
		return process.Run()
	}
	if p.Scheme == "" {
		connection, err := new(net.Dialer).DialContext(limit, "tcp", address)
		if err == nil {
			connection.Close()
		}
		return err
	}
	url := fmt.Sprintf("%s://%s/%s", strings.ToLower(p.Scheme), address, strings.TrimPrefix(p.Path, "/"))
	asking, err := http.NewRequestWithContext(limit, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	for _, header := range p.Headers {
		asking.Header.Add(header.Name, header.Value)
	}
	for name, usual := range map[string]string{"User-Agent": "kube-probe/k8s-grace", "Accept": "*/*"} {
		if asking.Header.Values(name) == nil {
			asking.Header.Set(name, usual)
		}
	}
	asking.Host = asking.Header.Get("Host")
	prober := client(podAddress())
	prober.CheckRedirect = func(next *http.Request, earlier []*http.Request) error {
		if next.URL.Hostname() != earlier[0].URL.Hostname() {
			return http.ErrUseLastResponse
		}
		if len(earlier) >= 10 {
			return fmt.Errorf("stopped after %d redirects", len(earlier))
		}
		return nil
	}
	answer, err := prober.Do(asking)
	if err != nil {
		return err
	}
	answer.Body.Close()
	if answer.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("HTTP probe failed with statuscode: %d", answer.StatusCode)
	}
	return nil
}
