"""Whether stopping a Pod loses requests, and why: the one verdict behind every command."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from .hooks.agent import agent_hook
from .model.annotations import IGNORE
from .model.ignoring import ignored_by_annotation
from .planning.assessment import Assessment, assess
from .rules import RULES, Rule
from .rules.findings import Finding

# "accepted": all that keeps it from being protected has been accepted, as k8s-grace/ignore does.
State = Literal["protected", "unprotected", "unknown", "accepted", "no-traffic"]
_LOSING = [rule for rule in RULES.values() if rule.loses_requests]


class Protection(NamedTuple):
    subject: Assessment  # with the runtimes that were found
    state: State
    findings: tuple[Finding, ...]  # all that is to be reported, in the order of the rules
    accepted: tuple[Finding, ...]  # would-be causes, each with its excuse

    @property
    def causes(self) -> list[Finding]:
        """Why it is not protected. Those that are `unsure` make it only unknown."""
        return [finding for finding in self.findings if _loses_requests(finding)]

    @property
    def risks(self) -> list[Finding]:
        """The rest, such as too few replicas, which does not change the state."""
        return [finding for finding in self.findings if not _loses_requests(finding)]

    @property
    def wait(self) -> float | None:
        """For how long after its deletion it goes on serving. None: that cannot be read."""
        if any(finding.rule == "wait-unknown" for finding in (*self.findings, *self.accepted)):
            return None
        return min(map(self.subject.minimum_wait, self.subject.traffic.apps), default=None)


def protection_of(
    subject: Assessment, risks: Collection[str] = (), runtimes: Mapping[str, str] | None = None
) -> Protection:
    """Every rule that loses requests is run, and of the others those named in `risks`.

    `runtimes` is for a Pod that runs. By container, it has the runtime whose agent is at work
    there, or "none". For any other container, the runtime that its hook names is believed.
    """
    if runtimes:
        subject = _with_runtimes(subject, runtimes)
    takes_traffic = subject.traffic.level != "none"
    found = [
        _completed(finding, rule, subject)
        for rule in (RULES.values() if risks else _LOSING)
        if (rule.loses_requests or rule.name in risks) and (takes_traffic or not rule.needs_traffic)
        for finding in rule.check(subject)
    ]
    causes = [finding for finding in found if _loses_requests(finding)]
    reported = tuple([finding for finding in found if not finding.excuse])
    accepted = tuple([finding for finding in causes if finding.excuse])
    return Protection(
        subject, _state(causes) if takes_traffic else "no-traffic", reported, accepted
    )


def _state(causes: list[Finding]) -> State:
    if standing := [cause for cause in causes if not cause.excuse]:
        return "unknown" if all(cause.unsure for cause in standing) else "unprotected"
    return "accepted" if causes else "protected"


def _completed(finding: Finding, rule: Rule, subject: Assessment) -> Finding:
    ignored = ignored_by_annotation(subject.workload, rule.name, finding.container)
    return finding._replace(
        rule=rule.name,
        severity=finding.severity or rule.severity,
        excuse=f"{IGNORE} names it" if ignored else finding.excuse,
    )


def _loses_requests(finding: Finding) -> bool:
    return RULES[finding.rule].loses_requests and not finding.harmless


def _with_runtimes(subject: Assessment, runtimes: Mapping[str, str]) -> Assessment:
    hooks = {
        item.path: agent_hook(item.hook.agent._replace(runtime=runtimes[item.name]), item.env)
        for item in subject.pod.containers
        if item.hook and item.hook.agent and item.name in runtimes
    }
    workload = subject.workload._replace(pod=subject.pod.with_hooks(hooks))
    return assess(workload, subject.settings, subject.inventory)
