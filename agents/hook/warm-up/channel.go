package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"time"

	"k8s-grace/hook/container"
)

// The warm-up's side of the directory that ../../README.md describes.
var directory = os.Getenv(container.DirectoryVariable)

// untilLeaving ends when the preStop hook gives an order, since its drain would wait for our requests.
func untilLeaving() context.Context {
	staying, leave := context.WithCancel(context.Background())
	order := func() []byte {
		text, _ := os.ReadFile(filepath.Join(directory, "order"))
		return text
	}
	go func(stale []byte) {
		for directory == "" || bytes.Equal(order(), stale) {
			time.Sleep(pause)
		}
		leave()
	}(order())
	return staying
}

// tellAgent lets a Java app register. The JVM may start only later, so the file names this run of
// the container, by the time at which its first process started.
func tellAgent() {
	const startTime = 19 // among the fields that follow the name
	var run []byte
	stat, _ := os.ReadFile("/proc/1/stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) > startTime && container.FirstProcessIsOurs() {
		run = fields[startTime]
	}
	if directory != "" {
		_ = container.Replace(filepath.Join(directory, "warmed"), run, 0o644)
	}
}
