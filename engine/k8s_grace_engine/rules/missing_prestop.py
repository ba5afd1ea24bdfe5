"""An app container has no preStop hook.

## Why

When a Pod is deleted, the kubelet sends SIGTERM at once, while proxies, gateways and registries
take seconds to hear of it. Requests that they send meanwhile are refused. A sleep in preStop
keeps the app serving until they have caught up.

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

from ..assessment import Assessment
from ..budget import SELF_DRAINING, can_sleep, is_self_draining
from ..fields import is_placeholder
from ..findings import Finding, Pointer, by_traffic
from ..lags import routing_lag

_PARTS_OF_A_HOOK = ("lifecycle", "preStop", "exec", "sleep", "httpGet")


def check(subject: Assessment) -> Iterator[Finding]:
    undecided = is_placeholder(subject.pod.annotations.get(SELF_DRAINING))
    if is_self_draining(subject.pod) or undecided or subject.settings.delay == 0:
        return
    planned = {container.path: seconds for container, seconds in subject.budget.sleeps}
    # A hook in the wrong place is invalid-field's; adding a second one would not cure that.
    misplaced = {
        fault.container for fault in subject.workload.faults if fault.meant in _PARTS_OF_A_HOOK
    }
    for app in subject.traffic.apps:
        if app.hook is not None:
            continue
        seconds = planned.get(app.path, subject.settings.delay)
        handler = f'exec: {{command: [sleep, "{seconds}"]}}'
        if subject.settings.native_sleep:
            handler = f"sleep: {{seconds: {seconds}}}"
        advice = f"add lifecycle: {{preStop: {{{handler}}}}}"
        if subject.budget.grace != subject.pod.grace:
            advice += f" and a grace period of {subject.budget.grace}"
        if (lag := routing_lag(subject)).seconds > seconds:
            advice = f'annotate it k8s-grace/delay: "{lag.seconds}", as {lag.reason}; or {advice}'
        if not can_sleep(subject.pod, subject.settings):
            advice = (
                f"Windows has no sleep program: use the native sleep of Kubernetes 1.30, or add an "
                f"exec hook that waits {seconds} s with a program that its image has"
            )
        sent = (
            "requests are still sent" if subject.traffic.served else "any requests are still sent"
        )
        yield Finding(
            f"with no preStop hook it gets SIGTERM while {sent} to it",
            Pointer(app.path, "no preStop hook"),
            advice,
            app.name,
            fixable=app.path in planned and not misplaced & {app.name, None},
            severity=by_traffic(subject),
        )
