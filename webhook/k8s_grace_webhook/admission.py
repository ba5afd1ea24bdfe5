"""From a review to its reply, its log line and its count. No HTTP here."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import jsonpatch

from k8s_grace_engine.base.fields import Object, dig_text
from k8s_grace_engine.base.settings import Settings
from k8s_grace_engine.planning.agents.edits import AgentImage

from . import logs, metrics
from .mutation import decide
from .namespaces import NONE, Overrides
from .review import Review, allowing, denying
from .validation import Policy, validate

Route = Literal["mutate", "validate"]
_NAME_CHARACTERS = 253
_FAILURES = ("error", "timeout", "bad-patch")


class Answer(NamedTuple):
    reply: bytes
    outcome: str
    details: dict[str, object]  # for the log
    rules: Collection[str] = ()
    agents: Sequence[str] = ()  # the result for each that was asked for
    verdict: str = ""  # the Pod's state of protection, if it was judged


@dataclass(frozen=True)
class Admission:
    # None until the cluster's version is known: the wrong form of sleep would block every Pod.
    settings: Callable[[], Settings | None]
    policy: Policy
    own_namespaces: Collection[str] = ()
    audit: bool = False
    agent_image: AgentImage | None = None
    overrides: Callable[[str], Overrides] = lambda _: NONE  # by namespace

    def answer(self, route: Route, review: Review) -> Answer:
        """Never raises. Safe on any thread. The review's object may be left patched."""
        try:
            if (settings := self.settings()) is None:
                return unexamined(review, "version-unknown")
            overrides = self.overrides(review.namespace)
            mistakes = [f"k8s-grace: Namespace {review.namespace}: {x}" for x in overrides.mistakes]
            step = self._mutate if route == "mutate" else self._validate
            return step(review, overrides.applied_to(settings), mistakes)
        except Exception as error:  # whatever went wrong here must not stop a Pod
            metrics.errors("crash").inc()
            return Answer(allowing(review.uid), "error", logs.crash(error))

    def _mutate(self, review: Review, settings: Settings, mistakes: list[str]) -> Answer:
        decision = decide(review, settings, self.own_namespaces, self.agent_image)
        reason, patch, warnings, agents, protection = decision
        if patch:
            warnings = [*mistakes, *warnings]
        reply = allowing(review.uid) if self.audit else allowing(review.uid, patch, warnings)
        if patch and (fault := _fault_of(patch, review.object)):
            metrics.errors("bad-patch").inc()
            return Answer(allowing(review.uid), "bad-patch", fault)
        details: dict[str, object] = {"protection": protection.state} if protection else {}
        if protection and (causes := protection.causes):
            details["rules"] = sorted({cause.rule for cause in causes})
        if self.audit and patch:
            reason, details["patch"] = "would-inject", [*map(_for_the_log, patch)]
            agents = [(name, reason if why == "injected" else why) for name, why in agents]
        if agents:
            details["agents"] = {name[:_NAME_CHARACTERS]: why for name, why in agents[:20]}
        return Answer(
            reply,
            reason,
            details,
            (),
            [why for _, why in agents],
            protection.state if protection else "",
        )

    def _validate(self, review: Review, settings: Settings, mistakes: list[str]) -> Answer:
        settings = settings._replace(offers_agents=bool(self.agent_image))
        result, rules, warnings, denial = validate(
            review, settings, self.policy, self.own_namespaces
        )
        # Never a denial: whoever owns the workload may have no right to mend its Namespace.
        if mistakes and (result == "clean" or warnings or denial):
            result, warnings = "denied" if denial else "warned", [*mistakes, *warnings]
        details: dict[str, object] = {"rules": sorted(set(rules))} if rules else {}
        if not denial:
            return Answer(allowing(review.uid, (), warnings), result, details, rules)
        if not self.audit:
            return Answer(denying(review.uid, denial, warnings), result, details, rules)
        warnings = [*denial.splitlines()[:-1], *warnings]
        return Answer(allowing(review.uid, (), warnings), "would-deny", details, rules)


def _fault_of(patch: Sequence[Object], pod: Object) -> dict[str, object]:
    """A patch that does not apply blocks its Pod, even under `failurePolicy: Ignore`.

    This changes `pod`, of which only the name is still needed: a copy could be 32 MiB.
    """
    try:
        for step in patch:  # not apply_patch, which parses each step twice
            jsonpatch.JsonPatch.operations[step["op"]](step).apply(pod)
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException) as error:
        # Not its text, which quotes the Pod.
        return {"error": type(error).__name__, "paths": [step.get("path") for step in patch[:20]]}
    return {}


def _for_the_log(operation: Object) -> Object:
    """Our variable and our init steps repeat the app's own options, which may be secrets."""
    repeats = operation["path"].endswith("/value") or "/initContainers" in operation["path"]
    return {**operation, "value": "..."} if repeats else operation


def unexamined(review: Review, why: str) -> Answer:
    return Answer(allowing(review.uid), why, {})


def report(route: Route, review: Review, answer: Answer) -> None:
    (metrics.decisions if route == "mutate" else metrics.validations)(answer.outcome).inc()
    if answer.verdict:
        metrics.verdicts(answer.verdict).inc()
    for rule in answer.rules:
        metrics.findings(rule).inc()
    for result in answer.agents:
        metrics.agents(result).inc()
    metadata = review.object.get("metadata")
    name = dig_text(metadata, "name") or dig_text(metadata, "generateName")
    fields = {
        "reason" if route == "mutate" else "result": answer.outcome,
        "kind": review.kind[:_NAME_CHARACTERS],
        "namespace": review.namespace[:_NAME_CHARACTERS],
        "name": name[:_NAME_CHARACTERS],
        "uid": review.uid[:_NAME_CHARACTERS],
        "dryRun": review.dry_run,
        **answer.details,
    }
    logs.write("error" if answer.outcome in _FAILURES else "info", route, fields)
