"""What to say about one workload. No HTTP here."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from k8s_grace_engine.base.fields import Object, Path, dig, dig_list
from k8s_grace_engine.base.settings import Settings
from k8s_grace_engine.checking import check, examine
from k8s_grace_engine.model.platforms import is_platform_namespace
from k8s_grace_engine.model.workload import Workload
from k8s_grace_engine.planning.assessment import why_left_alone
from k8s_grace_engine.reading.kinds import workloads_in
from k8s_grace_engine.rules import DEFAULT_RULES
from k8s_grace_engine.rules.findings import SEVERITIES, Finding

from .review import Review, one_line

# What one object may cost: a custom resource can hold any number of Pod specs.
_MAX_WORKLOADS = 16
_MAX_DENIALS_SHOWN = 10
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


class Policy(NamedTuple):
    rules: Collection[str] = DEFAULT_RULES
    deny_on: str = "never"  # or the mildest severity that is denied


class Validation(NamedTuple):
    result: str  # "clean", "warned", "denied", or why it was not checked
    rules: Sequence[str] = ()  # of each finding
    warnings: Sequence[str] = ()
    denial: str = ""


def validate(
    review: Review, settings: Settings, policy: Policy, own_namespaces: Collection[str] = ()
) -> Validation:
    if reason := _why_unchecked(review, own_namespaces):
        return Validation(reason)
    workloads = workloads_in(review.object)[:_MAX_WORKLOADS]
    if not workloads:
        return Validation("not-a-workload")
    denied = (
        SEVERITIES[: SEVERITIES.index(policy.deny_on) + 1] if policy.deny_on in SEVERITIES else ()
    )
    rules: list[str] = []
    warnings: list[str] = []
    denials: list[str] = []
    for workload in workloads:
        subject = examine(workload._replace(namespace=review.namespace), settings, injected=True)
        may_deny = bool(denied) and _changes_pods(review, workload)
        opted_out = why_left_alone(subject) in ("opted-out", "zero-delay")
        for finding in check(subject, policy.rules):
            rules.append(finding.rule)
            # Opting out is the way to do without a hook, so it must not bring a denial.
            chosen = opted_out and finding.rule == "missing-prestop"
            # Nor must turning the agents off.
            chosen |= finding.rule == "missing-agent" and not settings.offers_agents
            chosen |= finding.unsure  # nor what may not hold at all
            lines = denials if may_deny and finding.severity in denied and not chosen else warnings
            lines.append(_line(workload, finding))
    if denials:
        return Validation("denied", rules, warnings, _denial(denials))
    return Validation("warned" if warnings else "clean", rules, warnings)


def _why_unchecked(review: Review, own_namespaces: Collection[str]) -> str:
    if review.operation not in ("CREATE", "UPDATE") or review.subresource:
        return "not-a-workload"
    if review.namespace in own_namespaces or is_platform_namespace(review.namespace):
        return "excluded-namespace"
    metadata = review.object.get("metadata")
    if dig(metadata, "deletionTimestamp"):
        return "being-deleted"
    # Nobody reads a controller's warnings, and a denial would stall it. Its owner was checked.
    if any(dig(owner, "controller") is True for owner in dig_list(metadata, "ownerReferences")):
        return "owned"
    # Such as a finalizer, an orphaning, or the revision that the Deployment controller notes.
    old = review.old_object
    if old and "spec" in old and old["spec"] == review.object.get("spec"):
        return "unchanged"
    return ""


def _changes_pods(review: Review, workload: Workload) -> bool:
    """Scaling, pausing or restarting what is already there must work, faults or not."""
    if review.old_object is None:
        return True
    if workload.kind == "Pod":  # what the rules ask for can no longer be changed
        return False
    path = workload.pod.path
    return _template(review.old_object, path) != _template(review.object, path)


def _template(document: Object, spec: Path) -> tuple[object, ...]:
    metadata = dig(document, *spec[:-1], "metadata") if len(spec) > 1 else None
    annotations = dig(metadata, "annotations")
    annotations = annotations if isinstance(annotations, dict) else {}
    return dig(document, *spec), dig(metadata, "labels"), {**annotations, _RESTARTED_AT: ""}


def _line(workload: Workload, finding: Finding) -> str:
    # kubectl prints a warning before it names the object, and only once if two are alike.
    where = f"{workload.kind} {workload.name}"
    if finding.container:
        where += f", container {finding.container}"
    return (
        f"k8s-grace {finding.severity}[{finding.rule}] {where}: {finding.message}; {finding.help}"
    )


def _denial(lines: list[str]) -> str:
    shown = [*map(one_line, lines[:_MAX_DENIALS_SHOWN])]
    if hidden := len(lines) - len(shown):
        shown.append(f"and {hidden} more")
    return "\n".join([*shown, "To accept a finding, annotate with k8s-grace/ignore: RULE"])
