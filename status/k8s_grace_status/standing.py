"""The engine's verdict on one running Pod, and whether a new Pod would fare better."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from k8s_grace_engine.base.settings import NONE, RUNTIMES, Settings, for_pod
from k8s_grace_engine.inventory import Inventory
from k8s_grace_engine.model.annotations import INJECT, STATUS
from k8s_grace_engine.model.record import Injection, recorded_injection
from k8s_grace_engine.model.workload import GRACE, Pod, Workload
from k8s_grace_engine.planning.assessment import Assessment, as_injected, assess, why_left_alone
from k8s_grace_engine.protection import Protection, protection_of
from k8s_grace_engine.reading.statuses import Inspection
from k8s_grace_engine.rules import DEFAULT_RULES
from k8s_grace_engine.rules.findings import Finding, in_seconds

NO_BUDGET = "missing-disruption-budget"
_NO_HOOK, _SHORT_HOOK = "missing-prestop", "short-prestop"
_LET_IT_LOAD = "its agent would mend that, if it did not stand aside"
_RISKS = DEFAULT_RULES | {"single-replica", "blocking-disruption-budget", NO_BUDGET}


class Reason(NamedTuple):
    name: str
    message: str


class Terms(NamedTuple):
    """What the Pods of one namespace are held to."""

    settings: Settings
    delay_is_chosen: bool  # by the operator, and not merely our default
    exclusion: Reason | None  # why the webhook is not asked about them
    mistakes: tuple[Reason, ...]  # in the Namespace's annotations


class Standing(NamedTuple):
    protection: Protection
    opted_out: bool = False  # and not protected
    reasons: tuple[Reason, ...] = ()  # that a new Pod would have as well
    lacks: str = ""  # what a new Pod would get from the webhook, and this one has not

    @property
    def was_injected(self) -> bool:
        return STATUS in self.protection.subject.pod.annotations


def standing_of(
    workload: Workload,
    inspections: Mapping[str, Inspection],
    controller: Workload | None,
    terms: Terms,
    inventory: Inventory,
) -> Standing:
    """`workload` is the Pod itself."""
    record = recorded_injection(workload.pod)
    if record:
        workload = workload._replace(pod=workload.pod._replace(given_sleeps=tuple(record.sleeps)))
    fresh = _created_anew(workload, record, terms.settings)
    stale = _stale_wait(workload.pod, fresh.pod, terms)
    # The operator has said what its routes need, and the wait that it was given falls short.
    settings = terms.settings._replace(delay_is_stated=True) if stale else terms.settings
    runtimes = {name: found.agent for name, found in inspections.items()}

    def judged(pod: Workload, supposed: Mapping[str, str] | None = None) -> Protection:
        subject = assess(_under(controller, pod), settings, inventory)
        return protection_of(subject, _RISKS, {**runtimes, **(supposed or {})})

    now = judged(workload)
    if now.state == "no-traffic":
        return Standing(now)
    if (exclusion := _own_choice(now.subject) or terms.exclusion) and now.state != "protected":
        return Standing(now, opted_out=True, reasons=(exclusion,))
    remarks = (*_accepted(now), *_absent_agents(workload.pod, inspections))
    if exclusion:
        return Standing(now, reasons=remarks)

    standing = {(x.rule, x.container) for x in now.causes}
    lasting = judged(fresh).causes if standing else []
    cured = standing - {(x.rule, x.container) for x in lasting}
    new_agents = _with_agents(fresh.pod) - _with_agents(workload.pod)
    lacks = stale or _lack({rule for rule, _ in cured}, bool(new_agents))
    lasting = [_until_restart(x, now) if x.container in new_agents else x for x in lasting]
    if aside := {name: found.runtime for name, found in inspections.items() if found.stood_aside}:
        anyway = {(x.rule, x.container) for x in judged(fresh, aside).causes}
        lasting = [
            x if (x.rule, x.container) in anyway else x._replace(help=_LET_IT_LOAD) for x in lasting
        ]
    reasons = dict.fromkeys(_worded(now.subject, workload, cause) for cause in lasting)
    return Standing(now, reasons=(*reasons, *remarks), lacks=lacks)


def _created_anew(workload: Workload, record: Injection | None, settings: Settings) -> Workload:
    before = record.undone(workload.pod)._replace(given_sleeps=()) if record else workload.pod
    fresh = as_injected(workload._replace(pod=before), settings)
    return workload if fresh.pod is before else fresh  # under a delay of 0 it would gain nothing


def _under(controller: Workload | None, pod: Workload) -> Workload:
    """The Pod as it runs, with its controller's replicas, strategy and annotations."""
    if controller is None or pod.family in ("batch", "knative"):
        return pod
    return controller._replace(pod=pod.pod, faults=pod.faults, partial=pod.partial)


