"""Whether a Pod waits long enough: the one judgement behind both the webhook and status."""

from typing import NamedTuple

from .planning.assessment import Assessment
from .rules import RULES
from .rules.findings import Finding

# An annotation that ignores one of these does not make the Pod safe.
_RULES = (
    "missing-prestop",
    "short-prestop",
    "broken-prestop",
    "stop-before-wait",
    "prestop-exceeds-grace",
    "prestop-needs-binary",
)


class Safety(NamedTuple):
    reason: str  # "already-safe", "not-safe" or "wait-unknown"
    findings: tuple[Finding, ...] = ()


def safety_as_it_is(subject: Assessment) -> Safety:
    apps, serves = subject.traffic.apps, subject.traffic.level != "none"
    names = {app.name for app in apps}
    findings = tuple(
        finding._replace(rule=rule)
        for rule in _RULES
        if serves or not RULES[rule].needs_traffic
        for finding in RULES[rule].check(subject)
        if finding.container in names
    )
    short = [
        app.hook
        for app in apps
        if serves and subject.minimum_wait(app) < subject.settings.min_delay
    ]
    if findings or any(hook is None or hook.min_seconds == hook.max_seconds for hook in short):
        return Safety("not-safe", findings)
    return Safety("wait-unknown" if short else "already-safe")
