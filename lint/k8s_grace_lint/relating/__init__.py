"""Relate: give the workloads of plain files what other files say of them.

Each process summarises the files that it parsed, the summaries make one context, and with that each
process makes its files into a set of objects.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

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

if TYPE_CHECKING:
    from ..releases.patched_hooks import Patched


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
    patched: Sequence["Patched"] = ()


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
    summaries: list[Summary],
    rendered: Rendered,
    has_releases: bool,
    policy: Policy,
    renders: Renders,
) -> Context:
    """`has_releases` is for those that neither the files nor the overlays hold."""
    names = [file.name for file in rendered.plain]
    by_file = {name: found for part in summaries for name, found in part.neighbours.items()}
    # In the order of the files, so that nothing depends on how they were shared out.
    neighbours = [neighbour for name in names for neighbour in by_file.get(name, ())]
    workloads = [workload for part in summaries for workload in part.workloads]
    neighbours += shared_routes(rendered.sets)
    deployers = deployers_in(summaries, rendered.sets)
    deploys = bool(deployers) or any(x.built_by for x in rendered.sets)
    # A change to other files need not wait for it.
    if policy.with_repository and (workloads or deploys or has_releases):
        from .repository import other_manifests, other_routes, patching_deployers

        named = [name for name in names if name != STDIN]
        owned = any(workload.owner for workload in workloads)
        others = summarise(other_manifests(policy, named, rendered.unbuilt, owners=owned))
        neighbours += [neighbour for found in others.neighbours.values() for neighbour in found]
        neighbours += other_routes(policy, renders)
        workloads += others.workloads
        deployers += patching_deployers(policy)
    return Context(neighbours, repeats(workloads), rendered.unsure, _patched(deployers))


def deployers_in(summaries: list[Summary], rendered: list[ObjectSet]) -> list[Deployer]:
    return [
        *(x for objects in rendered for x in objects.deployers),
        *(x for summary in summaries for x in summary.deployers),
    ]


def _patched(deployers: list[Deployer]) -> list["Patched"]:
    if not deployers:
        return []
    from ..releases.patched_hooks import patched_by  # slow to load

    return list(set(patched_by(deployers)))


def with_doubts(objects: ObjectSet, context: Context) -> ObjectSet:
    """A workload is unsure if what deploys it may patch its hooks."""
    if not context.patched:
        return objects
    return objects._replace(workloads=[_with_doubt(x, context.patched) for x in objects.workloads])


def _with_doubt(located: LocatedWorkload, patched: Sequence["Patched"]) -> LocatedWorkload:
    return located._replace(unsure=True) if any(x.covers(located) for x in patched) else located


def releases_elsewhere(
    summaries: list[Summary], inputs: Inputs, policy: Policy, renders: Renders
) -> Elsewhere:
    if not policy.with_repository:
        return Elsewhere()
    from .repository import has_config_map, other_releases

    may_be_values = any(x.other_files for x in summaries) or any(map(has_config_map, inputs.files))
    return (
        other_releases(policy, inputs, renders) if inputs.charts or may_be_values else Elsewhere()
    )


def in_whole_repository(
    results: list[Result],
    context: Context,
    named: Collection[str],
    policy: Policy,
    renders: Renders,
) -> Iterator[Result]:
    """Each workload that may be fixed once more, as a run on the whole would see it.

    A fix must also suit a load balancer, or a patch of Flux's, in a file that it was not given.
    """
    root = repository_of(".")
    if policy.with_repository or not root or root in map(os.path.abspath, policy.paths):
        return
    plain = [x for x in results if x.findings and not x.located.trace and x.file != STDIN]
    due = plain + [x for x in results if x.located.built_by and not x.located.release]
    if not due:
        return
    from .repository import other_manifests, other_routes, patching_deployers

    patched = _patched(patching_deployers(policy))
    manifests = other_manifests(policy, named, (), False)
    others = [
        *(x for manifest in manifests for x in manifest.neighbours),
        *other_routes(policy, renders),
    ]
    shared = Inventory([*context.neighbours, *others])
    for result in due if others or patched else ():
        located = _with_doubt(result.located, patched)
        settings = policy.settings_for((result.file, located.built_by), located.workload)
        near = located.inventory(result.subject.inventory, shared)
        subject = examine(located.workload, settings, near, policy.assume_webhook)
        yield result._replace(located=located, subject=subject, findings=[], reported=False)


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
