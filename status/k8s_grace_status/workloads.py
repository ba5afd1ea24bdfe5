"""The running Pods, assessed and grouped by their top owner."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

from k8s_grace_engine.base.settings import for_namespace
from k8s_grace_engine.inventory import Inventory, matches
from k8s_grace_engine.model.annotations import INJECT
from k8s_grace_engine.model.platforms import is_platform_namespace
from k8s_grace_engine.model.workload import Workload
from k8s_grace_engine.rules.annotation_mistakes import namespace_mistakes

from .advice import controller_in, risks, why_it_lacks
from .installation import Installation
from .owners import Owner, WorkloadName
from .pods import LivePod
from .protection import DELAY, Protection, Reason, Terms, protection_of
from .view import View, name_of


class Entry(NamedTuple):
    """A reason, and the Pods that it holds for if that is worth telling."""

    reason: str
    message: str
    pods: list[str]


class Row(NamedTuple):
    name: WorkloadName
    pods: int
    protected: int
    opted_out: int  # and not protected
    wait: float | None
    grace: int
    agent: str
    entries: list[Entry]

    @property
    def unprotected(self) -> int:
        return self.pods - self.protected - self.opted_out


class Summary(NamedTuple):
    rows: list[Row]
    without_traffic: dict[WorkloadName, int]  # how many Pods each has


class _Assessed(NamedTuple):
    pod: LivePod
    owners: list[Owner]
    protection: Protection
    installation: Installation


def summarize(view: View) -> Summary:
    neighbours = (x for table in view.neighbours.values() for x in table.rows.values())
    inventory = Inventory(chain.from_iterable(neighbours))
    groups = defaultdict(list)
    for pod in view.pods.rows.values():
        if pod.is_running:
            owners = view.owners_of(pod)
            groups[name_of(pod, owners)].append((pod, owners))

    summary, terms_in = Summary([], {}), cache(partial(_terms, view))
    for name in sorted(groups):
        installation, terms = terms_in(name.namespace)
        assessed, last, protection = [], None, None
        for pod, owners in sorted(groups[name], key=lambda pair: pair[0].name):
            # Replicas are alike, and those of one ReplicaSet are neighbours in this order.
            if last is None or pod.workload._replace(name=last.name) != last:
                last = pod.workload
                protection = protection_of(last, _for_pod(terms, installation, pod), inventory)
            if protection:
                assessed.append(_Assessed(pod, owners, protection, installation))
        if assessed:
            summary.rows.append(_row(view, name, assessed, terms))
        else:
            summary.without_traffic[name] = len(groups[name])
    return summary


def _terms(view: View, name: str) -> tuple[Installation, Terms]:
    namespace = view.namespaces.rows.get(("", name))
    labels, annotations = namespace or (None, {})
    covering = [
        x
        for x in view.installations
        if not x.registration or x.registration.covers_namespace(name, labels)
    ]
    installation = (covering or view.installations)[0]
    exclusion = None
    if labels and labels.get(INJECT, "").lower() == "false":
        exclusion = Reason("opted-out", f"its namespace is opted out with {INJECT}=false")
    elif not covering:
        exclusion = Reason("excluded-namespace", "the webhook's selector leaves its namespace out")
    settings, refused = for_namespace(view.settings(installation), annotations)
    has_delay = DELAY in annotations and DELAY not in refused
    chosen = bool(installation.origin and not installation.problem)
    chosen = chosen or "delay" in view.overrides or has_delay
    mistakes = tuple(
        Reason("invalid-field", f"Namespace {name}: {mistake}: {advice}")
        for mistake, advice in namespace_mistakes(annotations, refused)
    )
    return installation, Terms(settings, chosen, exclusion, has_delay, mistakes)


def _for_pod(terms: Terms, installation: Installation, pod: LivePod) -> Terms:
    registration = installation.registration
    if registration and not matches(registration.object_selector, pod.workload.pod.labels):
        exclusion = Reason("opted-out", "the webhook's selector leaves it out")
        return terms._replace(exclusion=terms.exclusion or exclusion)
    return terms


def _row(view: View, name: WorkloadName, assessed: list[_Assessed], terms: Terms) -> Row:
    protections = [x.protection for x in assessed]
    protected = [x for x in protections if x.protected]
    shown = protected or protections
    waits = [x.wait for x in shown if x.wait is not None]
    entries = [*_entries(view, assessed), *(Entry(*x, []) for x in terms.mistakes)]
    if not is_platform_namespace(name.namespace):  # whose risks the operator cannot mend
        entries += _risks(view, assessed, {entry.reason for entry in entries})
    return Row(
        name,
        len(assessed),
        len(protected),
        sum(x.opted_out for x in protections),
        min(waits, default=None),
        min(x.subject.pod.grace or 0 for x in shown),
        ",".join(sorted({runtime for x in protections for runtime in x.agents})),
        entries,
    )


def _entries(view: View, assessed: list[_Assessed]) -> Iterator[Entry]:
    lacking, lasting = defaultdict(list), defaultdict(list)
    for pod, owners, protection, installation in assessed:
        if protection.lacks:
            lacking[why_it_lacks(pod, protection, owners, installation, view)].append(pod.name)
        for reason in protection.reasons:
            lasting[reason].append(pod.name)
    for (name, message), pods in lacking.items():
        who = "1 Pod has" if len(pods) == 1 else f"{len(pods):,} Pods have"
        yield Entry(name, f"{who} {message}", pods)
    for (name, message), pods in lasting.items():
        yield Entry(name, message, pods if len(pods) < len(assessed) else [])


def _risks(view: View, assessed: list[_Assessed], told: set[str]) -> list[Entry]:
    """Of the newest Pod, which is most like the next."""
    newest = max(assessed, key=lambda x: x.pod.created)
    controller = controller_in(newest.owners)
    if not controller and newest.owners and not view.scope.labels:
        controller = _counted(newest, len(assessed))
    if not view.neighbours["PodDisruptionBudget"].listed:
        told = told | {"missing-disruption-budget"}
    # A selector may hide the Pods that are on other nodes.
    whole = not view.scope.labels or (controller and len(assessed) >= (controller.replicas or 0))
    nodes = {x.pod.node for x in assessed} if whole else {""}
    told = told | newest.protection.faults
    found = risks(newest.protection.subject, controller, nodes, told)
    return [Entry(*reason, []) for reason in dict.fromkeys(found)]


def _counted(newest: _Assessed, replicas: int) -> Workload | None:
    """In place of a controller whose spec is not read: it has as many replicas as are running."""
    workload = newest.pod.workload
    if workload.family == "daemon":
        return None
    _, kind, name = newest.owners[-1].reference
    return workload._replace(
        kind=kind, name=name, replicas=replicas, replicas_path=("spec", "replicas")
    )
