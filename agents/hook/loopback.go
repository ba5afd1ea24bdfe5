package main

import (
	"os"
	"syscall"
	"time"
)

// dial begins to connect to a port of this Pod. The first write waits for the connection, and
// reports its failure. The packages net and net/http would double this program's size.
func dial(port int, timeout time.Duration) (*os.File, error) {
	descriptor, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	_ = syscall.Connect(descriptor, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
	socket := os.NewFile(uintptr(descriptor), "loopback")
	_ = socket.SetDeadline(time.Now().Add(timeout))
	return socket, nil
}
