package main

import (
	"os"
	"strconv"
	"strings"
)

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
