"""Too little of the grace period is left for the app to finish its requests.

## Why

After the hook, the app has what remains of the grace period. The rule asks for `drain` (for a
companion, `margin`), or for the timeout that the app itself declares, if that is longer:

| Server | Read from |
|---|---|
| gunicorn | `--graceful-timeout`, also in `GUNICORN_CMD_ARGS` |
| uvicorn | `--timeout-graceful-shutdown` plus `--timeout-lame-duck`, or their `UVICORN_` variables |
| Spring Boot | `spring.lifecycle.timeout-per-shutdown-phase`; 30 s with `server.shutdown=graceful` |
| `Drain` | `K8S_GRACE_DRAIN` |

## Bad

```yaml
terminationGracePeriodSeconds: 40
containers:
  - name: web
    args: [gunicorn, --graceful-timeout, "60", "shop:app"]
    lifecycle:
      preStop:
        sleep: {seconds: 10}
```

## Good

```yaml
terminationGracePeriodSeconds: 75
containers:
  - name: web
    args: [gunicorn, --graceful-timeout, "60", "shop:app"]
    lifecycle:
      preStop:
        sleep: {seconds: 10}
```
"""

from collections.abc import Iterator
from operator import itemgetter

from ..assessment import Assessment
from ..budget import BUILT_IN, is_self_draining, serving_time
from ..drain_timeouts import DrainTimeout, declared_timeout
from ..findings import Finding, Pointer, grace_phrase, grace_pointer, in_seconds, raise_grace
from ..settings import PLANNED_DRAIN
from ..workload import Container


def check(subject: Assessment) -> Iterator[Finding]:
    pod, settings = subject.pod, subject.settings
    if pod.grace is None:
        return
    planned = {container.path: seconds for container, seconds in subject.budget.sleeps}
    for app in subject.traffic.apps:
        # With no wait at all, the short grace period is part of what missing-prestop cures.
        waits = app.hook is not None or is_self_draining(pod)
        wanted = DrainTimeout(settings.drain if waits else 0, "the drain setting")
        if is_self_draining(pod) and PLANNED_DRAIN not in app.env:
            wanted = max(wanted, DrainTimeout(BUILT_IN.drain, "Drain's default"), key=itemgetter(0))
        if declared := declared_timeout(app):
            ours = declared.source == "K8S_GRACE_DRAIN"
            wanted = declared if ours or declared.seconds > wanted.seconds else wanted
        hook_seconds = app.hook.longest_known if app.hook else 0
        spent = serving_time(app, pod, settings, hook_seconds)
        need = subject.needed_grace(app, hook_seconds + planned.get(app.path, 0))
        need += wanted.seconds - settings.drain
        yield from _short(subject, app, pod.grace, spent, wanted, need)
    for companion in subject.traffic.companions:
        if companion.hook:
            spent = companion.hook.longest_known
            wanted = DrainTimeout(settings.margin, "the margin setting")
            need = subject.needed_grace(companion, spent)
            yield from _short(subject, companion, pod.grace, spent, wanted, need)


def _short(
    subject: Assessment,
    container: Container,
    grace: int,
    spent: float,
    wanted: DrainTimeout,
    need: int,
) -> Iterator[Finding]:
    hook = container.hook
    if grace - spent >= wanted.seconds:
        return
    if hook and (hook.endless or hook.min_seconds >= max(grace, 1)):
        return  # prestop-exceeds-grace
    left = in_seconds(max(grace - spent, 0))
    here = Pointer(container.path, f"needs {wanted.seconds} s")
    if hook:
        here = Pointer(container.hook_path, f"may wait {in_seconds(spent)}" if spent else "")
    yield Finding(
        f"{grace_phrase(subject)} leaves {left} to finish requests, "
        f"and {wanted.source} asks for {wanted.seconds} s",
        here,
        raise_grace(subject, need),
        container.name,
        grace_pointer(subject, f"leaves {left}"),
        fixable=subject.may_have_grace(need),
        needs_grace=need,
    )
