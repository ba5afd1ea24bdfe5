// The entry point of the agents' image: the two init steps, and the preStop hooks.
package main

import (
	"errors"
	"fmt"
	"os"

	"k8s-grace/hook/container"
)

const usage = `usage: hook install DIRECTORY [--warm-up]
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
	withWarmUp := len(arguments) == 3 && arguments[2] == "--warm-up"
	if (len(arguments) == 2 || withWarmUp) && arguments[0] == "install" {
		return install(arguments[1], withWarmUp)
	}
	commands := map[string]func(string, settings){
		"inspect": inspect, "leave": leave, "follow": follow, "overdue": overdue,
	}
	if len(arguments) == 0 || commands[arguments[0]] == nil {
		return errors.New(usage)
	}
	chosen, err := readSettings(arguments[0], arguments[1:])
	if err == nil {
		commands[arguments[0]](os.Getenv(container.DirectoryVariable), chosen)
	}
	return err
}
