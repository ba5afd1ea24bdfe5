"""A container's readiness and liveness probes are the same.

## Why

An app that is overloaded or waiting for a dependency should get no new requests. With identical
probes it is restarted at that same moment, and loses the requests that it has.

## Bad

```yaml
containers:
  - name: web
    readinessProbe:
      httpGet: {path: /health, port: 8080}
    livenessProbe:
      httpGet: {path: /health, port: 8080}
```

## Good

```yaml
containers:
  - name: web
    readinessProbe:
      httpGet: {path: /ready, port: 8080}
    livenessProbe:
      httpGet: {path: /live, port: 8080}
```
"""

from collections.abc import Iterator

from ..planning.assessment import Assessment
from .findings import Finding, Pointer


def check(subject: Assessment) -> Iterator[Finding]:
    for app in subject.traffic.apps:
        if app.probes_are_equal:
            yield Finding(
                "its two probes are the same, so it is restarted as soon as it is not ready",
                Pointer((*app.path, "livenessProbe"), "the same as"),
                "give the liveness probe its own path, or a higher failureThreshold",
                app.name,
                Pointer((*app.path, "readinessProbe"), "this"),
            )
