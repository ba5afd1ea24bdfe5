"""An app container has no preStop hook.

## Why

When a Pod is deleted, the kubelet sends SIGTERM at once, while proxies, gateways and registries
take seconds to hear of it. Requests that they send meanwhile are refused. A sleep in preStop
keeps the app serving until they have caught up.

`--fix` writes `delay`, or the longer wait that [its routes](traffic.md#routes) need. It writes
nothing for a Pod that has opted out, or whose mesh proxy would stop first. A workload is not
reported where [no other Pod can take over](traffic.md#when-no-other-pod-can-take-over). It gets a
note where [it is likely that nobody would miss it](traffic.md#errors-warnings-and-notes).

A Pod or Namespace with `k8s-grace/delay: "0"` has chosen to do without a wait, and is not reported.

An app that waits by itself after SIGTERM needs no hook: annotate its Pod template with
`k8s-grace/self-draining: "true"`.

## Bad

```yaml
containers:
  - name: web
    image: shop/web:1.0
    ports: [{containerPort: 8080}]
```

## Good

```yaml
terminationGracePeriodSeconds: 40
containers:
  - name: web
    image: shop/web:1.0
    ports: [{containerPort: 8080}]
    lifecycle:
      preStop:
        sleep: {seconds: 10}
```
"""

from collections.abc import Iterator

from ..base.fields import is_placeholder
from ..model.annotations import SELF_DRAINING
from ..model.workload import Container
from ..planning.assessment import Assessment
from ..planning.budget import can_sleep, is_self_draining
from ..traffic.doubts import doubt_about, is_store
from ..traffic.lags import Lag
from ..traffic.overlap import is_only_pod
from .findings import NO_PEER, Finding, Pointer, as_a_note, by_traffic, callers

_PARTS_OF_A_HOOK = ("lifecycle", "preStop", "exec", "sleep", "httpGet")


def check(subject: Assessment) -> Iterator[Finding]:
    undecided = is_placeholder(subject.pod.annotations.get(SELF_DRAINING))
    if is_self_draining(subject.pod) or undecided:
        return
    if all(app.hook for app in subject.traffic.apps):
        return
    lag, shown_by = subject.routing_lag(), callers(subject)
    if not (lag.seconds or subject.settings.delay):
        return
    planned = {container.path: seconds for container, seconds in subject.budget.sleeps}
    # A hook in the wrong place is invalid-field's; adding a second one would not cure that.
    misplaced = {
        fault.container for fault in subject.workload.faults if fault.meant in _PARTS_OF_A_HOOK
    }
    doubt = doubt_about(subject.workload, subject.traffic, subject.inventory)
    is_called = subject.traffic.served and not doubt
    for app in subject.traffic.apps:
        # A wait of its own that is too short is short-prestop's.
        if app.hook is not None or app.shutdown.waits:
            continue
        sent = "requests are still sent" if is_called else "any requests are still sent"
        if shown_by:
            sent = f"Service {(lag.rests_on or shown_by)[-1].name} still sends requests"
        finding = Finding(
            f"with no preStop hook it gets SIGTERM while {sent} to it",
            Pointer(app.path, "no preStop hook"),
            _advice(subject, app, planned.get(app.path), lag),
            app.name,
            fixable=app.path in planned and not misplaced & {app.name, None},
            severity=by_traffic(subject),
            rests_on=lag.rests_on or shown_by,
            mend_at=(*app.path, "lifecycle"),
            excuse=_excuse(subject, app),
        )
        yield as_a_note(finding, doubt)


def _excuse(subject: Assessment, app: Container) -> str:
    if subject.settings.delay == 0 and subject.settings.delay_is_stated:
        return "its delay is set to 0"
    has_no_peer = is_only_pod(subject.workload, subject.inventory) and is_store(app)
    return NO_PEER if has_no_peer else ""  # no other Pod has its data


def _advice(subject: Assessment, app: Container, planned: int | None, lag: Lag) -> str:
    pod, settings = subject.pod, subject.settings
    seconds = planned or max(settings.delay, lag.seconds)
    if not can_sleep(pod, settings):
        return (
            f"Windows has no sleep program: use the native sleep of Kubernetes 1.30, or add an "
            f"exec hook that waits {seconds} s with a program that its image has"
        )
    handler = f'exec: {{command: [sleep, "{seconds}"]}}'
    if settings.native_sleep:
        handler = f"sleep: {{seconds: {seconds}}}"
    advice = f"add lifecycle: {{preStop: {{{handler}}}}}"
    grace = subject.budget.grace
    if not planned and pod.grace is not None:
        grace = max(pod.grace + seconds, subject.needed_grace(app, seconds))
    if grace != pod.grace:
        advice += f" and a grace period of {grace}"
    if lag.seconds > settings.delay:
        advice += f': {lag.reason}. For the webhook, annotate it k8s-grace/delay: "{lag.seconds}"'
    if (proxy := subject.plain_proxy()) and proxy.lasts < seconds:
        advice += f". So that {proxy.name} outlives it, {proxy.advice(seconds + settings.drain)}"
    return advice
