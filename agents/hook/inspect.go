package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s-grace/hook/container"
)

type runtime struct {
	name     string
	programs []string
	oldest   [2]int
	needs    string
}

// In the order of preference: an image with Java or Node often has a Python too, for its tools.
var runtimes = []runtime{
	{"java", []string{"java"}, [2]int{1, 8}, "Java 8"},
	{"node", []string{"node", "nodejs"}, [2]int{18, 0}, "Node 18"},
	{"python", []string{"python3", "python"}, [2]int{3, 9}, "Python 3.9"},
}

// Where images keep a runtime that is not on their PATH: distroless, buildpacks, jlink, virtualenvs.
var usualPlaces = []string{
	"/*/bin", "/opt/*/bin", "/opt/*/*/bin", "/usr/lib/jvm/*/bin", "/usr/local/bin", "/usr/share/*/jdk/bin",
	"/layers/*/*/bin", "/app/*/bin",
}

var (
	versionPattern = regexp.MustCompile(`([0-9]+)(?:\.([0-9]+))?[0-9._]*`)
	releasePattern = regexp.MustCompile(`JAVA_VERSION="([^"]*)"`)
	launchers      = map[string]string{
		"npm": "node", "npx": "node", "yarn": "node", "pnpm": "node", "next": "node", "pm2-runtime": "node",
		"gunicorn": "python", "uvicorn": "python", "fastapi": "python", "flask": "python", "uv": "python",
	}
)

type finding struct {
	runtime
	program string
}

// inspect runs in the app's own image, with what the image and envFrom set. It writes down what the
// loader needs, and reports what it finds. It never fails, since that would keep the Pod from starting.
func inspect(directory string, chosen settings) {
	err := container.MakeDirectory(directory, 0o777)
	for name, text := range map[string]string{"preload": os.Getenv("LD_PRELOAD"), "runtime": chosen.runtime} {
		if err == nil {
			err = container.Replace(filepath.Join(directory, name), []byte(text), 0o644)
		}
	}
	words := []string{"container", filepath.Base(directory)}
	if found := findRuntimes(chosen); len(found) == 0 {
		words = append(words, "runtime", "none")
	} else {
		version, reason, mend := found[0].examine(filepath.Dir(filepath.Dir(directory)), chosen.command)
		if err != nil {
			reason, mend = "its volume cannot be written: "+err.Error(), ""
		}
		state := map[bool]string{true: "ready", false: "aside"}[reason == ""]
		var others []string
		for _, other := range found[1:] {
			others = append(others, other.name)
		}
		words = append(words, "runtime", found[0].name, "version", version, "agent", state,
			"reason", reason, "mend", mend, "also", strings.Join(others, ","))
	}
	fmt.Println(leaveMessage(chosen.message, words...))
}

// findRuntimes gives only the runtime that the Pod's command names, if it names one.
func findRuntimes(chosen settings) (found []finding) {
	named, program := namedByCommand(chosen.command)
	for _, candidate := range runtimes {
		if chosen.runtime != auto && chosen.runtime != candidate.name {
			continue
		}
		programs := candidate.programs
		if named == candidate.name && program != "" {
			programs = append([]string{program}, programs...)
		}
		if path := findProgram(programs); path != "" && named == candidate.name {
			return []finding{{candidate, path}}
		} else if path != "" {
			found = append(found, finding{candidate, path})
		}
	}
	return found
}

// The last one counts, since a script such as `python migrate.py && exec java ...` ends in its server.
func namedByCommand(command []string) (name, program string) {
	for _, word := range strings.Fields(strings.Join(command, " ")) {
		if found := runtimeOf(word); found != "" && !strings.HasPrefix(word, "-") {
			name, program = found, word
		} else if found := launchers[filepath.Base(word)]; found != "" && found != name {
			name, program = found, ""
		}
	}
	return name, program
}

func findProgram(names []string) string {
	patterns := append([]string{"", os.Getenv("JAVA_HOME") + "/bin"}, usualPlaces...)
	for _, pattern := range patterns {
		for _, name := range names {
			paths := []string{name}
			if pattern != "" {
				paths, _ = filepath.Glob(filepath.Join(pattern, name))
			}
			for _, path := range paths {
				if program, err := exec.LookPath(path); err == nil {
					return program
				}
			}
		}
	}
	return ""
}

// examine asks the loader itself, in a process of the runtime, so that there is one list of obstacles.
func (f finding) examine(root string, command []string) (version, reason, mend string) {
	_, heard, _ := strings.Cut(f.askVersion("LD_PRELOAD="+filepath.Join(root, "loader.so"),
		"K8S_GRACE_INSPECT= "+strings.Join(command, " ")), "k8s-grace\n")
	answer := strings.Split(heard, "\n")
	if len(answer) < 3 {
		return "", f.program + " takes no preloaded library, since it is static, privileged or another program",
			"use an ordinary build of the runtime, with no file capabilities"
	}
	program, reason, mend := answer[0], answer[1], answer[2]
	if f.name == "java" {
		for _, file := range []string{"../../../release", "../../release"} {
			text, _ := os.ReadFile(filepath.Join(program, file))
			if match := releasePattern.FindSubmatch(text); match != nil {
				version = string(match[1])
			}
		}
	} else {
		version = finding{f.runtime, program}.askVersion("LD_PRELOAD=", "NODE_OPTIONS=")
	}
	match := versionPattern.FindStringSubmatch(version)
	if match == nil {
		return "", reason, mend
	}
	major, _ := strconv.Atoi(match[1])
	minor, _ := strconv.Atoi(match[2])
	if major < f.oldest[0] || major == f.oldest[0] && minor < f.oldest[1] {
		reason, mend = "it needs "+f.needs+" or later", "use a newer runtime"
	}
	return match[0], reason, mend
}

func (f finding) askVersion(variables ...string) string {
	limit, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	process := exec.CommandContext(limit, f.program, "--version")
	process.Env = append(append(os.Environ(), container.DirectoryVariable+"="), variables...)
	// A pipe of our own, since exec's would wait for whatever a wrapper script has left running.
	reader, writer, err := os.Pipe()
	if err != nil {
		return ""
	}
	defer reader.Close()
	process.Stdout, process.Stderr = writer, writer // Python 2 answers on the second
	_ = process.Run()
	writer.Close()
	_ = reader.SetReadDeadline(time.Now().Add(time.Second))
	answer := make([]byte, 4096)
	size, _ := reader.Read(answer)
	return string(answer[:size])
}
