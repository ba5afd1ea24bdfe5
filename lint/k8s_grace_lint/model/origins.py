"""The written object behind a workload."""

from collections import defaultdict
from collections.abc import Iterable

from .objects import LocatedWorkload
from .results import Result


def by_origin(results: Iterable[Result]) -> Iterable[list[Result]]:
    """Overlays and values files render one object several times."""
    groups: dict[object, list[Result]] = defaultdict(list)
    for result in results:
        groups[_origin_key(result.located)].append(result)
    return groups.values()


def _origin_key(located: LocatedWorkload) -> object:
    """The same for all the overlays' and releases' builds of one object, and for nothing else."""
    site = located.origin
    if site.entry:
        return site.source.name, site.entry.start, site.entry.workload.pod.path
    return site.source.name, located.place or located.workload[:3], located.workload.pod.path
