package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s-grace/hook/container"
)

const auto = "auto"

// The grammar of every k8s-grace duration.
var durationPattern = regexp.MustCompile(`^([0-9]{1,9}(?:\.[0-9]+)?)([sm]?)$`)

const longestDuration = 7 * 24 * time.Hour

type settings struct {
	runtime      string
	delay, drain time.Duration
	maxDelay     time.Duration // 0 if the delay is exact
	quiet        time.Duration // 0 if requests do not prolong the delay
	afterSigterm time.Duration // 0 if the kubelet kills the container in time
	checks       []string      // what only the Pod's probes and scrapers ask for
	liveness     string        // PORT PATH SECONDS, if the liveness probe is a plain GET
	message      string        // the container's termination message, or "" to leave it alone
	command      []string      // the app's own, for the inspector
}

// readSettings takes the container's own variables before the flags, which the webhook planned.
func readSettings(name string, arguments []string) (settings, error) {
	var chosen settings
	var atLeast, killAfter time.Duration
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	add := func(name, meaning string, into *time.Duration) {
		flags.Func(name, meaning, func(text string) (err error) {
			*into, err = parseDuration(text)
			return err
		})
	}
	flags.StringVar(&chosen.runtime, "runtime", auto, "the agent that should answer")
	add("delay", "serve on for this long", &chosen.delay)
	add("drain", "then wait at most this long for what is in flight", &chosen.drain)
	add("at-least", "the sleep that this hook replaces", &atLeast)
	add("max-delay", "serve on for at most this long, if callers need it", &chosen.maxDelay)
	add("quiet", "callers are gone when no request has come for this long", &chosen.quiet)
	add("kill-after", "the grace period that the Pod has if it needs no extra time", &killAfter)
	if err := flags.Parse(arguments); err != nil {
		return chosen, err
	}
	chosen.checks, chosen.command = strings.Split(os.Getenv("K8S_GRACE_CHECK_PATHS"), ","), flags.Args()
	if killAfter > 0 {
		// The kubelet too gives a container at least 2 s after its hook.
		chosen.afterSigterm = longer(killAfter-chosen.delay, 2*time.Second)
	}
	chosen.liveness = os.Getenv("K8S_GRACE_LIVENESS")
	chosen.message = "/dev/termination-log"
	if path, isSet := os.LookupEnv("K8S_GRACE_MESSAGE_PATH"); isSet {
		chosen.message = path
	}
	if name != "inspect" && flags.NArg() > 0 {
		return chosen, errors.New(usage)
	}
	if name != "leave" {
		return chosen, nil
	}
	if stated, ok := own("K8S_GRACE_DELAY"); ok {
		chosen.delay, chosen.maxDelay = stated, 0
	}
	if stated, ok := own("K8S_GRACE_DRAIN"); ok {
		chosen.drain = stated
	}
	chosen.delay = longer(chosen.delay, atLeast)
	return chosen, nil
}

func own(variable string) (time.Duration, bool) {
	text := os.Getenv(variable)
	if text == "" {
		return 0, false
	}
	value, err := parseDuration(text)
	if err != nil {
		container.Warn(fmt.Sprintf("%s cannot be %q: %v. It is not applied", variable, text, err))
	}
	return value, err == nil
}

func longer(one, other time.Duration) time.Duration {
	if one > other {
		return one
	}
	return other
}

func parseDuration(text string) (time.Duration, error) {
	match := durationPattern.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return 0, errors.New("write seconds or minutes, such as 10, 10s or 1.5m")
	}
	seconds, err := strconv.ParseFloat(match[1], 64)
	if match[2] == "m" {
		seconds *= 60
	}
	if err != nil || seconds > longestDuration.Seconds() {
		return 0, errors.New("that is more than a week")
	}
	return time.Duration(seconds * float64(time.Second)), nil
}

func inSeconds(duration time.Duration) string {
	return strconv.FormatFloat(duration.Seconds(), 'f', -1, 64) + " s"
}
