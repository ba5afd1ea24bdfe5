"""A preStop hook cannot run as it was meant to.

## Why

The kubelet runs an exec hook as a list, with no shell, and does not retry one that fails: SIGTERM
follows at once, and only an event tells of it. So `["sleep 10"]` looks for a program of that
name, and `[sh, -c, sleep, "10"]` runs `sleep` with no argument. A `tcpSocket` hook always fails.
A hook with two handlers, or none, is refused.

## Bad

```yaml
containers:
  - name: web
    lifecycle:
      preStop:
        exec: {command: [sh, -c, sleep, "10"]}
```

## Good

```yaml
containers:
  - name: web
    lifecycle:
      preStop:
        exec: {command: [sh, -c, sleep 10]}
```
"""

from collections.abc import Iterator

from ..planning.assessment import Assessment
from .findings import Finding, Pointer, may_stop_early


def check(subject: Assessment) -> Iterator[Finding]:
    for container in (*subject.pod.containers, *subject.pod.sidecars):
        hook = container.hook
        if hook and hook.problem and (hook.field or not subject.workload.partial):
            yield Finding(
                f"its preStop hook cannot run as meant: {hook.problem}",
                Pointer(container.hook_path, "broken"),
                hook.advice,
                container.name,
                harmless=may_stop_early(subject, container),
            )
