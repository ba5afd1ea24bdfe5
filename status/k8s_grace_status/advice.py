"""The reasons that take more than one Pod's spec: when it was made, by whom, and where it runs."""

from collections.abc import Iterator, Sequence

from k8s_grace_engine.model.workload import Workload
from k8s_grace_engine.protection import Protection

from .installation import Installation
from .owners import Owner
from .pods import LivePod
from .standing import NO_BUDGET, Reason, Standing, reason_for
from .view import View

_RESTARTED_BY_KUBECTL = ("Deployment", "StatefulSet", "DaemonSet")


def controller_in(owners: Sequence[Owner]) -> Workload | None:
    """The lowest owner with a Pod template. Above it there may be an operator's resource."""
    return next((owner.workload for owner in owners if owner.workload), None)


def why_it_lacks(
    pod: LivePod,
    standing: Standing,
    owners: Sequence[Owner],
    installation: Installation,
    view: View,
) -> Reason:
    """For a Pod that a new one would improve on. The message goes on from "3 Pods have"."""
    registration, restart = installation.registration, _restart(pod, owners)
    if not registration and not installation.hidden:
        name, cause, restart = "no-webhook", "", f"install the webhook, then {restart}"
    elif installation.audit:
        name, cause = "webhook-auditing", ""
        restart = f"take the webhook out of audit mode, then {restart}"
    elif standing.was_injected:
        name, cause = "old-settings", "injected under other settings"
    elif not registration:
        name, cause = "not-injected", "older than the webhook, or missed by it"
        cause += ", unless its namespace is left out" * (not view.namespaces.listed)
    elif pod.created <= registration.created:
        name, cause = "older-than-webhook", "older than the webhook"
    else:
        name, cause = "missed-by-webhook", "missed while the webhook was away"
    if (
        installation.origin
        and (delay := view.settings(installation).delay) > installation.settings.delay
    ):
        restart = f"set the webhook's delay to {delay}, then {restart}"
    if installation.ready == 0:
        restart = f"get the webhook ready, then {restart}"
    if standing.lacks == "no agent":
        name = "missing-agent"
    return Reason(name, f"{standing.lacks}: {restart}" + f" ({cause})" * bool(cause))


def _restart(pod: LivePod, owners: Sequence[Owner]) -> str:
    for owner in owners:
        _, kind, name = owner.reference
        group, _ = owner.reference.group_kind
        on_delete = owner.workload and not owner.workload.rollout
        if group == "apps" and kind in _RESTARTED_BY_KUBECTL and not on_delete:
            command = f"kubectl rollout restart {kind.lower()}/{name} -n {pod.namespace}"
            return f"{owner.first}, then {command}" if owner.first else command
        if (group, kind) == ("argoproj.io", "Rollout"):
            return f"kubectl argo rollouts restart {name} -n {pod.namespace}"
    return "delete one Pod at a time" if owners else "create the Pod anew"


def risks(protection: Protection, nodes: set[str], untold: set[str]) -> Iterator[Reason]:
    """What may cost requests though its Pods are protected, but for the rules in `untold`."""
    told = {finding.rule for finding in protection.risks}
    for finding in protection.risks:
        if (
            finding.rule in untold
            or finding.told_by in told
            or finding.rule == "unrendered-template"
        ):
            continue
        if finding.rule == NO_BUDGET:
            if len(nodes) > 1 or "" in nodes:
                continue
            message = f"all its Pods are on node {min(nodes)}, and {finding.message}"
            finding = finding._replace(message=message)
        yield reason_for(protection.subject.pod, finding)
