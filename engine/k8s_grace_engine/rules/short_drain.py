"""Too little of the grace period is left for the app to finish its requests.

## Why

After the hook, the app has what remains of the grace period. The rule asks for `drain` (for a
companion, `margin`), or for the timeout that [its server's settings](servers.md) declare, if that
is longer. `K8S_GRACE_DRAIN` replaces `drain`. A queue worker needs only its own timeout.
A grace period of 0 is always too short for an app that takes requests.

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
from math import ceil

from ..base.settings import OWN_DRAIN, PLANNED_DRAIN, from_variables
from ..model.workload import Container
from ..planning.assessment import Assessment
from ..planning.budget import BUILT_IN, is_self_draining, serving_time
from ..servers import Timeout
from ..traffic.overlap import leaves_a_gap
from .findings import (
    HAS_A_GAP,
    Finding,
    Pointer,
    as_a_note,
    grace_phrase,
    grace_pointer,
    in_seconds,
    raise_grace,
)

_SETTING = "the drain setting"


def check(subject: Assessment) -> Iterator[Finding]:
    pod, settings, traffic = subject.pod, subject.settings, subject.traffic
    if pod.grace is None:
        return
    planned = {container.path: seconds for container, seconds in subject.budget.sleeps}
    for app in traffic.working:
        asks = app.hook or app.shutdown.waits or app.shutdown.timeout or _drains(subject, app)
        if not asks and pod.grace > 0:
            continue  # nothing takes from its grace period, or asks for a part of it
        wanted = _wanted(subject, app)
        hook_seconds = app.hook.longest_known if app.hook else 0
        spent = serving_time(app, pod, settings, hook_seconds)
        once_fixed = serving_time(app, pod, settings, hook_seconds + planned.get(app.path, 0))
        yield from _short(subject, app, spent, wanted, ceil(once_fixed) + wanted.seconds)
    for companion in traffic.companions if traffic.level != "none" else ():
        if companion.hook:
            spent = companion.hook.longest_known
            wanted = Timeout(settings.margin, "the margin setting")
            yield from _short(subject, companion, spent, wanted, ceil(spent))


def _drains(subject: Assessment, app: Container) -> bool:
    return OWN_DRAIN in app.env or is_self_draining(subject.pod)


def _wanted(subject: Assessment, app: Container) -> Timeout:
    if (own := from_variables(app.env, [OWN_DRAIN], -1)) >= app.shutdown.needs:
        return Timeout(own, OWN_DRAIN)
    declared, self_draining = app.shutdown.timeout, is_self_draining(subject.pod)
    if app in subject.traffic.workers or (declared and app.shutdown.waits and not app.hook):
        return declared or Timeout(0, "")
    # With no wait at all, the short grace period is part of what missing-prestop cures.
    # But 0 is a choice that the webhook respects, so nothing else would cure it.
    waits = app.hook is not None or self_draining or app.shutdown.waits or subject.pod.grace == 0
    wanted = [Timeout(subject.settings.drain if waits else 0, _SETTING)]
    if self_draining and PLANNED_DRAIN not in app.env:
        wanted.append(Timeout(BUILT_IN.drain, "Drain's default"))
    return max(*wanted, declared or wanted[0], key=lambda timeout: timeout.seconds)


def _short(
    subject: Assessment, container: Container, spent: float, wanted: Timeout, done: int
) -> Iterator[Finding]:
    """`done` is when it will have stopped, once it has any sleep that a fix gives it."""
    hook, grace = container.hook, subject.pod.grace or 0
    if grace - spent >= wanted.seconds or not wanted.source:
        return
    if hook and (hook.endless or hook.min_seconds >= max(grace, 1)):
        return  # prestop-exceeds-grace
    left, need = in_seconds(max(grace - spent, 0)), done + subject.settings.margin
    here = Pointer(container.path, f"needs {wanted.seconds} s")
    if hook:
        here = Pointer(container.hook_path, f"may wait {in_seconds(spent)}" if spent else "")
    is_worker = container in subject.traffic.workers
    after = f", after its own wait of {in_seconds(spent)}" if spent and not hook else ""
    finding = Finding(
        f"{grace_phrase(subject)} leaves {left} to finish {'jobs' if is_worker else 'requests'}"
        f"{after}, and {wanted.source} asks for {wanted.seconds} s",
        here,
        raise_grace(subject, need),
        container.name,
        grace_pointer(subject, f"leaves {left}"),
        # A server's own timeout may be all of max-grace, and still gets its margin.
        fixable=subject.may_have_grace(done if wanted == container.shutdown.timeout else need),
        needs_grace=need,
        mend_at=subject.pod.grace_path,
        harmless=container not in subject.traffic.working,
    )
    # The setting is a guess at what it needs, where a server's own timeout is its owner's word.
    is_moot = wanted.source == _SETTING and leaves_a_gap(subject.workload, subject.inventory)
    yield as_a_note(finding, HAS_A_GAP if is_moot else "")
