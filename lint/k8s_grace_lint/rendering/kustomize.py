"""What kustomize has built, with each field traced to its base or patch."""

import os
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial

from k8s_grace_engine.base.fields import Path, dig_text
from k8s_grace_engine.model.workload import Workload

from ..model.objects import LocatedWorkload, Manifest, ObjectSet, Scope, Site
from ..model.source import Source
from ..parsing.manifests import documents_in, first_value
from ..parsing.values import Document
from .kustomizations import Kustomization, Kustomizations, Route
from .outputs import traced_deployers, traced_neighbours
from .patches import Patch, patches_of, same_field

_ORIGIN = "config.kubernetes.io/origin"


def built_objects(
    rendered: Manifest,
    outer: str,
    root: str,
    known: Kustomizations,
    read: Callable[[str], Manifest],
) -> ObjectSet:
    """Origins count from `outer`. `read` gives the manifest at a real path."""
    tree = known.tree(root)
    own = read(tree[0].file).source
    objects = {d.start: d.value for d in documents_in(rendered.source.text) if type(d) is Document}
    routes = known.routes(root)

    @cache
    def patches(kustomization: Kustomization) -> list[Patch]:
        return list(patches_of(kustomization, read))

    @cache
    def written_in(file: str) -> dict[object, list[LocatedWorkload]]:
        """By kind, and by kind and name."""
        manifest, found = read(file), defaultdict[object, list[LocatedWorkload]](list)
        for entry in manifest.entries:
            for key in entry.workload.kind, (entry.workload.kind, entry.workload.name):
                found[key].append(LocatedWorkload(manifest.source, entry))
        return found

    workloads = []
    for entry in rendered.entries:
        built, value = entry.workload, objects[entry.start]
        origin = _origin(value, outer)
        base, route = None, tuple(reversed(tree))
        if origin in routes:
            base, route = _counterpart(built, written_in(origin), routes[origin])
        names = _names_along(route, built.name)
        layers = [
            patch
            for depth, step in enumerate(route, 1)
            for patch in patches(step)
            if patch.is_for(value, names[:depth])
        ]
        trace = partial(_trace, own, base, layers, built)
        is_own = os.path.dirname(origin) == root
        scope = Scope("" if is_own else os.path.dirname(own.name) or ".")
        workloads.append(LocatedWorkload(rendered.source, entry, trace, own.name, scope=scope))
    problems = [problem._replace(line=1) for problem in rendered.problems]
    by_line = {rendered.source.line_of(start): value for start, value in objects.items()}

    def written_at(kind: str, name: str, line: int) -> tuple[Source, int]:
        if (origin := _origin(by_line[line], outer)) not in routes:
            return own, 1
        return read(origin).source, _written_at(read(origin), kind, name)

    return ObjectSet(
        workloads,
        list(traced_neighbours(rendered, written_at)),
        problems,
        passed_over=rendered.passed_over,
        deployers=list(traced_deployers(rendered, written_at, own.name)),
        built_by=own.name,
    )


def _written_at(manifest: Manifest, kind: str, name: str) -> int:
    """The line of the object that became `name`, which may have gained a prefix and a suffix."""
    objects = [(x.reference.kind, x.reference.name, x.origin.line) for x in manifest.neighbours]
    objects += [
        (x.value["kind"], dig_text(x.value, "metadata", "name"), x.line) for x in manifest.deployers
    ]
    fitting = [
        (len(own), line) for own_kind, own, line in objects if own_kind == kind and own in name
    ]
    return max(fitting, default=(0, 1))[1]


def _origin(built: object, outer: str) -> str:
    """The local file that an object came from, if any."""
    origin = first_value(dig_text(built, "metadata", "annotations", _ORIGIN))
    if dig_text(origin, "repo") or not dig_text(origin, "path"):
        return ""
    return os.path.realpath(os.path.join(outer, dig_text(origin, "path")))


def _names_along(route: Route, name: str) -> list[str]:
    """The name that an object had as each step took it up, from the name that it ended with."""
    names = []
    for step in reversed(route):
        name = name.removeprefix(step.prefix).removesuffix(step.suffix)
        names.append(name)
    return names[::-1]


def _counterpart(
    built: Workload, written: dict[object, list[LocatedWorkload]], routes: list[Route]
) -> tuple[LocatedWorkload | None, Route]:
    """The object that became `built`, and by which route. None rather than a guess."""
    found = []
    for route in routes:
        prefix = "".join(step.prefix for step in reversed(route))
        suffix = "".join(step.suffix for step in route)
        name = _names_along(route, built.name)[0]
        namespace = next((step.namespace for step in reversed(route) if step.namespace), "")
        for base in written.get((built.kind, name), ()):
            fits = (namespace or base.workload.namespace) == built.namespace
            if prefix + name + suffix == built.name and fits and _same_place(base, built):
                found.append((base, route))
    if found:
        return found[0]
    # A transformer or a patch has renamed it.
    alike = [base for base in written.get(built.kind, ()) if _same_place(base, built)]
    named = [base for base in alike if base.workload.name == _names_along(routes[0], built.name)[0]]
    return next((some[0] for some in (named, alike) if len(some) == 1), None), routes[0]


def _same_place(base: LocatedWorkload, built: Workload) -> bool:
    """A custom resource may hold several Pod specs."""
    return base.workload.pod.path == built.pod.path


def _trace(
    own: Source, base: LocatedWorkload | None, patches: list[Patch], built: Workload, path: Path
) -> Site:
    """The last patch that sets the field; for anything larger, or missing, the first to have it."""
    sites = [same_field(base, built, path)] if base else []
    if path:
        sites += filter(None, (patch.site(built, path) for patch in patches))
    if path and isinstance(path[-1], str):
        setting = (site for site in reversed(sites) if len(site.indexes) > len(path))
        if site := next(setting, None):
            return site
    return max(sites, key=lambda site: len(site.indexes), default=Site(own, [0]))
