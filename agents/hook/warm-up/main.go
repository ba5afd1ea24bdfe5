// The startup probe of a container that is to be warmed up: it passes once the warm-up is over.
//
//	warm-up PLAN [COMMAND...]
//
// PLAN is JSON that the webhook wrote. The kubelet probes neither readiness nor liveness until a
// startup probe has passed, and a probe holds up neither other containers nor the Pod's deletion.
package main

import (
	"encoding/json"
	"fmt"
	"os"

	"k8s-grace/hook/container"
)

type plan struct {
	Requests []request
	Patience float64   // seconds for the app to give its first answer
	Limit    float64   // seconds from then on
	Own      *ownProbe // the container's own startup probe, whose place this has taken
}

func main() {
	var planned plan
	if len(os.Args) < 2 || json.Unmarshal([]byte(os.Args[1]), &planned) != nil {
		fmt.Fprintln(os.Stderr, "usage: warm-up PLAN [COMMAND...]")
		os.Exit(2)
	}
	if planned.Own != nil {
		// The kubelet counts this failure as it would have counted that probe's.
		if err := planned.Own.check(os.Args[2:]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
	}
	container.Warn("warm-up: " + warmUp(untilLeaving(), planned))
	tellAgent()
}
