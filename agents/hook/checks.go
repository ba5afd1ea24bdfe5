package main

import (
	"regexp"
	"strings"
)

var (
	// What load balancers' health checks, probes and metrics scrapers call themselves.
	checker = regexp.MustCompile(`(?i)health.?(check|probe)|^(kube-probe/|GoogleHC|Envoy/HC|` +
		`Load Balancer Agent|Azure Traffic Manager|Prometheus|vm_promscrape|vmagent|GrafanaAgent|Alloy|` +
		`Datadog Agent|OpenTelemetry|otelcol|Telegraf|Blackbox|Elastic-Metricbeat|Elastic-Heartbeat|` +
		`k8s-grace/warm-up)`)
	// Under a prefix too, such as /api or /v1.
	checkPath = regexp.MustCompile(`^(/api)?(/v[0-9]+|/-)?/_?(metrics|health|healthz|health[-_]?check|` +
		`healthy|ready|readyz|readiness|live|livez|liveness|actuator|ops/v1|` +
		`grpc\.health\.v1\.Health/Watch)(/|$)`)
)

// isCheck says whether a request is a probe, a health check or a scrape. Each of the Pod's own
// checks is a path, which may be followed by a space and the start of a User-Agent.
func isCheck(path, userAgent string, own []string) bool {
	if strings.HasPrefix(userAgent, "k8s-grace-drill") { // it stands for callers, on any harmless path
		return false
	}
	for _, check := range own {
		itsPath, caller, _ := strings.Cut(check, " ")
		if itsPath == path && strings.HasPrefix(userAgent, caller) {
			return true
		}
	}
	return checker.MatchString(userAgent) || checkPath.MatchString(path)
}
