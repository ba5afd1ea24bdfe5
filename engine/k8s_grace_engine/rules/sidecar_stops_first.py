"""A companion container gets SIGTERM while the app is still serving.

## Why

Containers stop in parallel, each after its own hook. A mesh proxy or a database proxy with no
hook is gone while the app sleeps, and takes the app's requests with it. A native sidecar (an init
container with `restartPolicy: Always`, from 1.29) is signalled only after the app has exited.

The same holds for an app behind a proxy in its own Pod, as php-fpm is behind nginx.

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

from ..model.workload import Container
from ..planning.assessment import Assessment
from ..planning.budget import serving_time
from ..traffic.meshes import go_duration
from ..traffic.overlap import leaves_a_gap
from ..traffic.request_ports import is_bystander
from .findings import HAS_A_GAP, Finding, Pointer, as_a_note, in_seconds


def check(subject: Assessment) -> Iterator[Finding]:
    if len(subject.traffic.apps) > 1:
        yield from _behind_a_proxy(subject)
    if not subject.traffic.companions:
        return
    serves, app = max((subject.minimum_wait(app), app.name) for app in subject.traffic.apps)
    planned = {container.path: seconds for container, seconds in subject.budget.sleeps}
    for companion in subject.traffic.companions:
        hook = companion.hook
        stops = hook.max_seconds if hook else 0
        if stops is None or stops + _lingers(companion) >= serves:
            continue
        if is_bystander(companion) or (hook and hook.kind == "broken"):
            continue
        is_planned = planned.get(companion.path, 0) >= serves  # not past max-grace
        sleep = planned[companion.path] if is_planned else int(serves) + subject.settings.drain
        when = f"after {in_seconds(stops)}" if stops else "at once"
        finding = Finding(
            f"it gets SIGTERM {when}, while {app} goes on serving for {in_seconds(serves)}",
            Pointer(companion.hook_path if hook else companion.path, "stops first"),
            "make it a native sidecar (an init container with restartPolicy: Always), "
            f"or give it a preStop sleep of {sleep} s",
            companion.name,
            fixable=is_planned,
            mend_at=(*companion.path, "lifecycle"),
        )
        has_a_gap = leaves_a_gap(subject.workload, subject.inventory)
        yield as_a_note(finding, HAS_A_GAP if has_a_gap else "")


def _behind_a_proxy(subject: Assessment) -> Iterator[Finding]:
    """An app with no hook at all is missing-prestop's."""
    pod, settings, traffic = subject.pod, subject.settings, subject.traffic
    targets = {port.target for service in traffic.services for port in service.ports}
    proxies = [
        (subject.minimum_wait(app), app.name)
        for app in traffic.apps
        if app.shutdown.role == "proxy"
        if not (targets and app.ports) or any(targets.intersection(port) for port in app.ports)
    ]
    serves, proxy = max(proxies, default=(0, ""))
    for app in traffic.apps:
        hook = app.hook
        if not hook or hook.max_seconds is None or hook.kind == "broken":
            continue
        stops = serving_time(app, pod, settings, hook.max_seconds)
        if app.shutdown.role != "proxy" and stops < serves:
            yield Finding(
                f"it stops after {in_seconds(stops)}, "
                f"while {proxy} goes on sending it requests for {in_seconds(serves)}",
                Pointer(app.hook_path, "stops first"),
                f"wait at least {in_seconds(serves)} in the hook of {app.name}, as {proxy} does",
                app.name,
            )


def _lingers(companion: Container) -> float:
    """How long Cloud SQL's proxy or Dapr's has been told to go on serving after SIGTERM."""
    line = " ".join([*companion.command, *companion.args])
    told = re.search(
        r"--(?:min-sigterm-delay|dapr-block-shutdown-duration)[= ]([0-9.]+[hms]\S*)", line
    )
    return go_duration(told[1]) if told else 0
