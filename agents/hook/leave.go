package main

import (
	"fmt"
	"time"
)

const (
	beat = 50 * time.Millisecond
	// Agents look every 100 ms. However short the delay, they get this long to answer.
	toAnswer = 300 * time.Millisecond
)

// leave takes the container's agents through their states. Whatever else fails, it waits the delay.
func leave(directory string, chosen settings) {
	delayEnds := time.Now().Add(chosen.delay)
	agents, err := openChannel(directory, delayEnds)
	if err != nil {
		warn(fmt.Sprintf("cannot reach the agent: %v. Only waiting %s", err, inSeconds(chosen.delay)))
		time.Sleep(time.Until(delayEnds))
		return
	}
	answered := func() bool { return agents.said("leaving") }

	message := fmt.Sprintf("leaving: serving on for %s, and retiring connections", inSeconds(chosen.delay))
	agents.repeat("leaving", message, toAnswer, answered)
	agents.repeat("leaving", message, time.Until(delayEnds), func() bool { return false })
	if !answered() {
		warn(fmt.Sprintf("no agent answered, so this was only a sleep: the runtime is not %q, "+
			"the agent does not know the server, or a start script replaces its variable", chosen.runtime))
		return
	}

	message = fmt.Sprintf("draining: waiting at most %s for requests in flight", inSeconds(chosen.drain))
	drained := agents.repeat("draining", message, chosen.drain, agents.idle)

	message = "stopped: nothing is in flight"
	if !drained {
		message = fmt.Sprintf("stopped: requests are still in flight after %s; raise k8s-grace/drain",
			inSeconds(chosen.drain))
	}
	agents.repeat("stopped", message, toAnswer, func() bool { return agents.said("stopped") })
}
