"""A companion container gets SIGTERM while the app is still serving.

## Why

Containers stop in parallel, each after its own hook. A mesh proxy or a database proxy with no
hook is gone while the app sleeps, and takes the app's requests with it. A native sidecar (an init
container with `restartPolicy: Always`, from 1.29) is signalled only after the app has exited.

A metrics exporter or a config reloader is not reported: no request depends on it. Nor is Cloud
SQL's proxy with a `--min-sigterm-delay` that is long enough.

## Bad

```yaml
containers:
  - name: web
    ports: [{containerPort: 8080}]
    lifecycle:
      preStop:
        sleep: {seconds: 10}
  - name: cloud-sql-proxy
```

## Good

```yaml
initContainers:
  - name: cloud-sql-proxy
    restartPolicy: Always
containers:
  - name: web
    ports: [{containerPort: 8080}]
    lifecycle:
      preStop:
        sleep: {seconds: 10}
```
"""

import re
from collections.abc import Iterator

from ..assessment import Assessment
from ..budget import serving_time
from ..findings import Finding, Pointer, in_seconds
from ..receivers import is_exporter
from ..workload import Container


def check(subject: Assessment) -> Iterator[Finding]:
    if not subject.traffic.companions:
        return
    pod, settings = subject.pod, subject.settings
    serves, app = max(
        (serving_time(app, pod, settings, app.hook.min_seconds if app.hook else 0), app.name)
        for app in subject.traffic.apps
    )
    planned = {container.path: seconds for container, seconds in subject.budget.sleeps}
    for companion in subject.traffic.companions:
        hook = companion.hook
        stops = hook.max_seconds if hook else 0
        if stops is None or stops + _lingers(companion) >= serves:
            continue
        if (
            is_exporter(companion)
            or "reloader" in companion.name
            or (hook and hook.kind == "broken")
        ):
            continue
        sleep = planned.get(companion.path, int(serves) + settings.drain)
        when = f"after {in_seconds(stops)}" if stops else "at once"
        yield Finding(
            f"it gets SIGTERM {when}, while {app} goes on serving for {in_seconds(serves)}",
            Pointer(companion.hook_path if hook else companion.path, "stops first"),
            "make it a native sidecar (an init container with restartPolicy: Always), "
            f"or give it a preStop sleep of {sleep} s",
            companion.name,
            fixable=companion.path in planned,
        )


def _lingers(companion: Container) -> int:
    """How long Cloud SQL's proxy has been told to go on accepting connections after SIGTERM."""
    line = " ".join([*companion.command, *companion.args])
    told = re.search(r"--min-sigterm-delay[= ](?:([0-9]{1,5})m(?!s))?(?:([0-9]{1,7})s)?", line)
    return 60 * int(told[1] or 0) + int(told[2] or 0) if told else 0
