package main

import (
	"bytes"
	"fmt"
	"os"
	"syscall"
)

// warn writes one line where the user will see it. The kubelet drops what a hook prints unless it
// fails, so the line also goes to the container's log: the standard error of its first process.
func warn(message string) {
	line := "k8s-grace: " + message + "\n"
	fmt.Fprint(os.Stderr, line)
	if !firstProcessIsOurs() {
		return
	}
	// Not blocking: a pipe that nobody reads must not hold the Pod.
	log, err := syscall.Open("/proc/1/fd/2", syscall.O_WRONLY|syscall.O_APPEND|syscall.O_NONBLOCK, 0)
	if err == nil {
		_, _ = syscall.Write(log, []byte(line))
		_ = syscall.Close(log)
	}
}

// With shareProcessNamespace or hostPID, PID 1 is somebody else's.
func firstProcessIsOurs() bool {
	environment, _ := os.ReadFile("/proc/1/environ")
	ours := directoryVariable + "=" + os.Getenv(directoryVariable) + "\x00"
	return bytes.Contains(environment, []byte(ours))
}
