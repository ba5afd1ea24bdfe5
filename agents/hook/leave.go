package main

import (
	"fmt"
	"os"
	"sort"
	"strconv"
	"strings"
	"time"

	"k8s-grace/hook/container"
)

const (
	beat = 50 * time.Millisecond
	// Agents look every 100 ms. However short the delay, they get this long to answer.
	toAnswer = 300 * time.Millisecond
)

// leave takes the container's agents through their states. Whatever else fails, it waits the delay.
func leave(directory string, chosen settings) {
	began := time.Now()
	agents, err := openChannel(directory, began.Add(chosen.delay))
	if err != nil {
		container.Warn(fmt.Sprintf("cannot reach the agent: %v. Only waiting %s", err, inSeconds(chosen.delay)))
		follow(directory, chosen)
		return
	}
	defer watchOverdue(chosen.afterSigterm)
	isRestart := chosen.maxDelay > chosen.delay && isBeingRestarted(chosen.liveness)
	if isRestart {
		chosen.maxDelay = 0
		container.Warn("the liveness probe fails, so this is taken for a restart, whose callers do not go away")
	}
	answered := func() bool { return agents.said("leaving") }

	wait := inSeconds(chosen.delay)
	if chosen.maxDelay > chosen.delay {
		wait = fmt.Sprintf("%s, or up to %s if callers need it", wait, inSeconds(chosen.maxDelay))
	}
	message := fmt.Sprintf("leaving: serving on for %s, and retiring connections", wait)
	agents.repeat("leaving", message, toAnswer, answered)
	servers := listeners()
	callers := delay{settings: chosen, agents: agents, began: began}
	agents.repeat("leaving", message, longestDuration, callers.isOver)
	runtime := servingRuntime(agents, servers, chosen.runtime)
	if !answered() {
		reportSilence(agents, runtime, chosen, began)
		return
	}
	seen := agents.report()
	counted := seen.ports
	if !isRestart {
		callers.warnOfCallersLeft(seen)
	}

	message = fmt.Sprintf("draining: waiting at most %s for requests in flight", inSeconds(chosen.drain))
	var last report
	agents.repeat("draining", message, chosen.drain, func() bool {
		last = agents.report()
		if last.draining && last.busy == 0 && last.open == 0 {
			last.busy = stillSending(counted)
		}
		return last.draining && last.busy == 0
	})
	if !last.draining && last.busy == 0 && chosen.drain >= toAnswer {
		last.busy = 1 // an agent that has not looked up for all that time is held by some work
	}

	uncounted := otherPorts(servers, counted)
	agents.repeat("stopped", stoppedMessage(last, uncounted, chosen.drain), toAnswer,
		func() bool { return agents.said("stopped") })
	lastRequest := ""
	if callers.lastRequest > 0 {
		lastRequest = tenths(callers.lastRequest)
	}
	leaveMessage(chosen.message, "runtime", runtime.runtime, "agent", "answered",
		"waited", tenths(time.Since(began)), "in-flight", strconv.Itoa(last.busy),
		"last-request", lastRequest, "uncounted", uncounted)
}

func stoppedMessage(last report, uncounted string, drain time.Duration) string {
	switch {
	case last.busy > 0:
		return fmt.Sprintf("stopped: requests are still in flight after %s; raise k8s-grace/drain", inSeconds(drain))
	case uncounted != "":
		return "stopped: the requests that the agent counts have ended; it does not count work on port " + uncounted
	case last.open > 0:
		return fmt.Sprintf("stopped: requests have ended; %d WebSockets or event streams are left open", last.open)
	}
	return "stopped: nothing is in flight"
}

// servingRuntime is a process that has an agent, or else one that should have had one.
func servingRuntime(agents channel, servers []listener, wanted string) (found listener) {
	for _, pid := range agents.list("report.") {
		if program, err := os.Readlink("/proc/" + pid + "/exe"); err == nil && runtimeOf(program) != "" {
			return listener{pid: pid, runtime: runtimeOf(program)}
		}
	}
	for _, server := range servers {
		if server.runtime != "" && (wanted == auto || wanted == server.runtime) {
			return server
		}
	}
	if wanted != auto {
		found.runtime = wanted
	}
	return found
}

func reportSilence(agents channel, server listener, chosen settings, began time.Time) {
	waited := tenths(time.Since(began))
	if server.runtime == "" {
		leaveMessage(chosen.message, "runtime", "none", "waited", waited)
		return
	}
	state, mend := "silent", ""
	reason := "the agent does not know this server, or is off"
	aside, _ := os.ReadFile(agents.path("aside." + server.runtime))
	if lines := strings.Split(string(aside), "\n"); len(lines) > 1 {
		state, reason, mend = "aside", lines[0], lines[1]
	} else if server.pid == "" {
		reason = "no " + server.runtime + " process listens on a port"
	} else if !server.hasLoader() {
		reason = "a start script has taken over LD_PRELOAD, or the runtime is static or privileged"
		mend = "let the script add to $LD_PRELOAD, or set its library in the image's ENV"
	}
	container.Warn("no agent answered, so this was only a sleep: " + reason)
	leaveMessage(chosen.message, "runtime", server.runtime, "agent", state, "waited", waited,
		"reason", reason, "mend", mend)
}

func otherPorts(servers []listener, counted map[int]bool) string {
	var others []string
	for _, server := range servers {
		for _, port := range server.ports {
			if !counted[port] {
				counted[port] = true
				others = append(others, strconv.Itoa(port))
			}
		}
	}
	sort.Strings(others)
	return strings.Join(others, ",")
}

func tenths(duration time.Duration) string {
	return strconv.FormatFloat(duration.Seconds(), 'f', 1, 64)
}
