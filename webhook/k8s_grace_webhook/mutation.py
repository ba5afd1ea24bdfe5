"""What to do to one Pod. No HTTP here."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from k8s_grace_engine.base.fields import Object, Path, dig_texts
from k8s_grace_engine.base.settings import NONE, OWN_DELAY, Settings
from k8s_grace_engine.hooks.effect import UNKNOWN
from k8s_grace_engine.model.annotations import STATUS
from k8s_grace_engine.model.record import VERSION, Injection, recorded_injection
from k8s_grace_engine.model.variables import bad_durations
from k8s_grace_engine.model.workload import GRACE, Pod, Workload
from k8s_grace_engine.planning.agents.choice import Refusal
from k8s_grace_engine.planning.agents.edits import AgentImage, agent_edits, probe_edits
from k8s_grace_engine.planning.assessment import (
    Assessment,
    assess,
    assess_for_webhook,
    once_patched,
    why_left_alone,
)
from k8s_grace_engine.planning.budget import Budget
from k8s_grace_engine.planning.edits import Edit, anchored, edits_for, setting_variables
from k8s_grace_engine.planning.warm_up import WarmUp
from k8s_grace_engine.protection import Protection, protection_of
from k8s_grace_engine.reading.kinds import workloads_in

from .review import Review

# The API server refuses an object whose annotations, keys and values together, pass this.
_ANNOTATION_BYTES = 256 * 1024
# The reason for a Pod that gets no patch. A queue worker takes no traffic, and may still get here.
_UNPATCHED = {"unprotected": "not-safe", "unknown": "wait-unknown", "accepted": "accepted"}


class Decision(NamedTuple):
    reason: str  # "injected", or why not
    patch: Sequence[Object] = ()
    warnings: Sequence[str] = ()
    # For each agent that was asked for: the container or annotation, and "injected" or why not.
    agents: Sequence[tuple[str, str]] = ()
    protection: Protection | None = None  # of the Pod as it is admitted, unless it is left out


def decide(
    review: Review,
    settings: Settings,
    own_namespaces: Collection[str] = (),
    image: AgentImage | None = None,
) -> Decision:
    if review.operation != "CREATE":
        return Decision("not-a-create")
    if review.kind != "Pod" or review.subresource:
        return Decision("not-a-pod")
    if review.namespace in own_namespaces:
        return Decision("own-namespace")
    document = {**review.object, "apiVersion": "v1", "kind": "Pod"}
    found = workloads_in(document)
    if not found:
        return Decision("partial")
    workload = found[0]
    if workload.namespace != review.namespace:
        workload = workload._replace(namespace=review.namespace)

    # Planning from the Pod as it was before our first pass makes a second pass change nothing,
    # and a sidecar that arrived in between count as if it had always been there.
    earlier = recorded_injection(workload.pod)
    if earlier and earlier.agents and (earlier.version < VERSION or not image):
        # With agents that this webhook cannot plan again.
        return _unpatched("already-injected", workload, settings)
    if earlier and earlier.version < VERSION:
        settings = settings._replace(agent=NONE)
    before = workload._replace(pod=earlier.undone(workload.pod)) if earlier else workload
    if settings.offers_agents != bool(image):
        settings = settings._replace(offers_agents=bool(image))
    subject, refusals = assess_for_webhook(before, settings, earlier.agents if earlier else None)
    warm_up, mistakes = subject.warm_up()
    decision = _decide(document, workload, subject, earlier, warm_up, image)
    if not (refusals or subject.budget.agents or mistakes):
        return decision
    warnings = [*decision.warnings, *(_no_agent(x) for x in refusals if x.annotation)]
    warnings += [f"{mistake.message}; {mistake.help}" for mistake in mistakes]
    if earlier:  # the first pass has counted them
        return decision._replace(warnings=warnings)
    agents = [(container.name, decision.reason) for container, _ in subject.budget.agents]
    agents += [(refusal.container or refusal.annotation, refusal.reason) for refusal in refusals]
    return decision._replace(warnings=warnings, agents=agents)


def _decide(
    document: Object,
    workload: Workload,
    subject: Assessment,
    earlier: Injection | None,
    warm_up: WarmUp | None,
    image: AgentImage | None,
) -> Decision:
    if reason := why_left_alone(subject):
        if reason in ("zero-delay", "zero-grace"):
            return _unpatched(reason, workload, subject.settings, _warnings(subject))
        return Decision(reason)
    budget = _revised(subject.budget, workload.pod, earlier) if earlier else subject.budget
    edits = edits_for(workload.pod, budget, _native(workload.pod, earlier, subject.settings))
    if image and (subject.budget.agents or warm_up):
        edits += agent_edits(document, subject.pod, subject.budget, warm_up, image)
        edits += probe_edits(document, subject.pod, budget, earlier and earlier.usual_grace)
    for container, variables in budget.variables:
        edits += setting_variables(document, container.path, variables)
    warnings = _warnings(subject)
    if not edits:
        return _unpatched(
            "already-injected" if earlier else "", workload, subject.settings, warnings
        )

    assert subject.pod.grace is not None  # or it was left alone
    status = _injection(subject.pod.grace, budget, workload.pod, earlier).annotation()
    if not _has_room(document, status):
        return _unpatched("annotations-full", workload, subject.settings)
    edits.append(Edit(("metadata", "annotations", STATUS), status))
    patch = [_operation(anchored(edit, document)) for edit in edits]
    protection = protection_of(once_patched(subject))
    return Decision("injected", patch, [*warnings, *_causes(protection)], protection=protection)


def _unpatched(
    reason: str, workload: Workload, settings: Settings, warnings: Sequence[str] = ()
) -> Decision:
    """With no `reason`, the verdict is the reason."""
    admitted = workload._replace(pod=workload.pod._replace(injected=True))
    protection = protection_of(assess(admitted, settings))
    reason = reason or _UNPATCHED.get(protection.state, "already-safe")
    return Decision(reason, (), [*warnings, *_causes(protection)], protection=protection)


def _causes(protection: Protection) -> list[str]:
    return [f"k8s-grace [{x.rule}] container {x.container}: {x.message}" for x in protection.causes]


def _injection(
    original_grace: int, budget: Budget, pod: Pod, earlier: Injection | None
) -> Injection:
    sleeps = {container.name: seconds for container, seconds in budget.sleeps}
    agents = {container.name: call.runtime for container, call in budget.agents}
    if earlier:
        agents = {**earlier.agents, **agents}
        sleeps = {k: v for k, v in earlier.sleeps.items() if k not in agents} | sleeps
    names = [container.name for container in pod.containers]
    return Injection(original_grace, budget.grace or 0, sleeps, names, agents, budget.usual_grace)


def _no_agent(refusal: Refusal) -> str:
    who = f"container {refusal.container}" if refusal.container else "this Pod"
    return f"k8s-grace gives {who} no agent: {refusal.message}; {refusal.help}"


def _revised(budget: Budget, pod: Pod, earlier: Injection) -> Budget:
    """`budget` less what the Pod already has from us."""
    planned = {container.name for container, _ in (*budget.sleeps, *budget.agents)}
    calls = {item.name: item.hook.agent for item in pod.containers if item.hook}
    floor = earlier.usual_grace or earlier.grace
    # Our sleeps are written anew if they begin or cease to follow an agent.
    present = earlier.sleeps if budget.usual_grace == earlier.usual_grace else {}
    if {container.name for container in pod.containers}.difference(earlier.containers):
        # A newcomer may turn an app into a companion, which needs less. Our own addition can then
        # shrink, as long as every native sleep that stays still fits: the API server checks that.
        staying = [
            int(container.hook.min_seconds)
            for container in (*pod.containers, *pod.sidecars)
            if container.hook and container.hook.native and container.name not in planned
        ]
        floor = min(floor, max(staying, default=0))
    sleeps = [sleep for sleep in budget.sleeps if sleep.container.name not in earlier.agents]
    return budget._replace(
        sleeps=tuple(s for s in sleeps if present.get(s.container.name) != s.seconds),
        agents=tuple(a for a in budget.agents if calls.get(a.container.name) != a.call),
        grace=max(budget.grace or 0, floor),
    )


def _native(pod: Pod, earlier: Injection | None, settings: Settings) -> bool:
    """A sleep that we revise keeps its form, so that the patch removes nothing."""
    for container in pod.containers if earlier else ():
        if earlier and container.hook and container.name in earlier.sleeps:
            return container.hook.native or (bool(earlier.usual_grace) and settings.native_sleep)
    return settings.native_sleep


def _warnings(subject: Assessment) -> list[str]:
    warnings = [f"{why}; it is not applied" for why in subject.refused.values()]
    warnings += [
        f"container {container.name} waits longer than max-grace "
        f"({subject.settings.max_grace} s) allows; the grace period does not cover it"
        for container in subject.budget.left_out
    ]
    warnings += [
        f"container {container.name}: the grace period covers a delay of {call.delay} s, and its "
        f"{OWN_DELAY} cannot be read here; if that is longer, set k8s-grace/delay to match"
        for container, call in subject.budget.agents
        if container.env.get(OWN_DELAY) == UNKNOWN
    ]
    if needed := subject.budget.unmet_grace:
        warnings.append(
            f"k8s-grace leaves this Pod as it is: it needs a {GRACE} of {needed}, and raising that "
            f"here would get its next kubectl apply refused; write {needed}, or drop the field"
        )
    apps = subject.traffic.apps
    return warnings + [f"container {x.name}: {why}" for x in apps for why in bad_durations(x)]


def _has_room(document: Object, status: str) -> bool:
    annotations = {**dig_texts(document, "metadata", "annotations"), STATUS: status}
    return len("".join([*annotations, *annotations.values()]).encode()) <= _ANNOTATION_BYTES


def _operation(edit: Edit) -> Object:
    # "add" also replaces, and unlike "replace" it cannot fail for a field that is absent.
    return {"op": "add", "path": _pointer(edit.path), "value": edit.value}


@lru_cache(maxsize=256)
def _pointer(path: Path) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)
