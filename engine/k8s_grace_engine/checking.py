"""Running the rules on a workload, and turning what they find into edits."""

from collections.abc import Callable, Collection, Iterable, Iterator

from .assessment import Assessment, as_injected, assess
from .budget import plan
from .edits import Edit, edits_for
from .findings import Finding, Pointer
from .ignoring import ignored_by_annotation
from .inventory import EMPTY, Inventory
from .rules import DEFAULT_RULES, RULES
from .runtimes import asks_for_agent
from .settings import Settings
from .workload import Workload


def examine(
    workload: Workload, settings: Settings, inventory: Inventory = EMPTY, injected: bool = False
) -> Assessment:
    """With `injected`, the workload is assessed as the webhook will leave its Pods.

    So is one that asks for an agent, since only the webhook can give it one.
    """
    injected = injected or asks_for_agent(workload.pod.annotations)
    return assess(as_injected(workload, settings) if injected else workload, settings, inventory)


def check(subject: Assessment, rules: Collection[str] = DEFAULT_RULES) -> Iterator[Finding]:
    """The findings, each with its rule and severity, less those that annotations ignore."""
    takes_traffic = subject.traffic.level != "none"
    for name, rule in RULES.items():
        if name not in rules or (rule.needs_traffic and not takes_traffic):
            continue
        for finding in rule.check(subject):
            if not ignored_by_annotation(subject.workload, name, finding.container):
                yield finding._replace(rule=name, severity=finding.severity or rule.severity)


def sleep_requests(subject: Assessment) -> list[Finding]:
    """For each container, the finding that would ask for a sleep in it, with no words."""
    asks = [("missing-prestop", app) for app in subject.traffic.apps]
    asks += [("sidecar-stops-first", companion) for companion in subject.traffic.companions]
    return [
        Finding("", Pointer(container.path, ""), "", container.name, rule=rule)
        for rule, container in asks
    ]


def mend(
    subject: Assessment, findings: Iterable[Finding], is_muted: Callable[[Finding], bool]
) -> list[Edit]:
    """The edits that cure the fixable ones among `findings`.

    They are the webhook's edits, except that a container gets no sleep if its entry in
    `sleep_requests` is muted.
    """
    needs = [finding.needs_grace for finding in findings if finding.fixable]
    if not needs:
        return []
    spared = {
        request.at.path
        for request in sleep_requests(subject)
        if ignored_by_annotation(subject.workload, request.rule, request.container)
        or is_muted(request)
    }
    budget = plan(subject.pod, subject.traffic, subject.settings, spared)
    budget = budget._replace(grace=max([budget.grace or 0, *needs]))
    return edits_for(subject.pod, budget, subject.settings.native_sleep)
