"""The watcher's Prometheus metrics."""

import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.metrics import disable_created_metrics
from prometheus_client.registry import Collector

from k8s_grace_engine.base.settings import SettingError

from .outcomes import OUTCOMES, Outcome
from .owners import WorkloadName
from .workloads import Row

_LABELS = ("namespace", "kind", "workload")
_GAUGES: dict[str, tuple[str, Callable[[Row], int]]] = {
    "k8s_grace_pods": ("Running Pods that take traffic", lambda row: row.pods),
    "k8s_grace_protected_pods": ("Those that are protected", lambda row: row.protected),
    "k8s_grace_opted_out_pods": (
        "Those that are not, by choice: opted out or accepted",
        lambda row: row.opted_out + row.accepted,
    ),
}
# For how long the stops of a workload that has gone stay, so that a scrape and an alert see them.
_KEPT_SECONDS = 600


class Metrics(Collector):
    """Scrapes come on other threads, so each attribute is replaced whole or copied in one step."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.port = 0
        self.watches: Mapping[str, bool] = {}
        self._rows: list[Row] = []
        self._stops: dict[WorkloadName, Counter[str]] = {}
        self._last_stop: dict[WorkloadName, float] = {}
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self._seconds = Histogram(
            "k8s_grace_pod_stop_seconds",
            "From a Pod's deletion until its last container ended",
            ["outcome"],
            buckets=(1, 5, 10, 15, 20, 30, 45, 60, 120, 300),
            registry=self.registry,
        )
        for outcome in OUTCOMES:
            self._seconds.labels(outcome)

    def count(self, name: WorkloadName, outcome: Outcome) -> None:
        self._stops.setdefault(name, Counter())[outcome.name] += 1
        self._last_stop[name] = time.monotonic()
        if outcome.seconds is not None:
            self._seconds.labels(outcome.name).observe(outcome.seconds)

    def update(self, rows: list[Row], exists: Callable[[WorkloadName], bool]) -> None:
        # Each starts at 0, since Prometheus sees no increase in a series that is born at 1.
        stops: dict[WorkloadName, Counter[str]] = {row.name: Counter() for row in rows}
        oldest = time.monotonic() - _KEPT_SECONDS
        recent = self._last_stop = {name: at for name, at in self._last_stop.items() if at > oldest}
        kept = {name: x for name, x in self._stops.items() if name in recent or exists(name)}
        self._stops = stops | kept
        self._rows = rows

    def collect(self) -> Iterator[Metric]:
        for metric, (meaning, value_of) in _GAUGES.items():
            gauge = GaugeMetricFamily(metric, meaning, labels=_LABELS)
            for row in self._rows:
                gauge.add_metric(row.name, value_of(row))
            yield gauge
        stops = CounterMetricFamily(
            "k8s_grace_pod_stops", "Pods that stopped, by how", labels=(*_LABELS, "outcome")
        )
        for name, counts in self._stops.copy().items():
            for outcome in OUTCOMES:
                stops.add_metric((*name, outcome), counts[outcome])
        yield stops
        up = GaugeMetricFamily("k8s_grace_watch_up", "1 while it is followed", labels=["resource"])
        for resource, is_up in self.watches.items():
            up.add_metric([resource], is_up)
        yield up


def serve(host: str, port: int) -> Metrics:
    """Raises SettingError."""
    metrics = Metrics()
    everywhere = "::" if socket.has_dualstack_ipv6() else "0.0.0.0"
    try:
        server, _ = start_http_server(port, everywhere if host == "*" else host, metrics.registry)
    except (OSError, UnicodeError) as error:
        raise SettingError(f"cannot serve metrics on {host} port {port}: {error}") from None
    metrics.port = server.server_port
    return metrics
