package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s-grace/hook/container"
)

// delay knows when a container's callers have stopped coming.
type delay struct {
	settings
	agents      channel
	began       time.Time
	lastRequest time.Duration // since began; 0 if there was none
	lastCaller  string        // its path and User-Agent
	needed      time.Duration // by this container's own callers
}

// look takes in what the agents have seen since the last look.
func (d *delay) look() {
	arrivals, _ := os.ReadFile(d.agents.path("arrivals"))
	if len(arrivals) > 0 {
		_ = os.Truncate(d.agents.path("arrivals"), 0)
	}
	for _, line := range strings.Split(string(arrivals), "\n") {
		words := append(strings.SplitN(line, " ", 3), "")
		if len(words) > 2 && !isCheck(words[1], words[2], d.checks) {
			d.lastRequest = time.Since(d.began)
			d.lastCaller = fmt.Sprintf("for %q from %q", words[1], words[2])
		}
	}
	if d.maxDelay <= d.delay {
		return
	}
	report := d.agents.report()
	d.needed = longer(d.needed, report.lag)
	if d.quiet > 0 && d.lastRequest > 0 && !report.fixed {
		d.needed = longer(d.needed, d.lastRequest+d.quiet)
	}
	if d.needed > d.maxDelay {
		d.needed = d.maxDelay
	}
	if d.needed > d.delay {
		_ = container.Replace(d.agents.path("extra"), []byte((d.needed - d.delay).String()), 0o644)
	}
}

// warnOfCallersLeft is for the end of the delay.
func (d *delay) warnOfCallersLeft(seen report) {
	waited := time.Since(d.began)
	if waited < seen.lag {
		container.Warn(fmt.Sprintf("the registry's callers may go on calling for %s, and the delay has ended after %s s; "+
			"remove or raise k8s-grace/delay, or raise max-delay", inSeconds(seen.lag), tenths(waited)))
	} else if d.maxDelay > d.delay && !seen.fixed && d.lastRequest > 0 && d.lastRequest+d.quiet > waited {
		container.Warn(fmt.Sprintf("requests still arrive after %s s, the last %s; if that is a health check, "+
			"state k8s-grace/delay, and otherwise raise max-delay", tenths(waited), d.lastCaller))
	}
}

func (d *delay) isOver() bool {
	d.look()
	return time.Since(d.began) >= d.delay+extraTime(d.agents.directory, d.began)
}

// extraTime is the most that any container of the Pod has added to its delay since `began`. They all
// wait that much longer, since one may need another in order to answer.
func extraTime(directory string, began time.Time) (most time.Duration) {
	files, _ := filepath.Glob(filepath.Join(filepath.Dir(directory), "*", "extra"))
	for _, file := range files {
		if status, err := os.Stat(file); err == nil && status.ModTime().After(began) {
			text, _ := os.ReadFile(file)
			extra, _ := time.ParseDuration(string(text))
			most = longer(most, extra)
		}
	}
	return most
}

// follow is the hook of a sidecar: its own sleep, and whatever the app adds to its delay.
func follow(directory string, chosen settings) {
	began := time.Now()
	for time.Since(began) < chosen.delay+extraTime(directory, began) {
		time.Sleep(beat)
	}
	watchOverdue(chosen.afterSigterm)
}
