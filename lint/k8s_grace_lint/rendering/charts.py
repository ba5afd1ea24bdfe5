"""Choosing the runs of helm: one for each release, and one for each chart that has none."""

import gzip
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from k8s_grace_engine.inventory import Neighbour

from ..files import read_bytes
from ..inputs import Inputs
from ..model.objects import Deployer, Elsewhere, ObjectSet, Renders, Unchecked
from ..policy import Policy, Render
from ..releases import Deployed, Directory, Release, releases_in
from .dependencies import all_dependencies
from .helm import run_helm

# A chart may make releases of other charts, as Argo CD's app of apps does.
_MOST_ROUNDS = 5
_MAKES_RELEASES = rb"""\bkind["']?: *["']?(Application|ApplicationSet|HelmRelease)\b"""


class _Run(NamedTuple):
    item: Render | Release
    reported: bool  # False: it is run only to learn which releases it makes
    depth: int = 0
    doubtful: bool = False  # it was made by a chart that had perhaps not its real values


def render_as_deployed(
    inputs: Inputs,
    deployers: Sequence[Deployer],
    neighbours: Sequence[Neighbour],
    elsewhere: Elsewhere,
    policy: Policy,
    renders: Renders,
) -> list[ObjectSet]:
    plan = _Plan(inputs, any(elsewhere))
    plan.add(releases_in(deployers, inputs.helmfiles, neighbours), reported=True)
    plan.add(inputs.charts, reported=True)
    plan.add(releases_in(elsewhere.deployers, elsewhere.helmfiles, neighbours), reported=False)
    plan.add([Render(*chart) for chart in elsewhere.charts], reported=False)

    done: list[tuple[_Run, ObjectSet]] = []
    deployed: set[tuple[str, ...]] = set()

    def is_replaced(run: _Run) -> bool:
        item = run.item
        return isinstance(item, Render) and item not in policy.renders and _key(item) in deployed

    while plan.pending:
        due = [run for run in plan.next_round() if not is_replaced(run)]
        for run, objects in zip(due, run_helm([x.item for x in due], policy, renders), strict=True):
            if run.doubtful:
                objects = objects._replace(unchecked=list(map(_no_error, objects.unchecked)))
            done.append((run, objects))
            made = releases_in(objects.deployers, (), ())
            doubtful = run.doubtful or _has_unused_values(run.item, policy)
            plan.add(made, run.reported, run.depth + 1, doubtful)
            if isinstance(run.item, Release) and (objects.workloads or not objects.unchecked):
                deployed.update(_stands_for(run.item))

    kept = [(run.item, objects) for run, objects in done if run.reported and not is_replaced(run)]
    # A dependency counts as its parent renders it, like a subchart.
    for item, objects in kept:
        templates = tuple(os.path.realpath(x.source_of().name) for x in objects.workloads)
        for part in plan.parts(item.chart)[1:]:
            inside = tuple(directory + os.sep for directory in plan.parts(part))
            in_a_ring = plan.parts(item.chart)[0] in plan.parts(part)
            if not in_a_ring and any(path.startswith(inside) for path in templates):
                deployed.add((part,))
    sets = [objects for item, objects in kept if not is_replaced(_Run(item, True))]
    return [*sets, ObjectSet(unchecked=plan.unchecked)]


class _Plan:
    """The runs that are still to be made. Each is made once, since a chart may deploy itself."""

    def __init__(self, inputs: Inputs, looks_elsewhere: bool) -> None:
        self.pending: list[_Run] = []
        self.unchecked: list[Unchecked] = []
        self.parts = cache(_parts)
        self._makes_releases = cache(_makes_releases)
        self._fixtures = tuple(directory + os.sep for directory in inputs.fixtures)
        self._given = {path for render in inputs.charts for path in _key(render)}
        self._given.update(map(os.path.realpath, inputs.files if looks_elsewhere else ()))
        self._seen: dict[str, bool] = {}

    def add(
        self,
        items: Iterable[Render | Deployed],
        reported: bool,
        depth: int = 0,
        doubtful: bool = False,
    ) -> None:
        for item in items:
            if isinstance(item, Render | Release):
                self._add_run(_Run(item, reported or self._uses_given(item), depth, doubtful))
            elif reported and isinstance(item, Unchecked):
                self.unchecked.append(_no_error(item) if doubtful else item)
            elif reported and isinstance(item, Directory) and self._is_fixture(item.path):
                reason = f"its path {item.path} was left alone as test fixtures"
                advice = f"name {item.path} as a path of its own"
                self.unchecked.append(item.written._replace(reason=reason, help=advice))

    def next_round(self) -> list[_Run]:
        """A chart's own values come last, since one of its releases may take their place."""
        ranks = [
            0 if isinstance(x.item, Release) else 1 if self._is_parent(x.item) else 2
            for x in self.pending
        ]
        first, runs = min(ranks), list(zip(self.pending, ranks, strict=True))
        self.pending = [run for run, rank in runs if rank > first]
        return [run for run, rank in runs if rank == first]

    def _add_run(self, run: _Run) -> None:
        item, key = run.item, repr(run.item)
        if self._seen.get(key) in (True, run.reported):
            return
        self._seen[key] = run.reported
        if isinstance(item, Release) and run.depth > _MOST_ROUNDS:
            self.unchecked += [
                item.written._replace(reason="releases nest too deep")
            ] * run.reported
        elif run.reported or self._is_parent(item):
            self.pending.append(run)

    def _is_fixture(self, path: str) -> bool:
        return (os.path.realpath(path) + os.sep).startswith(self._fixtures)

    def _is_parent(self, item: Render | Release) -> bool:
        return any(map(self._makes_releases, self.parts(item.chart)))

    def _uses_given(self, item: Render | Release) -> bool:
        files = [os.path.realpath(path) for path in item.values if isinstance(path, str)]
        files += item.config_map_files if isinstance(item, Release) else ()
        return not self._given.isdisjoint([*self.parts(item.chart), *files])


def _has_unused_values(item: Render | Release, policy: Policy) -> bool:
    """Such as values-prod.yaml, which shows that its own values are not all that it is given."""
    if item.values or isinstance(item, Release) or policy.helm_values or policy.helm_assignments:
        return False
    return any(
        re.fullmatch(r"values[-_.].+\.ya?ml|values", name) for name in os.listdir(item.chart)
    )


def _no_error(item: Unchecked) -> Unchecked:
    return item._replace(severity="")


def _parts(chart: str) -> list[str]:
    """The real directories of a chart, and then of its dependencies."""
    directories = [chart, *(item.directory for item in all_dependencies(chart))]
    return list(map(os.path.realpath, filter(None, directories)))


def _makes_releases(chart: str) -> bool:
    return any(re.search(_MAKES_RELEASES, content) for content in _contents(chart))


def _contents(chart: str) -> Iterator[bytes]:
    for directory, _, names in os.walk(chart):
        for name in names:
            if name.endswith((".yaml", ".yml", ".tpl", ".tgz")):
                path = os.path.join(directory, name)
                with suppress(OSError, EOFError, zlib.error):  # for helm to report
                    if os.path.isfile(path):
                        with gzip.open(path) if name.endswith(".tgz") else open(path, "rb") as file:
                            yield read_bytes(file)


def _key(render: Render) -> tuple[str, ...]:
    return tuple(map(os.path.realpath, (render.chart, *render.values)))


def _stands_for(release: Release) -> list[tuple[str, ...]]:
    """The runs that it replaces: its chart's alone, and with any one of its values files."""
    files = [(path,) for path in release.values if isinstance(path, str)]
    return [_key(Render(release.chart, values)) for values in ((), *files)]
