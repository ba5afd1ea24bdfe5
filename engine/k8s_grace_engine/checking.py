"""Running the rules on a workload, and working out the cure for what they find."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from .base.fields import Path
from .base.settings import NONE, Settings
from .hooks.hook import sleep_hook
from .inventory import EMPTY, Inventory
from .model.ignoring import ignored_by_annotation
from .model.runtimes import asks_for_agent
from .model.workload import Workload
from .planning.assessment import Assessment, as_injected, assess, in_namespace
from .planning.budget import Budget, plan
from .protection import protection_of
from .rules import DEFAULT_RULES
from .rules.findings import Finding, Pointer
from .traffic import injection_choice
from .traffic.overlap import leaves_a_gap


def examine(
    workload: Workload, settings: Settings, inventory: Inventory = EMPTY, injected: bool = False
) -> Assessment:
    """With `injected`, the workload is assessed as the webhook will leave its Pods.

    So is one that asks for an agent or inherits one, since only the webhook can give it one.
    """
    inherited, _ = in_namespace(workload, settings, inventory)
    if injected or inherited.agent != NONE or asks_for_agent(workload.pod.annotations):
        if workload.kind == "Pod" and not workload.owner:
            source = "applied" if workload.pod.grace_is_set else ""
            pod = workload.pod._replace(grace_source=source, reapplied=True)
            workload = workload._replace(pod=pod)
        workload = as_injected(workload, inherited)
    subject = assess(workload, settings, inventory)
    return subject._replace(budget=_to_write(subject)) if subject.budget.sleeps else subject


def _to_write(subject: Assessment, muted: Collection[Path] = ()) -> Budget:
    """The webhook's budget, with the wait that its routes need, and no sleep that would harm."""
    pod, traffic, settings = subject.pod, subject.traffic, subject.settings
    spared = set(muted)
    if injection_choice(subject.workload) == "false" or traffic.level == "none":
        spared |= {container.path for container in pod.containers}
    wait = max(settings.delay, subject.routing_lag().seconds) if settings.delay else 0
    proxy = subject.plain_proxy()
    too_long = not subject.may_have_grace(wait + settings.drain + settings.margin)
    in_vain = leaves_a_gap(subject.workload, subject.inventory)
    if too_long or in_vain or (proxy and proxy.lasts < wait):
        spared |= traffic.app_paths
        wait = settings.delay
    if not spared and wait == settings.delay:
        return subject.budget
    return plan(pod, traffic, settings._replace(delay=wait), spared)


def check(subject: Assessment, rules: Collection[str] = DEFAULT_RULES) -> Iterator[Finding]:
    """What the verdict has to report under these rules."""
    found = [x for x in protection_of(subject, rules).findings if x.rule in rules]
    told = {finding.rule for finding in found}
    return (finding for finding in found if finding.told_by not in told)


def sleep_requests(subject: Assessment) -> list[Finding]:
    """For each container, the finding that would ask for a sleep in it, with no words."""
    asks = [("missing-prestop", app) for app in subject.traffic.apps]
    asks += [("sidecar-stops-first", companion) for companion in subject.traffic.companions]
    return [
        Finding("", Pointer(container.path, ""), "", container.name, rule=rule)
        for rule, container in asks
    ]


def remedy(
    subject: Assessment, findings: Iterable[Finding], is_muted: Callable[[Finding], bool]
) -> Budget | None:
    """The budget that cures the fixable ones among `findings`, if there are any.

    A container gets no sleep if its entry in `sleep_requests` is muted.
    """
    needs = [finding.needs_grace for finding in findings if finding.fixable]
    if not needs:
        return None
    spared = {
        request.at.path
        for request in sleep_requests(subject)
        if ignored_by_annotation(subject.workload, request.rule, request.container)
        or is_muted(request)
    }
    budget = _to_write(subject, spared)
    return budget._replace(grace=max([budget.grace or 0, *needs]))


def side_effects(
    subject: Assessment, sleeps: Mapping[str, int], grace: int | None, rules: Collection[str]
) -> Iterator[Finding]:
    """The findings that it does not have, and would with these sleeps (by container) and grace."""
    pod, native = subject.pod, subject.settings.native_sleep
    hooks = {
        item.path: sleep_hook(sleeps[item.name], native)
        for item in pod.containers
        if item.name in sleeps and item.hook is None
    }
    pod = pod.with_hooks(hooks)._replace(grace=max(grace or 0, pod.grace or 0), grace_is_set=True)
    changed = assess(subject.workload._replace(pod=pod), subject.settings, subject.inventory)
    # One that another finding stands for is not new when the fix takes that one away.
    before = {(x.rule, x.container) for x in protection_of(subject, rules).findings}
    return (x for x in check(changed, rules) if (x.rule, x.container) not in before)
