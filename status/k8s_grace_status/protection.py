"""Whether one running Pod is protected. Every rule is the engine's."""

from collections.abc import Iterator
from typing import NamedTuple

import orjson

from k8s_grace_engine.base.fields import dig_texts
from k8s_grace_engine.base.settings import PREFIX, Settings, for_pod
from k8s_grace_engine.inventory import Inventory
from k8s_grace_engine.model.annotations import INJECT, STATUS
from k8s_grace_engine.model.workload import GRACE, Container, Workload
from k8s_grace_engine.planning.assessment import Assessment, as_injected, assess, why_left_alone
from k8s_grace_engine.rules import RULES
from k8s_grace_engine.rules.findings import Finding, in_seconds
from k8s_grace_engine.safety import safety_as_it_is

DELAY = f"{PREFIX}delay"
_NO_HOOK, _SHORT_HOOK, _SHORT_DRAIN = "missing-prestop", "short-prestop", "short-drain"
_CHOICES = {
    "system-namespace": ("excluded-namespace", "the webhook leaves the platform's Pods alone"),
    "opted-out": ("opted-out", f'opted out with {INJECT}: "false"'),
    "zero-delay": ("opted-out", "opted out with a delay of 0"),
}


class Reason(NamedTuple):
    name: str
    message: str


class Terms(NamedTuple):
    """What the Pods of one namespace are held to."""

    settings: Settings
    delay_is_chosen: bool  # by the operator, and not merely our default
    exclusion: Reason | None  # why the webhook is not asked about them
    namespace_has_delay: bool
    mistakes: tuple[Reason, ...]  # in the Namespace's annotations


class Protection(NamedTuple):
    subject: Assessment
    protected: bool
    wait: float | None  # None: it cannot be read
    faults: frozenset[str]  # by name
    opted_out: bool = False
    reasons: tuple[Reason, ...] = ()  # that a new Pod would have as well
    lacks: str = ""  # what a new Pod would get from the webhook, and this one has not

    @property
    def was_injected(self) -> bool:
        return STATUS in self.subject.pod.annotations

    @property
    def agents(self) -> set[str]:
        return _agents(self.subject)


def protection_of(workload: Workload, terms: Terms, inventory: Inventory) -> Protection | None:
    """None if it takes no traffic."""
    terms = _with_stated_delay(terms, workload)
    now = assess(workload, terms.settings, inventory)
    if now.traffic.level == "none":
        return None
    faults = _faults(now)
    names = frozenset(fault.name for fault, _ in faults)
    wait = min(now.minimum_wait(app) for app in now.traffic.apps)
    choice = _CHOICES.get(why_left_alone(now))
    exclusion = Reason(*choice) if choice else terms.exclusion
    stale = "" if exclusion else _stale_wait(now, terms)
    found = Protection(now, not (faults or stale), None if "wait-unknown" in names else wait, names)
    if exclusion:
        return found._replace(opted_out=True, reasons=(exclusion,)) if faults else found

    fresh = as_injected(workload, terms.settings)
    renewed = now if fresh == workload else assess(fresh, terms.settings, inventory)
    lasting = faults if renewed is now else _faults(renewed)
    if stale:  # the webhook would not replace its own sleep here, but a new Pod starts with none
        given = _given(now)
        lasting = [(x, at) for x, at in lasting if not (x.name == _SHORT_HOOK and at in given)]
    cured = {(x.name, at) for x, at in faults} - {(x.name, at) for x, at in lasting}
    lacks = stale or _lack({name for name, _ in cured})
    if not lacks and _agents(renewed) != _agents(now):
        lacks = "no agent"
    return found._replace(reasons=tuple(dict.fromkeys(x for x, _ in lasting)), lacks=lacks)


def _with_stated_delay(terms: Terms, workload: Workload) -> Terms:
    """An annotation's delay is what its routes need, so a hook of its own must last as long."""
    settings, refused = for_pod(terms.settings, workload.pod.annotations)
    if not (terms.namespace_has_delay or DELAY in workload.pod.annotations.keys() - refused.keys()):
        return terms
    least = max(settings.min_delay, settings.delay)
    return terms._replace(settings=terms.settings._replace(min_delay=least))


