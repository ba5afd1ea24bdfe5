"""Choosing the kustomizations to build, for the paths that were named."""

import os
from collections.abc import Callable, Iterable
from functools import cache
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ..files import text_of
from ..inputs import Inputs
from ..inputs.directories import KUSTOMIZATION_NAMES, is_inside, repository_of, walk
from ..inputs.discovery import UNRESTRICTED
from ..inputs.fixtures import fixtures_around
from ..model.objects import Build, Manifest, ObjectSet, Renders, Unchecked
from ..parsing.manifests import read_file
from ..policy import Policy
from ..terminal import with_progress
from .builds import build_job, judged
from .kustomizations import Kustomization, Kustomizations
from .kustomize import built_objects
from .patches import patches_of
from .programs import Job, NotRendered, rendering


class Overlays(NamedTuple):
    sets: list[ObjectSet]
    # The files that were found, and those of a build that failed, which are checked as they are.
    plain: dict[str, bool]
    covered: int
    unsure: set[str]  # of the plain files, those that a patch which was not applied may change
    unbuilt: set[str]  # the resources of the builds that failed, as real paths


def build_overlays(found: Inputs, policy: Policy, renders: Renders) -> Overlays:
    known = Kustomizations()
    names = {os.path.realpath(name): name for name in found.files}
    relative = not all(map(os.path.isabs, found.files))

    def name_of(path: str) -> str:
        return names.get(path) or (os.path.relpath(path) if relative else path)

    @cache
    def read(path: str) -> Manifest:
        return read_file(name_of(path))

    wanted = _wanted(found, known, fixing=bool(policy.fix))
    sets = []
    covered: set[str] = set()
    fallback: set[str] = set()
    unsure: set[str] = set()
    unbuilt: set[str] = set()
    _build([root for root in wanted if root not in renders.overlays], known, read, policy, renders)
    for root, only in wanted.items():
        if isinstance(built := renders.overlays[root], Build):
            objects = built.objects or built_objects(built.output, built.outer, root, known, read)
            renders.overlays[root] = built._replace(objects=objects)
            sets.append(objects if only is None else _narrowed(objects, only))
            covered |= known.files(root) if only is None else only
        else:
            tree = known.tree(root)
            resources = {path for item in tree for path in item.resources}
            if any(patch.bears_on_findings for item in tree for patch in patches_of(item, read)):
                unsure |= resources
            if only is None or only:
                sets.append(built)
                unbuilt |= resources
                fallback |= resources if only is None else only

    # A patch is no manifest of its own, whether or not anything built it.
    directories = [*found.kustomizations, *wanted, *map(os.path.dirname, found.near_kustomizations)]
    for directory in directories:
        covered.update(
            path for item in known.tree(directory) for path in (item.file, *item.patches)
        )
    plain = {name_of(path): True for path in sorted(fallback - covered)}
    plain |= {name: found.files[name] for path, name in names.items() if path not in covered}
    return Overlays(sets, plain, len(covered & names.keys()), set(map(name_of, unsure)), unbuilt)


def _build(
    roots: list[str],
    known: Kustomizations,
    read: Callable[[str], Manifest],
    policy: Policy,
    renders: Renders,
) -> None:
    """Puts the outcome for each into `renders`."""
    due = []
    for root in roots:
        remote = [name for item in known.tree(root) for name in item.remote]
        if remote and policy.offline:
            refusal = NotRendered(f"it needs {remote[0]}", "run without --offline")
            renders.overlays[root] = _not_built(known.tree(root), read, refusal)
        else:
            due.append(root)
    if not due:
        return
    uses_flux = cache(_uses_flux)

    def job(root: str, outer: str) -> Job:
        tree, flags = known.tree(root), policy.kustomize_flags
        # Flux lets a kustomization load any file of its repository, and none outside.
        if any(item.reaches_out for item in tree):
            top, loads = _top_of(root, policy), (path for item in tree for path in item.loads)
            if uses_flux(top) and all(is_inside(path, top) for path in loads):
                flags = [UNRESTRICTED, *flags]
        return build_job(root, read(tree[0].file).source.name, outer, flags, policy.offline)

    with TemporaryDirectory() as scratch:
        outers = [os.path.join(os.path.realpath(scratch), str(n)) for n in range(len(due))]
        with rendering(map(job, due, outers)) as outputs:
            shown = with_progress(outputs, len(due), "overlays")
            for root, outer, output in zip(due, outers, shown, strict=True):
                if isinstance(output, NotRendered):
                    renders.overlays[root] = _not_built(known.tree(root), read, output)
                else:  # traced now, while the next are being built
                    objects = built_objects(output, outer, root, known, read)
                    renders.overlays[root] = Build(output, outer, objects)


