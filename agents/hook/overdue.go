package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
	"unsafe"

	"k8s-grace/hook/container"
)

// The loader makes the container's first process exit on this signal.
const overdueSignal = syscall.Signal(61)

// A server runs for some 50 µs to accept a connection, and the clock ticks at least every 10 ms.
const mostKnocks = 5000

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
	for deadline := time.Now().Add(chosen.delay); time.Now().Before(deadline); time.Sleep(2 * beat) {
		if isAwaited() {
			return
		}
	}
	container.Warn("the container has not ended in the time that it had after SIGTERM, and is being killed")
	_ = syscall.Kill(1, overdueSignal)
	// The kernel gives a container's first process only the signals that it handles. One with no
	// loader ends with its children, or as shells and Go programs do on these signals.
	for _, last := range []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT} {
		time.Sleep(beat)
		_ = syscall.Kill(1, last)
		_ = syscall.Kill(-1, syscall.SIGKILL)
	}
	endByProcessorLimit()
}

// endByProcessorLimit is for a server with no loader and no handler, such as a static one in Rust.
// The kernel kills a process that is past its limit of processor time, but notices that only at a
// tick of its clock at which the process runs. So the server gets empty connections to accept.
func endByProcessorLimit() {
	var none syscall.Rlimit
	_, _, failure := syscall.RawSyscall6(syscall.SYS_PRLIMIT64, 1, syscall.RLIMIT_CPU,
		uintptr(unsafe.Pointer(&none)), 0, 0, 0)
	for _, server := range listeners() {
		for count := 0; failure == 0 && server.pid == "1" && count < mostKnocks; count++ {
			if socket, err := dial(server.ports[0], beat); err == nil {
				socket.Close()
			}
			time.Sleep(time.Millisecond)
		}
	}
}

// isAwaited says whether the first process, which has adopted this one, waits for no other child.
// A supervisor that collects all its children before it exits would never get that far.
func isAwaited() bool {
	isAlone := func() bool {
		processes, _ := filepath.Glob("/proc/[0-9]*")
		waitsIn, _ := os.ReadFile("/proc/1/wchan")
		return len(processes) == 2 && string(waitsIn) == "do_wait"
	}
	if !isAlone() {
		return false
	}
	time.Sleep(beat) // a shell's loop may have been between two children
	return isAlone()
}
