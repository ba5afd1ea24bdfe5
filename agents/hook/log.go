package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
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

// leaveMessage puts NAME=VALUE words into the container's termination message, which the kubelet
// copies to the Pod's status. A message that the app has written stays, and one that it writes
// later replaces ours. Empty values are left out.
func leaveMessage(path string, namesAndValues ...string) string {
	line := "k8s-grace:"
	for at := 0; at < len(namesAndValues); at += 2 {
		value := namesAndValues[at+1]
		if strings.ContainsAny(value, " \"'\\") {
			value = strconv.Quote(value)
		}
		if value != "" {
			line += " " + namesAndValues[at] + "=" + value
		}
	}
	if status, err := os.Stat(path); err == nil && status.Mode().IsRegular() && status.Size() == 0 {
		_ = os.WriteFile(path, []byte(line+"\n"), 0)
	}
	return line
}
