"""The running Pods, assessed and grouped by their top owner."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain
from math import inf
from typing import NamedTuple

from k8s_grace_engine.base.settings import NONE, for_namespace
from k8s_grace_engine.inventory import Inventory, matches
from k8s_grace_engine.model.annotations import INJECT
from k8s_grace_engine.model.platforms import is_platform_namespace
from k8s_grace_engine.model.workload import Workload
from k8s_grace_engine.reading.statuses import Inspection
from k8s_grace_engine.rules.annotation_mistakes import namespace_mistakes

from .advice import controller_in, risks, why_it_lacks
from .installation import Installation
from .owners import Owner, WorkloadName
from .pods import LivePod
from .standing import NO_BUDGET, Reason, Standing, Terms, standing_of
from .troubles import Trouble
from .view import View, name_of


class Entry(NamedTuple):
    """A reason, and the Pods that it holds for if that is worth telling."""

    reason: str
    message: str
    pods: list[str]


class Agent(NamedTuple):
    runtime: str  # that was found; "auto" while that is unknown
    stood_aside: bool


class Row(NamedTuple):
    name: WorkloadName
    pods: int
    protected: int
    opted_out: int  # and not protected
    accepted: int  # all their causes are
    wait: float | None
    grace: int
    agents: list[Agent]
    entries: list[Entry]

    @property
    def unprotected(self) -> int:
        return self.pods - self.protected - self.opted_out - self.accepted


class Summary(NamedTuple):
    rows: list[Row]
    without_traffic: dict[WorkloadName, int]  # how many Pods each has


class _Assessed(NamedTuple):
    pod: LivePod
    owners: list[Owner]
    standing: Standing
    installation: Installation
    troubles: list[Trouble]

    @property
    def counts_as(self) -> str:
        if not all(trouble.counts for trouble in self.troubles):
            return "pending"
        if self.standing.opted_out:
            return "opted-out"
        return "unprotected" if self.troubles else self.standing.protection.state


def summarize(view: View) -> Summary:
    neighbours = (x for table in view.neighbours.values() for x in table.rows.values())
    inventory = Inventory(chain.from_iterable(neighbours))
    groups, now = defaultdict(list), time.time()
    for pod in view.pods.rows.values():
        if pod.is_shown(now):
            owners = view.owners_of(pod)
            groups[name_of(pod, owners)].append((pod, owners))

    summary, terms_in = Summary([], {}), cache(partial(_terms, view))
    for name in sorted(groups):
        installation, terms = terms_in(name.namespace)
        assessed, last, standing = [], None, None
        for pod, owners in sorted(groups[name], key=lambda pair: pair[0].name):
            controller = controller_in(owners)
            if not controller and owners and not view.scope.labels:
                controller = _counted(pod, owners, len(groups[name]))
            # Replicas are alike, and those of one ReplicaSet are neighbours in this order.
            facts = pod.workload._replace(name=""), pod.inspections, controller
            if standing is None or facts != last:
                last, own_terms = facts, _for_pod(terms, installation, pod)
                standing = standing_of(pod.workload, *facts[1:], own_terms, inventory)
            if standing.protection.state != "no-traffic":
                assessed.append(
                    _Assessed(pod, owners, standing, installation, pod.troubles_at(now))
                )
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
    chosen = bool(installation.origin and not installation.problem)
    chosen = chosen or "delay" in view.overrides
    mistakes = tuple(
        Reason("invalid-field", f"Namespace {name}: {mistake}: {advice}")
        for mistake, advice in namespace_mistakes(annotations, refused)
    )
    return installation, Terms(settings, chosen, exclusion, mistakes)


def _for_pod(terms: Terms, installation: Installation, pod: LivePod) -> Terms:
    registration = installation.registration
    if registration and not matches(registration.object_selector, pod.workload.pod.labels):
        exclusion = Reason("opted-out", "the webhook's selector leaves it out")
        return terms._replace(exclusion=terms.exclusion or exclusion)
    return terms


def _row(view: View, name: WorkloadName, assessed: list[_Assessed], terms: Terms) -> Row:
    counts = Counter(x.counts_as for x in assessed)
    protected = [x for x in assessed if x.counts_as == "protected"]
    shown = [x.standing.protection for x in protected or assessed]
    waits = [wait for x in shown if (wait := x.wait) is not None]
    entries = [*_entries(view, assessed), *(Entry(*x, []) for x in terms.mistakes)]
    if not is_platform_namespace(name.namespace):  # whose risks the operator cannot mend
        entries += _risks(view, assessed, {entry.reason for entry in entries})
    return Row(
        name,
        len(assessed) - counts["pending"],
        counts["protected"],
        counts["opted-out"],
        counts["accepted"],
        min(waits, default=None),
        min(x.subject.pod.grace or 0 for x in shown),
        sorted({agent for x in assessed for agent in _agents(x.pod)}),
        entries,
    )


def _agents(pod: LivePod) -> Iterator[Agent]:
    for item in pod.workload.pod.containers:
        if item.hook and item.hook.agent:
            found = pod.inspections.get(item.name) or Inspection(item.hook.agent.runtime)
            if found.runtime != NONE:
                yield Agent(found.runtime, found.stood_aside)


def _entries(view: View, assessed: list[_Assessed]) -> Iterator[Entry]:
    troubled, lacking, lasting = defaultdict(list), defaultdict(list), defaultdict(list)
    for pod, owners, standing, installation, troubles in assessed:
        for trouble in troubles:
            troubled[trouble.name, trouble.message].append(pod.name)
        if pod.phase != "Running":  # how it would stop is beside the point
            continue
        if standing.lacks:
            lacking[why_it_lacks(pod, standing, owners, installation, view)].append(pod.name)
        for reason in standing.reasons:
            lasting[reason].append(pod.name)
    for (name, message), pods in troubled.items():
        yield Entry(name, message, pods)
    for (name, message), pods in lacking.items():
        who = "1 Pod has" if len(pods) == 1 else f"{len(pods):,} Pods have"
        yield Entry(name, f"{who} {message}", pods)
    for (name, message), pods in lasting.items():
        yield Entry(name, message, pods if len(pods) < len(assessed) else [])


def _risks(view: View, assessed: list[_Assessed], told: set[str]) -> list[Entry]:
    """Of the newest Pod, which is most like the next."""
    newest = max(assessed, key=lambda x: x.pod.created)
    protection = newest.standing.protection
    if not view.neighbours["PodDisruptionBudget"].listed:
        told = told | {NO_BUDGET}
    # A selector may hide the Pods that are on other nodes.
    whole = not view.scope.labels or len(assessed) >= (protection.subject.workload.replicas or inf)
    nodes = {x.pod.node for x in assessed} if whole else {""}
    return [Entry(*reason, []) for reason in dict.fromkeys(risks(protection, nodes, told))]


def _counted(pod: LivePod, owners: list[Owner], replicas: int) -> Workload | None:
    """In place of a controller whose spec is not read: it has as many replicas as are running."""
    workload = pod.workload
    if workload.family == "daemon":
        return None
    _, kind, name = owners[-1].reference
    return workload._replace(
        kind=kind, name=name, replicas=replicas, replicas_path=("spec", "replicas")
    )
