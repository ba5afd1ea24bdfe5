"""The written object behind a workload, and whether an edit there would do what it should."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from k8s_grace_engine.layouts import lacks_image
from k8s_grace_engine.workload import Workload

from .objects import LocatedWorkload
from .results import Result


def by_origin(results: Iterable[Result]) -> Iterable[list[Result]]:
    """Overlays and values files render one object several times."""
    groups: dict[object, list[Result]] = defaultdict(list)
    for result in results:
        groups[_origin_key(result.located)].append(result)
    return groups.values()


def _origin_key(located: LocatedWorkload) -> object:
    """The same for all the overlays' builds of one object, and for nothing else."""
    site = located.origin
    if site.entry:
        return site.source.name, site.entry.start, site.entry.workload.pod.path
    return site.source.name, located.workload[:3], located.workload.pod.path


def obstacle_to_fixing(builds: Sequence[LocatedWorkload]) -> str:
    """Why the object that these share cannot be edited; empty if it can."""
    entry = builds[0].origin.entry
    if entry is None:
        return "it is rendered from a template"
    if any(build.unsure for build in builds):
        return "an overlay that could not be built may change its hooks or its grace period"
    if builds[0].trace and lacks_image(entry.workload.pod):
        return "it is put together from patches"
    if not all(_stops_alike(entry.workload, build.workload) for build in builds):
        return "an overlay changes its hooks or its grace period"
    return ""


def _stops_alike(written: Workload, built: Workload) -> bool:
    hooks = {container.name: container.hook for container in built.pod.containers}
    return written.pod.grace == built.pod.grace and all(
        hooks.get(container.name, container.hook) == container.hook
        for container in written.pod.containers
    )
