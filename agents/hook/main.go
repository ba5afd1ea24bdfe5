// The one program of the agents' image: the two init steps, and the preStop hooks.
package main

import (
	"errors"
	"fmt"
	"os"
)

const usage = `usage: hook install DIRECTORY
       hook inspect --runtime=NAME [-- COMMAND...]
       hook leave --runtime=NAME --delay=TIME --drain=TIME [--at-least=TIME] [--max-delay=TIME]
                  [--quiet=TIME] [--kill-after=TIME]
       hook follow --delay=TIME --kill-after=TIME`

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "k8s-grace:", err)
		os.Exit(1)
	}
}

func run(arguments []string) error {
	if len(arguments) == 2 && arguments[0] == "install" {
		return install(arguments[1])
	}
	commands := map[string]func(string, settings){
		"inspect": inspect, "leave": leave, "follow": follow, "overdue": overdue,
	}
	if len(arguments) == 0 || commands[arguments[0]] == nil {
		return errors.New(usage)
	}
	chosen, err := readSettings(arguments[0], arguments[1:])
	if err == nil {
		commands[arguments[0]](os.Getenv(directoryVariable), chosen)
	}
	return err
}
