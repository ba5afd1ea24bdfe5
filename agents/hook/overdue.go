package main

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"k8s-grace/hook/container"
)

// The loader makes the container's first process exit on this signal.
const overdueSignal = syscall.Signal(61)

// watchOverdue leaves a process behind that ends the container when it has had as long after SIGTERM
// as with a sleep. The grace period was raised to cover the longest delay, so a container that
// ignores SIGTERM would otherwise take minutes to stop, though it needed no extra time.
func watchOverdue(left time.Duration) {
	self, err := os.Executable()
	if left == 0 || err != nil {
		return
	}
	watcher := exec.Command(self, "overdue", fmt.Sprintf("--delay=%.3f", left.Seconds()))
	watcher.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	_ = watcher.Start()
}

func overdue(_ string, chosen settings) {
	if !container.FirstProcessIsOurs() {
		return
	}
	time.Sleep(chosen.delay)
	container.Warn("the container has not ended in the time that it had after SIGTERM, and is killed")
	_ = syscall.Kill(1, overdueSignal)
	// The kernel gives a container's first process only the signals that it handles. One with no
	// loader ends with its children, or as shells and Go programs do on these signals.
	for _, last := range []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT} {
		time.Sleep(beat)
		_ = syscall.Kill(1, last)
		_ = syscall.Kill(-1, syscall.SIGKILL)
	}
}
