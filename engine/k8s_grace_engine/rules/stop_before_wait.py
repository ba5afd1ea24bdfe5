"""A preStop hook stops the server first, and waits afterwards.

## Why

The wait is there to keep the app serving while routes are withdrawn. A server that has been told
to stop closes its listener, so the requests that still arrive are refused all the same.

## Bad

```yaml
containers:
  - name: web
    lifecycle:
      preStop:
        exec: {command: [sh, -c, "nginx -s quit; sleep 10"]}
```

## Good

```yaml
containers:
  - name: web
    lifecycle:
      preStop:
        exec: {command: [sh, -c, "sleep 10; nginx -s quit"]}
```
"""

from collections.abc import Iterator

from ..planning.assessment import Assessment
from ..planning.budget import is_self_draining
from .findings import Finding, Pointer


def check(subject: Assessment) -> Iterator[Finding]:
    if is_self_draining(subject.pod):
        return
    for app in subject.traffic.apps:
        if app.hook and app.hook.stops_before_waiting:
            yield Finding(
                "its preStop hook stops the server before it waits, so late requests are refused",
                Pointer(app.hook_path, "stops, then waits"),
                f"begin the hook with sleep {subject.settings.delay}",
                app.name,
            )