def _own_choice(subject: Assessment) -> Reason | None:
    match why_left_alone(subject):
        case "system-namespace":
            return Reason("excluded-namespace", "the webhook leaves the platform's Pods alone")
        case "opted-out":
            return Reason("opted-out", f'opted out with {INJECT}: "false"')
        case "zero-delay" if subject.settings.delay_is_stated:
            return Reason("opted-out", "opted out with a delay of 0")
    return None


def _accepted(protection: Protection) -> Iterator[Reason]:
    for rule, excuse in dict.fromkeys((x.rule, x.excuse) for x in protection.accepted):
        yield Reason("accepted", f"{rule} is accepted: {excuse}")


def _absent_agents(pod: Pod, inspections: Mapping[str, Inspection]) -> Iterator[Reason]:
    for item in pod.containers:
        found, where = inspections.get(item.name), _where(pod, item.name)
        asked = item.hook.agent.runtime if item.hook and item.hook.agent else ""
        if found and found.stood_aside:
            why = ": ".join(filter(None, [found.reason, found.mend])) or "it gave no reason"
            yield Reason(
                "agent-stood-aside", f"{where}the {found.runtime} agent stood aside: {why}"
            )
        elif found and found.runtime == NONE and asked in RUNTIMES:
            message = f"it asks for the {asked} agent, and no {asked} was found in its image"
            yield Reason("missing-agent", f"{where}{message}: correct the annotation")


def _until_restart(cause: Finding, now: Protection) -> Finding:
    """A new Pod may or may not have this cause, as its image decides. This Pod does have it."""
    if not cause.unsure:
        return cause
    same = [x for x in now.causes if (x.rule, x.container) == (cause.rule, cause.container)]
    advice = "the agent may mend that, and after the restart status can tell"
    return [*same, cause][0]._replace(help=advice)


def _lack(cured: set[str], gains_agent: bool) -> str:
    if _NO_HOOK in cured:
        return "no hook"
    if _SHORT_HOOK in cured:
        return "too short a wait"
    if gains_agent:
        return "no agent"
    if "sidecar-stops-first" in cured:
        return "a sidecar with no hook"
    return "too short a grace period" if cured else ""


def _with_agents(pod: Pod) -> set[str]:
    return {item.name for item in pod.containers if item.hook and item.hook.agent}


def _worded(subject: Assessment, pod: Workload, cause: Finding) -> Reason:
    """In the rule's own words, but where those are for someone who is writing a manifest."""
    if subject.pod.grace == 0:
        return Reason("zero-grace", f"it is killed at once: raise {GRACE} from 0")
    if cause.rule == _NO_HOOK and assess(pod, subject.settings).traffic.level == "none":
        cause = cause._replace(
            message="it has no hook, since only a Service shows that it takes traffic",
            help=f'label it {INJECT}: "true"',
        )
    elif cause.unsure and cause.container in _with_agents(subject.pod):
        cause = cause._replace(help="its init step has not said which runtime that is")
    return reason_for(subject.pod, cause)


def reason_for(pod: Pod, finding: Finding) -> Reason:
    where = _where(pod, finding.container)
    return Reason(finding.rule, f"{where}{finding.message}: {finding.help}")


def _where(pod: Pod, container: str | None) -> str:
    several = len(pod.containers) + len(pod.sidecars) > 1
    return f"container {container}: " if container and several else ""


def _given_waits(pod: Pod) -> dict[str, float]:
    """By container. An app's own variable may shorten an agent's, and would in a new Pod too."""
    return {
        item.name: item.hook.agent.delay if item.hook.agent else item.hook.min_seconds
        for item in pod.containers
        if item.hook and (item.hook.agent or item.name in pod.given_sleeps)
    }


def _stale_wait(pod: Pod, fresh: Pod, terms: Terms) -> str:
    """Whether the delay has been raised since the webhook gave it its wait."""
    settings, _ = for_pod(terms.settings, pod.annotations)
    due = _given_waits(fresh)
    short = [wait for name, wait in _given_waits(pod).items() if wait < due.get(name, 0)]
    seconds = min(short, default=settings.delay)
    if seconds < settings.delay and (terms.delay_is_chosen or settings.delay_is_stated):
        return f"a wait of {in_seconds(seconds)}, and the delay is now {settings.delay} s"
    return ""
