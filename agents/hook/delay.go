package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"k8s-grace/hook/container"
)

var (
	// What load balancers' health checks, probes and metrics scrapers call themselves.
	checker = regexp.MustCompile(`(?i)^(kube-probe/|ELB-HealthChecker|GoogleHC|Amazon-Route53-Health|` +
		`Envoy/HC|Consul Health|Load Balancer Agent|Edge Health Probe|Azure Traffic Manager|Prometheus|` +
		`vm_promscrape|vmagent|GrafanaAgent|Alloy|Datadog Agent|OpenTelemetry|otelcol|Telegraf|Blackbox|` +
		`Elastic-Metricbeat|Elastic-Heartbeat|k8s-grace/warm-up)`)
	checkPath = regexp.MustCompile(`^/(metrics|health|healthz|healthcheck|ready|readyz|live|livez|` +
		`actuator|ops/v1|grpc\.health\.v1\.Health/Watch)(/|$)`)
)

// delay knows when a container's callers have stopped coming.
type delay struct {
	settings
	agents      channel
	began       time.Time
	lastRequest time.Duration // since began; 0 if there was none
	needed      time.Duration // by this container's own callers
}

// look takes in what the agents have seen since the last look.
func (d *delay) look() {
	arrivals, _ := os.ReadFile(d.agents.path("arrivals"))
	if len(arrivals) > 0 {
		_ = os.Truncate(d.agents.path("arrivals"), 0)
	}
	for _, line := range strings.Split(string(arrivals), "\n") {
		if words := append(strings.SplitN(line, " ", 3), ""); len(words) > 2 && d.isReal(words[1], words[2]) {
			d.lastRequest = time.Since(d.began)
		}
	}
	if d.maxDelay <= d.delay {
		return
	}
	report := d.agents.report()
	d.needed = longer(d.needed, report.lag)
	if d.quiet > 0 && d.lastRequest > 0 && !report.fixed {
		d.needed = longer(d.needed, d.lastRequest+d.quiet)
	}
	if d.needed > d.maxDelay {
		d.needed = d.maxDelay
	}
	if d.needed > d.delay {
		_ = container.Replace(d.agents.path("extra"), []byte((d.needed - d.delay).String()), 0o644)
	}
}

func (d *delay) isReal(path, userAgent string) bool {
	for _, check := range d.checks {
		if check == path {
			return false
		}
	}
	return !checker.MatchString(userAgent) && !checkPath.MatchString(path)
}

func (d *delay) isOver() bool {
	d.look()
	return time.Since(d.began) >= d.delay+extraTime(d.agents.directory, d.began)
}

// extraTime is the most that any container of the Pod has added to its delay since `began`. They all
// wait that much longer, since one may need another in order to answer.
func extraTime(directory string, began time.Time) (most time.Duration) {
	files, _ := filepath.Glob(filepath.Join(filepath.Dir(directory), "*", "extra"))
	for _, file := range files {
		if status, err := os.Stat(file); err == nil && status.ModTime().After(began) {
			text, _ := os.ReadFile(file)
			extra, _ := time.ParseDuration(string(text))
			most = longer(most, extra)
		}
	}
	return most
}

// follow is the hook of a sidecar: its own sleep, and whatever the app adds to its delay.
func follow(directory string, chosen settings) {
	began := time.Now()
	for time.Since(began) < chosen.delay+extraTime(directory, began) {
		time.Sleep(beat)
	}
	watchOverdue(directory, began, chosen)
}
