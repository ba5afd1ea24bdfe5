// The preStop hook of a container that has an agent, and the program that installs the agents.
//
//	hook install DIRECTORY
//	hook leave --runtime=java --delay=10 --drain=15 [--at-least=20]
package main

import (
	"fmt"
	"os"
)

const usage = "usage: hook install DIRECTORY | hook leave --runtime=NAME --delay=TIME --drain=TIME [--at-least=TIME]"

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "k8s-grace:", err)
		os.Exit(1)
	}
}

func run(arguments []string) error {
	switch {
	case len(arguments) == 2 && arguments[0] == "install":
		return install(arguments[1])
	case len(arguments) > 0 && arguments[0] == "leave":
		planned, err := readSettings(arguments[1:])
		if err == nil {
			leave(os.Getenv(directoryVariable), planned)
		}
		return err
	}
	return fmt.Errorf("%s", usage)
}
