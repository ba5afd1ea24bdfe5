"""A workload that takes traffic may run as a single Pod.

## Why

A rolling update can start the new Pod first. An eviction, a node drain or a crash cannot, and
then nothing answers. With an autoscaler, its minimum counts.

## Bad

```yaml
kind: Deployment
spec:
  replicas: 1
```

## Good

```yaml
kind: Deployment
spec:
  replicas: 2
```
"""

from collections.abc import Iterator

from ..planning.assessment import Assessment
from ..traffic.overlap import leaves_a_gap
from .findings import Finding, Pointer, callers, scaled_by


def check(subject: Assessment) -> Iterator[Finding]:
    path = subject.workload.replicas_path
    if path and subject.traffic.served and subject.inventory.fewest_replicas(subject.workload) == 1:
        yield Finding(
            "with one replica, nothing answers while its Pod is evicted or restarts",
            Pointer(path, "one replica"),
            "run at least 2 replicas",
            rests_on=(*scaled_by(subject), *callers(subject)),
            told_by="unsafe-rollout" if leaves_a_gap(subject.workload, subject.inventory) else "",
        )
