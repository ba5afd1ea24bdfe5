package main

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// channel is the hook's side of the directory that ../README.md describes.
type channel struct {
	directory string
	delayEnds time.Time
}

func openChannel(directory string, delayEnds time.Time) (channel, error) {
	if directory == "" {
		return channel{}, fmt.Errorf("%s is not set", directoryVariable)
	}
	// Open to all: a server's workers may have given up the container's user.
	if err := makeDirectory(directory, 0o777); err != nil {
		return channel{}, err
	}
	opened := channel{directory, delayEnds}
	for _, prefix := range []string{"busy.", "said."} { // left by the hook before a restart
		for _, rest := range opened.list(prefix) {
			if err := os.Remove(filepath.Join(directory, prefix+rest)); err != nil {
				return channel{}, err
			}
		}
	}
	return opened, nil
}

// repeat gives an order until done reports true or the limit has passed, and returns which.
func (c channel) repeat(state, message string, limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); ; {
		left := math.Max(time.Until(c.delayEnds).Seconds(), 0)
		order := fmt.Sprintf("%s %.3f %d %s\n", state, left, time.Now().UnixNano(), message)
		// A failure needs no handling: the next beat tries again, and silence is reported.
		_ = replace(filepath.Join(c.directory, "order"), []byte(order), 0o644)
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
	_, err := os.Stat(filepath.Join(c.directory, "said."+state))
	return err == nil
}

func (c channel) idle() bool {
	for _, pid := range c.list("busy.") {
		if lives(pid) {
			return false
		}
	}
	return true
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

// lives is false for a zombie too, which an app as PID 1 may never reap.
func lives(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
	return err == nil && !bytes.HasPrefix(afterName, []byte(" Z"))
}
