"""Whether a Pod is safe once it has had all that the webhook can give it."""

from typing import NamedTuple

from k8s_grace_engine.assessment import Assessment, as_injected, assess
from k8s_grace_engine.budget import is_self_draining, serving_time
from k8s_grace_engine.findings import Finding
from k8s_grace_engine.rules import RULES

# What a patch cannot cure. An annotation that ignores one of them does not make the Pod safe.
_RULES = (
    "missing-prestop",
    "short-prestop",
    "broken-prestop",
    "stop-before-wait",
    "prestop-exceeds-grace",
    "prestop-needs-binary",
)


class Safety(NamedTuple):
    reason: str  # for a Pod that needs no patch
    findings: tuple[Finding, ...] = ()


def safety_of(before: Assessment) -> Safety:
    pod, settings = before.pod, before.settings
    hooked = any(app.hook for app in before.traffic.apps)
    if settings.native_sleep and not (hooked or is_self_draining(pod)):
        return Safety("already-safe")  # the usual case: every wait is ours
    after = assess(as_injected(before.workload, settings), settings)
    apps = {app.name for app in after.traffic.apps}
    findings = tuple(
        finding._replace(rule=rule)
        for rule in _RULES
        for finding in RULES[rule].check(after)
        if finding.container in apps
    )
    short = [
        app.hook
        for app in after.traffic.apps
        if serving_time(app, after.pod, settings, app.hook.min_seconds if app.hook else 0)
        < settings.min_delay
    ]
    if findings or any(hook is None or hook.min_seconds == hook.max_seconds for hook in short):
        return Safety("not-safe", findings)
    return Safety("wait-unknown" if short else "already-safe")
