package main

import (
	"io/fs"
	"os"
	"path/filepath"

	"k8s-grace/hook/container"
)

// install copies the directory that holds this program, with the agents in it, into the volume.
// The app may run as any user, so modes are set outright, whatever the umask.
func install(volume string, withWarmUp bool) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	source := os.DirFS(filepath.Dir(self))
	err = fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		// The volume is in memory, and the program that warms up is the largest by far.
		if err != nil || name == "." || (name == "warm-up" && !withWarmUp) {
			return err
		}
		target := filepath.Join(volume, name)
		if entry.IsDir() {
			return container.MakeDirectory(target, 0o755)
		}
		content, err := fs.ReadFile(source, name)
		if err != nil {
			return err
		}
		// After a new sandbox the file is there already, and the volume has no room for it twice.
		_ = os.Remove(target)
		return container.Replace(target, content, 0o555)
	})
	if err != nil {
		return err
	}
	return container.MakeDirectory(filepath.Join(volume, "state"), 0o777)
}
