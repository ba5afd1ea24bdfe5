// Package container is what our programs share inside an app's container: its log and our volume.
package container

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// DirectoryVariable names the container's own directory in the volume.
const DirectoryVariable = "K8S_GRACE_AGENT_DIR"

// Warn writes one line where the user will see it. The kubelet drops what a hook prints unless it
// fails, so the line also goes to the container's log: the standard error of its first process.
func Warn(message string) {
	line := "k8s-grace: " + message + "\n"
	fmt.Fprint(os.Stderr, line)
	if !FirstProcessIsOurs() {
		return
	}
	// Not blocking: a pipe that nobody reads must not hold the Pod.
	log, err := syscall.Open("/proc/1/fd/2", syscall.O_WRONLY|syscall.O_APPEND|syscall.O_NONBLOCK, 0)
	if err == nil {
		_, _ = syscall.Write(log, []byte(line))
		_ = syscall.Close(log)
	}
}

// FirstProcessIsOurs is false with shareProcessNamespace or hostPID, where PID 1 has neither our
// volume nor our variable. A server that sets its title, as nginx does, shows no variables.
func FirstProcessIsOurs() bool {
	environment, _ := os.ReadFile("/proc/1/environ")
	mounts, _ := os.ReadFile("/proc/1/mountinfo")
	ours := DirectoryVariable + "=" + os.Getenv(DirectoryVariable) + "\x00"
	return bytes.Contains(environment, []byte(ours)) || bytes.Contains(mounts, []byte(" /k8s-grace "))
}

// MakeDirectory sets the mode outright, whatever the umask.
func MakeDirectory(path string, mode fs.FileMode) error {
	if status, err := os.Stat(path); err == nil && status.Mode().Perm() == mode {
		return nil // and perhaps another user's
	}
	if err := os.MkdirAll(path, mode); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

// Replace never shows a reader half a file. It also works on a read-only one, which an init
// container finds when its Pod's sandbox has been made again.
func Replace(path string, content []byte, mode fs.FileMode) error {
	draft := path + ".new"
	_ = os.Remove(draft)
	if err := os.WriteFile(draft, content, mode); err != nil {
		return err
	}
	if err := os.Chmod(draft, mode); err != nil {
		return err
	}
	return os.Rename(draft, path)
}