def _top_of(root: str, policy: Policy) -> str:
    """Its repository; outside one, the directory that was named or else the working directory."""
    tops = (os.path.realpath(path) for path in (*policy.paths, "."))
    return repository_of(root) or min(
        (top for top in tops if root.startswith(top + os.sep)), key=len, default=root
    )


def _uses_flux(top: str) -> bool:
    """Which overlays it builds cannot be told, since patches and variables make their paths."""
    return any("kustomize.toolkit.fluxcd.io/" in text_of(x) for x in walk(top, lambda error: None))


def _narrowed(built: ObjectSet, only: set[str]) -> ObjectSet:
    deployers = [x for x in built.deployers if os.path.realpath(x.file) in only]
    return built._replace(only=only, deployers=deployers, passed_over=())


def _not_built(
    tree: list[Kustomization], read: Callable[[str], Manifest], error: NotRendered
) -> ObjectSet:
    cause = f"{error.cause}; its resources are checked without their patches"
    source = read(tree[0].file).source
    failure = Unchecked(source.name, 1, "Kustomization", os.path.dirname(source.name), cause)
    files = (read(path) for item in tree for path in (item.file, *item.patches))
    return ObjectSet(
        problems=[problem for file in files for problem in file.problems],
        unchecked=[judged(failure, error, is_remote=any(item.remote for item in tree))],
    )


def _wanted(found: Inputs, known: Kustomizations, fixing: bool) -> dict[str, set[str] | None]:
    """The roots to build, each with the files to report on (None: all)."""
    wanted: dict[str, set[str] | None] = dict.fromkeys(known.roots(found.kustomizations))
    alone = set(map(os.path.realpath, found.near_kustomizations))
    if not alone and not fixing:
        return wanted
    starts = [*found.kustomizations, *map(os.path.dirname, [*alone, *found.under_kustomizations])]
    everywhere = known.roots(_kustomizations_around(starts))
    for root in everywhere if alone else ():
        touched = alone & known.files(root)
        resources = {path for item in known.tree(root) for path in item.resources}
        if touched - resources or alone & _data_files(
            known.tree(root)
        ):  # a patch or a kustomization can change any object
            wanted[root] = None
        elif touched:
            wanted.setdefault(root, touched)
    if fixing:
        # An edit to a base reaches every overlay of it, also those that were not named.
        shared = {path for root in wanted for path in known.files(root)}
        shared.update(map(os.path.realpath, found.under_kustomizations))
        wanted |= {r: set() for r in everywhere if r not in wanted and shared & known.files(r)}
    return wanted


def _data_files(tree: list[Kustomization]) -> set[str]:
    """Such as the values that a generator puts into a release's ConfigMap."""
    return {path for item in tree for path in item.loads if path not in item.resources}


def _kustomizations_around(directories: Iterable[str]) -> list[str]:
    """All in the same repositories; outside one, under the working directory if it holds them."""
    tops, given = set(), set(map(os.path.realpath, directories))
    for directory in given:
        inside = os.path.join(directory, "").startswith(os.path.join(os.getcwd(), ""))
        nearby = os.getcwd() if inside and os.getcwd() != os.sep else directory
        tops.add(repository_of(directory) or nearby)

    def is_left(directory: str, top: str) -> bool:
        fixtures = fixtures_around(directory, top)
        return bool(fixtures and not any((x + os.sep).startswith(fixtures + os.sep) for x in given))

    return [
        os.path.dirname(path)
        for top in sorted(tops)
        for path in walk(top, lambda error: None)
        if os.path.basename(path) in KUSTOMIZATION_NAMES and not is_left(os.path.dirname(path), top)
    ]
