package main

import (
	"io/fs"
	"os"
	"path/filepath"
)

// install copies the directory that holds this program, with the agents in it, into the volume.
// The app may run as any user, so modes are set outright, whatever the umask.
func install(volume string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	source := os.DirFS(filepath.Dir(self))
	err = fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		target := filepath.Join(volume, name)
		if entry.IsDir() {
			return makeDirectory(target, 0o755)
		}
		content, err := fs.ReadFile(source, name)
		if err != nil {
			return err
		}
		return replace(target, content, 0o555)
	})
	if err != nil {
		return err
	}
	return makeDirectory(filepath.Join(volume, "state"), 0o777)
}

func makeDirectory(path string, mode fs.FileMode) error {
	if status, err := os.Stat(path); err == nil && status.Mode().Perm() == mode {
		return nil // and perhaps another user's
	}
	if err := os.MkdirAll(path, mode); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

// replace never shows a reader half a file. It also works on a read-only one, which an init
// container finds when its Pod's sandbox has been made again.
func replace(path string, content []byte, mode fs.FileMode) error {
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
