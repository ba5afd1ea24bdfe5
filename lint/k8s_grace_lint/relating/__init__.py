"""Relate: give the workloads of plain files what other files say of them.

Each process summarises the files that it parsed, the summaries make one context, and with that each
process makes its files into a set of objects.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from k8s_grace_engine.inventory import Neighbour
from k8s_grace_engine.rules.unrendered_template import not_rendered

from ..model.objects import FileFinding, LocatedWorkload, Manifest, ObjectSet
from ..model.source import STDIN
from ..policy import Policy
from ..rendering import Rendered
from .owners import Ownership, ownership_of, repeats

_TEMPLATE = not_rendered(
    "it is a template, and not yet YAML", "render it, and pipe the result to k8s-grace-lint -"
)


class Summary(NamedTuple):
    """What a workload in another file may depend on in these."""

    neighbours: dict[str, list[Neighbour]]  # by file
    workloads: list[Ownership]


class Context(NamedTuple):
    neighbours: list[Neighbour]
    repeated: Collection[Ownership]  # another workload stands for these
    unsure: Collection[str]  # the files that a patch which was not applied may change


def summarise(manifests: Iterable[Manifest]) -> Summary:
    summary = Summary({}, [])
    for manifest in manifests:
        if manifest.neighbours:
            summary.neighbours[manifest.source.name] = manifest.neighbours
        summary.workloads.extend(ownership_of(entry.workload) for entry in manifest.entries)
    return summary


def context_of(summaries: list[Summary], rendered: Rendered, policy: Policy) -> Context:
    names = [file.name for file in rendered.plain]
    by_file = {name: found for part in summaries for name, found in part.neighbours.items()}
    # In the order of the files, so that nothing depends on how they were shared out.
    neighbours = [neighbour for name in names for neighbour in by_file.get(name, ())]
    workloads = [workload for part in summaries for workload in part.workloads]
    if policy.with_repository and workloads:  # a change to other files need not wait for it
        from .repository import other_manifests

        named = [name for name in names if name != STDIN]
        owned = any(workload.owner for workload in workloads)
        others = summarise(other_manifests(policy, named, rendered.unbuilt, owners=owned))
        neighbours += [neighbour for found in others.neighbours.values() for neighbour in found]
        workloads += others.workloads
    return Context(neighbours, repeats(workloads), rendered.unsure)


def relate(manifests: list[Manifest], context: Context) -> ObjectSet:
    return ObjectSet(
        workloads=[
            LocatedWorkload(manifest.source, entry, unsure=manifest.source.name in context.unsure)
            for manifest in manifests
            for entry in manifest.entries
            if not (context.repeated and ownership_of(entry.workload) in context.repeated)
        ],
        neighbours=context.neighbours,
        problems=[problem for manifest in manifests for problem in manifest.problems],
        unrendered=[
            FileFinding(manifest.source, manifest.template_at, _TEMPLATE)
            for manifest in manifests
            if manifest.template_at is not None and manifest.is_kubernetes
        ],
        files=len(manifests),
        skipped=sum(not manifest.is_kubernetes for manifest in manifests),
    )
