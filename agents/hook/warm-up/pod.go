package main

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"os"
	"time"
)

// client can reach nothing but this Pod: whatever a URL names, it dials one of these hosts. It uses
// no proxy and follows no redirect.
func client(hosts ...string) *http.Client {
	dial := func(limit context.Context, network, address string) (connection net.Conn, err error) {
		_, port, _ := net.SplitHostPort(address)
		for _, host := range hosts {
			dialer := net.Dialer{Timeout: 2 * time.Second}
			if connection, err = dialer.DialContext(limit, network, net.JoinHostPort(host, port)); err == nil {
				break
			}
		}
		return connection, err
	}
	return &http.Client{
		// As the kubelet's probes do, it trusts any certificate: the peer is the Pod itself.
		Transport:     &http.Transport{DialContext: dial, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func podAddress() string {
	if address := os.Getenv("K8S_GRACE_POD_IP"); net.ParseIP(address) != nil {
		return address
	}
	return "127.0.0.1"
}

func seconds(count float64) time.Duration {
	return time.Duration(count * float64(time.Second))
}
