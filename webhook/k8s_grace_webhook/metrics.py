"""The Prometheus metrics. No label holds text from a request, so their number is bounded."""

from functools import cache

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

_DECISIONS = Counter(
    "k8s_grace_decisions", "Pods reviewed, by what was done or why not", ["reason"]
)
_VERDICTS = Counter("k8s_grace_verdicts", "Pods admitted, by whether they are protected", ["state"])
_AGENTS = Counter("k8s_grace_agents", "Agents asked for, by what was done or why not", ["result"])
_VALIDATIONS = Counter("k8s_grace_validations", "Workloads reviewed, by result", ["result"])
_FINDINGS = Counter("k8s_grace_findings", "Findings on workloads, by rule", ["rule"])
_ERRORS = Counter("k8s_grace_errors", "Requests and background tasks that failed", ["cause"])
_SECONDS = Histogram(
    "k8s_grace_review_seconds",
    "From a review's headers to its reply",
    ["route"],
    buckets=(0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10),
)
BYTES_IN_FLIGHT = Gauge("k8s_grace_bytes_in_flight", "Request bodies held in memory")
READY = Gauge("k8s_grace_ready", "1 while /healthz/ready passes")
NAMESPACES_WATCHED = Gauge("k8s_grace_namespaces_watched", "1 while it watches Namespaces")
EXPIRY = Gauge("k8s_grace_certificate_expiry_timestamp_seconds", "When it expires", ["certificate"])
LIFETIME = Gauge("k8s_grace_certificate_lifetime_seconds", "Its whole life", ["certificate"])

# `labels` takes a lock and checks its arguments at each call.
decisions = cache(_DECISIONS.labels)
verdicts = cache(_VERDICTS.labels)
agents = cache(_AGENTS.labels)
validations = cache(_VALIDATIONS.labels)
findings = cache(_FINDINGS.labels)
errors = cache(_ERRORS.labels)
seconds = cache(_SECONDS.labels)

# Prometheus sees no increase in a series that is born at 1.
for _cause in (
    "malformed too-large overloaded slow-client timeout crash bad-patch "
    "certificates version namespaces"
).split():
    errors(_cause)
for _state in "protected", "unprotected", "unknown", "accepted":
    verdicts(_state)
for _route in "mutate", "validate":
    seconds(_route)
