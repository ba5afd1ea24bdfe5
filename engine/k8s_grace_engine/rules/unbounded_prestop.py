"""A preStop hook polls in a loop that has no cap.

## Why

If the condition never comes true, the hook uses up the grace period, and the app is killed two
seconds after its SIGTERM. A cap leaves it time to stop cleanly.

A companion is not reported, and nor is a proxy that stands before an app in the same Pod. Such a
loop waits for the app to exit, and a cap would let the proxy stop first.

## Bad

```yaml
containers:
  - name: web
    lifecycle:
      preStop:
        exec:
          command: [sh, -c, "sleep 10; until test -e /tmp/idle; do sleep 1; done"]
```

## Good

```yaml
terminationGracePeriodSeconds: 60
containers:
  - name: web
    lifecycle:
      preStop:
        exec:
          command:
            - sh
            - -c
            - sleep 10; for i in $(seq 30); do test -e /tmp/idle && break; sleep 1; done
```
"""

from collections.abc import Iterator

from ..planning.assessment import Assessment
from .findings import Finding, Pointer


def check(subject: Assessment) -> Iterator[Finding]:
    working = subject.traffic.working
    for container in working:
        hook = container.hook
        if container.shutdown.role == "proxy" and len(working) > 1:
            continue
        if hook and hook.kind == "unbounded-loop" and not hook.endless:
            yield Finding(
                "its preStop hook polls with no cap, so it may use up the grace period",
                Pointer(container.hook_path, "no cap"),
                "count the tries, or run the loop under timeout",
                container.name,
            )
