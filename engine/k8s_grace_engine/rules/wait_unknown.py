"""A preStop hook may or may not wait long enough.

## Why

The hook runs a script in the image, calls the app, or sleeps only on some condition, so
[its wait cannot be read](hooks.md). `k8s-grace status` does not count such a Pod as protected.
Begin the hook with a sleep. If you know that the hook waits, accept this rule with
`k8s-grace/ignore: wait-unknown`.

## Bad

```yaml
containers:
  - name: web
    lifecycle:
      preStop:
        exec: {command: [/app/stop.sh]}
```

## Good

```yaml
containers:
  - name: web
    lifecycle:
      preStop:
        exec: {command: [sh, -c, "sleep 10; /app/stop.sh"]}
```
"""

from collections.abc import Iterator

from ..planning.assessment import Assessment
from ..planning.budget import serving_time
from .findings import Finding, Pointer


def check(subject: Assessment) -> Iterator[Finding]:
    pod, settings = subject.pod, subject.settings
    for app in subject.traffic.apps:
        hook = app.hook
        if hook is None or hook.kind == "broken" or hook.endless or hook.stops_before_waiting:
            continue
        # short-prestop passes over a hook that only cleans up, where nothing shows any traffic.
        cleans_up = hook.max_seconds == 0 and not subject.traffic.served
        if hook.min_seconds == hook.max_seconds and not cleans_up:
            continue
        needed = subject.routing_lag().seconds
        if subject.minimum_wait(app) >= needed:
            continue
        if cleans_up:
            message = "its preStop hook does not wait, and nothing shows whether it takes requests"
        elif (
            hook.max_seconds is None or serving_time(app, pod, settings, hook.max_seconds) >= needed
        ):
            message = f"whether its preStop hook waits {needed} s cannot be read"
        else:
            continue
        advice = f"begin the hook with sleep {max(needed, settings.delay)}"
        yield Finding(
            message, Pointer(app.hook_path, "may not wait"), advice, app.name, unsure=True
        )
