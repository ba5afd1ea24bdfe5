"""Choosing the runs of helm: one for each release, and one for each chart that has none."""

import os
from collections.abc import Iterable, Iterator, Sequence

from k8s_grace_engine.inventory import Neighbour

from ..inputs import Inputs
from ..model.objects import Deployer, Elsewhere, ObjectSet, Unchecked
from ..policy import Policy, Render
from ..releases import Release, releases_in
from .helm import run_helm

# A chart may make releases of other charts, as Argo CD's app of apps does.
_MOST_ROUNDS = 5


def render_as_deployed(
    inputs: Inputs,
    deployers: Sequence[Deployer],
    neighbours: Sequence[Neighbour],
    elsewhere: Elsewhere,
    policy: Policy,
) -> list[ObjectSet]:
    found = list(releases_in(deployers, inputs.helmfiles, neighbours))
    given = {path for x in inputs.charts for path in _key(x)}
    given.update(map(os.path.realpath, inputs.files if any(elsewhere) else ()))
    found += [
        x
        for x in releases_in(*elsewhere, neighbours)
        if isinstance(x, Release) and any(key[-1] in given for key in _stands_for(x))
    ]
    claimed = {key for x in found if isinstance(x, Release) for key in _stands_for(x)}
    # These wait, in case their releases cannot be rendered.
    waiting = [x for x in inputs.charts if _key(x) in claimed and x not in policy.renders]
    due: list[Render | Release] = [x for x in inputs.charts if x not in waiting]
    done: list[tuple[Render | Release, ObjectSet]] = []
    unchecked, seen = list[Unchecked](), set[str]()
    for _ in range(_MOST_ROUNDS):
        unchecked += [x for x in found if isinstance(x, Unchecked)]
        due += _once_each([x for x in found if isinstance(x, Release)], seen)
        made = run_helm(due, policy) if due else []
        done += zip(due, made, strict=True)
        due, found = [], list(releases_in([x for one in made for x in one.deployers], (), ()))
    unchecked += [
        x.written._replace(reason="releases nest too deep") if isinstance(x, Release) else x
        for x in found
    ]

    deployed = {
        key
        for item, objects in done
        if isinstance(item, Release) and (objects.workloads or not objects.unchecked)
        for key in _stands_for(item)
    }
    sets = [
        objects
        for item, objects in done
        if isinstance(item, Release) or item in policy.renders or _key(item) not in deployed
    ]
    sets += run_helm([x for x in waiting if _key(x) not in deployed], policy)
    return [*sets, ObjectSet(unchecked=unchecked)]


def _once_each(releases: Iterable[Release], seen: set[str]) -> Iterator[Release]:
    """A chart may deploy itself."""
    for release in releases:
        if (key := repr(release)) not in seen:
            seen.add(key)
            yield release


def _key(render: Render) -> tuple[str, ...]:
    return tuple(map(os.path.realpath, (render.chart, *render.values)))


def _stands_for(release: Release) -> list[tuple[str, ...]]:
    """The runs that it replaces: its chart's alone, and with any one of its values files."""
    files = [(path,) for path in release.values if isinstance(path, str)]
    return [_key(Render(release.chart, values)) for values in ((), *files)]
