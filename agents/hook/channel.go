package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"k8s-grace/hook/container"
)

// channel is the hook's side of the directory that ../README.md describes.
type channel struct {
	directory string
	delayEnds time.Time
}

func openChannel(directory string, delayEnds time.Time) (channel, error) {
	if directory == "" {
		return channel{}, fmt.Errorf("%s is not set", container.DirectoryVariable)
	}
	// Open to all: a server's workers may have given up the container's user.
	if err := container.MakeDirectory(directory, 0o777); err != nil {
		return channel{}, err
	}
	opened := channel{directory, delayEnds}
	for _, prefix := range []string{"report.", "said."} { // left by the hook before a restart
		for _, rest := range opened.list(prefix) {
			if err := os.Remove(opened.path(prefix + rest)); err != nil {
				return channel{}, err
			}
		}
	}
	return opened, container.Replace(opened.path("arrivals"), nil, 0o666)
}

func (c channel) path(name string) string {
	return filepath.Join(c.directory, name)
}

// repeat gives an order until done reports true or the limit has passed, and returns which.
func (c channel) repeat(state, message string, limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); ; {
		left := longer(time.Until(c.delayEnds), 0).Seconds()
		order := fmt.Sprintf("%s %.3f %d %s\n", state, left, time.Now().UnixNano(), message)
		// A failure needs no handling: the next beat tries again, and silence is reported.
		_ = container.Replace(c.path("order"), []byte(order), 0o644)
		if done() {
			return true
		}
		pause := time.Until(deadline)
		if pause <= 0 {
			return false
		}
		if pause > beat {
			pause = beat
		}
		time.Sleep(pause)
	}
}

func (c channel) said(state string) bool {
	_, err := os.Stat(c.path("said." + state))
	return err == nil
}

// report is the sum of what the living agents report.
type report struct {
	draining bool // all have begun to
	busy     int
	open     int
	ports    map[int]bool
	lag      time.Duration
	fixed    bool
}

func (c channel) report() report {
	sum := report{draining: true, ports: map[int]bool{}}
	for _, pid := range c.list("report.") {
		text, err := os.ReadFile(c.path("report." + pid))
		if err != nil || !lives(pid) {
			continue
		}
		for _, word := range strings.Fields(string(text)) {
			name, value, _ := strings.Cut(word, "=")
			sum.add(name, value)
		}
	}
	return sum
}

func (sum *report) add(name, value string) {
	number, _ := strconv.Atoi(value)
	switch name {
	case "state":
		sum.draining = sum.draining && value != "leaving"
	case "busy":
		sum.busy += number
	case "open":
		sum.open += number
	case "lag":
		sum.lag = longer(sum.lag, time.Duration(number)*time.Second)
	case "fixed":
		sum.fixed = sum.fixed || number > 0
	case "ports":
		for _, text := range strings.Split(value, ",") {
			port, _ := strconv.Atoi(text)
			sum.ports[port] = true
		}
	}
}

// list returns what follows the prefix in each name that has it.
func (c channel) list(prefix string) (found []string) {
	entries, _ := os.ReadDir(c.directory)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			found = append(found, strings.TrimPrefix(entry.Name(), prefix))
		}
	}
	return found
}
