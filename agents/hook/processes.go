package main

import (
	"bufio"
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// The loader has the same rule.
var runtimeName = regexp.MustCompile(`^(?:(java)|(node)(?:js)?|(?:platform-)?(python))(?:$|-?[0-9])`)

func runtimeOf(program string) string {
	if match := runtimeName.FindStringSubmatch(filepath.Base(program)); match != nil {
		return strings.Join(match[1:], "")
	}
	return ""
}

// listener is a process of this container that has listening TCP ports.
type listener struct {
	pid     string
	runtime string
	ports   []int
}

// listeners leaves out the processes that the container's user may not look into.
func listeners() (found []listener) {
	ports := listeningSockets()
	ours, _ := os.Readlink("/proc/self/ns/mnt")
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		if theirs, _ := os.Readlink(process + "/ns/mnt"); theirs != ours {
			continue
		}
		program, _ := os.Readlink(process + "/exe")
		seen := listener{pid: filepath.Base(process), runtime: runtimeOf(program)}
		files, _ := os.ReadDir(process + "/fd")
		for _, file := range files {
			if target, _ := os.Readlink(process + "/fd/" + file.Name()); ports[target] != 0 {
				seen.ports = append(seen.ports, ports[target])
			}
		}
		if seen.ports != nil {
			found = append(found, seen)
		}
	}
	return found
}

// listeningSockets maps the names that /proc/PID/fd shows to ports.
func listeningSockets() map[string]int {
	ports := map[string]int{}
	eachSocket(func(port int, fields []string) {
		if fields[3] == "0A" {
			ports["socket:["+fields[9]+"]"] = port
		}
	})
	return ports
}

// stillSending counts the connections on these ports whose response the kernel has not delivered.
// It would be lost with the Pod's network. A peer that needs retransmissions may be gone for good.
func stillSending(ports map[int]bool) (count int) {
	eachSocket(func(port int, fields []string) {
		queued, _, _ := strings.Cut(fields[4], ":")
		size, _ := strconv.ParseUint(queued, 16, 32)
		if ports[port] && fields[3] != "0A" && size > 1 && fields[6] == "00000000" {
			count++
		}
	})
	return count
}

// eachSocket visits the TCP sockets of the whole Pod, with the local port and the columns of proc(5).
func eachSocket(visit func(port int, fields []string)) {
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		file, err := os.Open(table)
		if err != nil {
			continue
		}
		for lines := bufio.NewScanner(file); lines.Scan(); {
			if fields := strings.Fields(lines.Text()); len(fields) > 9 {
				_, hex, _ := strings.Cut(fields[1], ":")
				if port, err := strconv.ParseUint(hex, 16, 16); err == nil {
					visit(int(port), fields)
				}
			}
		}
		file.Close()
	}
}

func (l listener) hasLoader() bool {
	maps, _ := os.ReadFile("/proc/" + l.pid + "/maps")
	return bytes.Contains(maps, []byte("/loader.so"))
}

// lives is false for a zombie too, which an app as PID 1 may never reap.
func lives(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
	return err == nil && !bytes.HasPrefix(afterName, []byte(" Z"))
}
