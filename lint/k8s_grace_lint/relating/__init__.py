"""Relate: give the workloads of plain files what other files say of them.

Each process summarises the files that it parsed, the summaries make one context, and with that each
process makes its files into a set of objects.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from k8s_grace_engine.checking import examine
from k8s_grace_engine.inventory import Inventory, Neighbour

from ..inputs import Inputs
from ..inputs.directories import repository_of
from ..model.objects import Deployer, Elsewhere, LocatedWorkload, Manifest, ObjectSet, Renders
from ..model.results import Result
from ..model.source import STDIN
from ..policy import Policy
from ..rendering import Rendered
from .owners import Ownership, ownership_of, repeats
from .routes import shared_routes


class Summary(NamedTuple):
    """What a workload in another file may depend on in these."""

    neighbours: dict[str, Sequence[Neighbour]]  # by file
    workloads: list[Ownership]
    deployers: list[Deployer]
    other_files: list[str]  # no manifests, and so perhaps values


class Context(NamedTuple):
    neighbours: list[Neighbour]
    repeated: Collection[Ownership]  # another workload stands for these
    unsure: Collection[str]  # the files that a patch which was not applied may change


def summarise(manifests: Iterable[Manifest]) -> Summary:
    summary = Summary({}, [], [], [])
    for manifest in manifests:
        if manifest.neighbours:
            summary.neighbours[manifest.source.name] = manifest.neighbours
        summary.workloads.extend(ownership_of(entry.workload) for entry in manifest.entries)
        summary.deployers.extend(manifest.deployers)
        if not manifest.is_kubernetes:
            summary.other_files.append(manifest.source.name)
    return summary


def context_of(
    summaries: list[Summary], rendered: Rendered, policy: Policy, renders: Renders
) -> Context:
    names = [file.name for file in rendered.plain]
    by_file = {name: found for part in summaries for name, found in part.neighbours.items()}
    # In the order of the files, so that nothing depends on how they were shared out.
    neighbours = [neighbour for name in names for neighbour in by_file.get(name, ())]
    workloads = [workload for part in summaries for workload in part.workloads]
    neighbours += shared_routes(rendered.sets)
    deploys = any(x.deployers for x in summaries) or any(x.built_by for x in rendered.sets)
    # A change to other files need not wait for it.
    if policy.with_repository and (workloads or deploys):
        from .repository import other_manifests, other_routes

        named = [name for name in names if name != STDIN]
        owned = any(workload.owner for workload in workloads)
        others = summarise(other_manifests(policy, named, rendered.unbuilt, owners=owned))
        neighbours += [neighbour for found in others.neighbours.values() for neighbour in found]
        neighbours += other_routes(policy, renders)
        workloads += others.workloads
    return Context(neighbours, repeats(workloads), rendered.unsure)


def releases_elsewhere(
    summaries: list[Summary], inputs: Inputs, policy: Policy, renders: Renders
) -> Elsewhere:
    if policy.with_repository and (inputs.charts or any(part.other_files for part in summaries)):
        from .repository import other_releases

        return other_releases(policy, inputs, renders)
    return Elsewhere()


def in_whole_repository(
    results: list[Result],
    context: Context,
    named: Collection[str],
    policy: Policy,
    renders: Renders,
) -> Iterator[Result]:
    """Each workload that may be fixed once more, as a run on the whole would see it.

    A fix must also suit a load balancer in a file that it was not given.
    """
    root = repository_of(".")
    if policy.with_repository or not root or root in map(os.path.abspath, policy.paths):
        return
    plain = [x for x in results if x.findings and not x.located.trace and x.file != STDIN]
    due = plain + [x for x in results if x.located.built_by and not x.located.release]
    if not due:
        return
    from .repository import other_manifests, other_routes

    manifests = other_manifests(policy, named, (), False)
    others = [
        *(x for manifest in manifests for x in manifest.neighbours),
        *other_routes(policy, renders),
    ]
    shared = Inventory([*context.neighbours, *others])
    for result in due if others else ():
        located = result.located
        settings = policy.settings_for((result.file, located.built_by), located.workload)
        near = located.inventory(result.subject.inventory, shared)
        subject = examine(located.workload, settings, near, policy.assume_webhook)
        yield result._replace(subject=subject, findings=[], reported=False)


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
        unchecked=[item for manifest in manifests for item in manifest.templates],
        passed_over=[kind for manifest in manifests for kind in manifest.passed_over],
        files=len(manifests),
        skipped=sum(not manifest.is_kubernetes for manifest in manifests),
    )
