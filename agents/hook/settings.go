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
)

const directoryVariable = "K8S_GRACE_AGENT_DIR"

// The grammar of every k8s-grace duration.
var durationPattern = regexp.MustCompile(`^([0-9]{1,9}(?:\.[0-9]+)?)([sm]?)$`)

const longestDuration = 7 * 24 * time.Hour

type settings struct {
	runtime      string
	delay, drain time.Duration
}

// readSettings takes the container's own variables before the flags, which the webhook planned.
func readSettings(arguments []string) (settings, error) {
	var planned settings
	var atLeast time.Duration
	flags := flag.NewFlagSet("leave", flag.ContinueOnError)
	add := func(name, meaning string, into *time.Duration) {
		flags.Func(name, meaning, func(text string) (err error) {
			*into, err = parseDuration(text)
			return err
		})
	}
	flags.StringVar(&planned.runtime, "runtime", "", "the agent that should answer")
	add("delay", "serve on for this long", &planned.delay)
	add("drain", "then wait at most this long for what is in flight", &planned.drain)
	add("at-least", "the sleep that this hook replaces", &atLeast)
	if err := flags.Parse(arguments); err != nil {
		return planned, err
	}
	if flags.NArg() > 0 {
		return planned, errors.New(usage)
	}
	chosen := planned
	chosen.delay = own("K8S_GRACE_DELAY", planned.delay)
	chosen.drain = own("K8S_GRACE_DRAIN", planned.drain)
	if chosen.delay < atLeast {
		chosen.delay = atLeast
	}
	return chosen, nil
}

func own(variable string, planned time.Duration) time.Duration {
	text := os.Getenv(variable)
	if text == "" {
		return planned
	}
	value, err := parseDuration(text)
	if err != nil {
		warn(fmt.Sprintf("%s cannot be %q: %v. Using %s", variable, text, err, inSeconds(planned)))
		return planned
	}
	return value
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