def _lack(cured: set[str]) -> str:
    if _NO_HOOK in cured:
        return "no hook"
    if _SHORT_HOOK in cured:
        return "too short a wait"
    return "too short a grace period" if cured else ""


def _agents(subject: Assessment) -> set[str]:
    return {x.hook.agent.runtime for x in subject.pod.containers if x.hook and x.hook.agent}


def _faults(subject: Assessment) -> list[tuple[Reason, str | None]]:
    """What keeps it from being protected, each with its container."""
    if subject.pod.grace == 0:
        return [(Reason("zero-grace", f"it is killed at once: raise {GRACE} from 0"), None)]
    safety = safety_as_it_is(subject)
    findings = [*safety.findings, *_short_drains(subject)]
    faults = [(_worded(subject, finding), finding.container) for finding in findings]
    delay = subject.settings.delay
    if safety.reason == "wait-unknown":
        message = f"how long its own hook waits cannot be read: begin it with sleep {delay}"
        faults.append((Reason("wait-unknown", message), None))
    elif safety.reason == "not-safe" and not safety.findings:
        app = min(subject.traffic.apps, key=subject.minimum_wait)
        message = (
            f"{_waits(subject, app)}: wait at least {max(delay, subject.settings.min_delay)} s"
        )
        faults.append((Reason(_SHORT_HOOK, message), app.name))
    return faults


def _short_drains(subject: Assessment) -> Iterator[Finding]:
    apps = {app.name for app in subject.traffic.apps}
    for finding in RULES[_SHORT_DRAIN].check(subject):
        if finding.container in apps:
            yield finding._replace(rule=_SHORT_DRAIN)


def _worded(subject: Assessment, finding: Finding) -> Reason:
    app = next(app for app in subject.traffic.apps if app.name == finding.container)
    lag, settings = subject.routing_lag(), subject.settings
    if finding.rule == _SHORT_HOOK and app.hook and subject.minimum_wait(app) < lag.seconds:
        but = f", but {lag.reason}" if lag.seconds > settings.min_delay else ""
        advice = finding.help
        if app.name in _given(subject):
            advice = f'annotate it, or its Namespace, k8s-grace/delay: "{lag.seconds}"'
        finding = finding._replace(message=_waits(subject, app) + but, help=advice)
    elif finding.rule == _NO_HOOK and assess(subject.workload, settings).traffic.level == "none":
        finding = finding._replace(
            message="it has no hook, since only a Service shows that it takes traffic",
            help=f'label it {INJECT}: "true"',
        )
    return reason_for(subject, finding)


def reason_for(subject: Assessment, finding: Finding) -> Reason:
    several = finding.container and len(subject.pod.containers) + len(subject.pod.sidecars) > 1
    where = f"container {finding.container}: " if several else ""
    return Reason(finding.rule, f"{where}{finding.message}: {finding.help}")


def _waits(subject: Assessment, app: Container) -> str:
    who = "its own hook" if app.hook and app.name not in _given(subject) else "it"
    return f"{who} waits {in_seconds(subject.minimum_wait(app))}"


def _given(subject: Assessment) -> set[str]:
    """The containers whose hook is the webhook's."""
    try:
        record = orjson.loads(subject.pod.annotations.get(STATUS, ""))
    except orjson.JSONDecodeError:
        return set()
    return {*dig_texts(record, "sleeps"), *dig_texts(record, "agents")}


def _stale_wait(subject: Assessment, terms: Terms) -> str:
    """Whether the delay has been raised since the webhook gave it its wait."""
    delay = subject.settings.delay
    if not terms.delay_is_chosen and delay == terms.settings.delay:
        return ""
    given = _given(subject)
    for app in subject.traffic.apps:
        if app.name in given and app.hook:
            # An app's own variable may shorten an agent's wait, and would in a new Pod too.
            seconds = app.hook.agent.delay if app.hook.agent else app.hook.min_seconds
            if seconds < delay:
                return f"a wait of {in_seconds(seconds)}, and the delay is now {delay} s"
    return ""
