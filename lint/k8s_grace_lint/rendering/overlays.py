"""Choosing the kustomizations to build, for the paths that were named."""

import os
from collections.abc import Callable, Iterable
from functools import cache
from tempfile import TemporaryDirectory
from typing import NamedTuple

from k8s_grace_engine.rules.unrendered_template import not_rendered

from ..inputs import Inputs
from ..inputs.directories import KUSTOMIZATION_NAMES, repository_of, walk
from ..model.objects import FileFinding, Manifest, ObjectSet, Unchecked
from ..parsing.manifests import read_file
from ..policy import Policy
from ..terminal import with_progress
from .builds import advice_for, build_job
from .kustomizations import Kustomization, Kustomizations
from .kustomize import built_objects
from .patches import patches_of
from .programs import NotRendered, rendering


class Overlays(NamedTuple):
    sets: list[ObjectSet]
    # The files that were found, and those of a build that failed, which are checked as they are.
    plain: dict[str, bool]
    covered: int
    unsure: set[str]  # of the plain files, those that a patch which was not applied may change
    unbuilt: set[str]  # the resources of the builds that failed, as real paths


def build_overlays(found: Inputs, policy: Policy) -> Overlays:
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
    builds = _built(list(wanted), known, read, policy)
    for (root, only), built in zip(wanted.items(), builds, strict=True):
        if isinstance(built, ObjectSet):
            sets.append(built if only is None else _narrowed(built, only))
            covered |= known.files(root) if only is None else only
        else:
            tree = known.tree(root)
            resources = {path for item in tree for path in item.resources}
            if any(patch.bears_on_findings for item in tree for patch in patches_of(item, read)):
                unsure |= resources
            if only is None or only:
                sets.append(_not_built(tree, read, built))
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


def _built(
    roots: list[str], known: Kustomizations, read: Callable[[str], Manifest], policy: Policy
) -> list[ObjectSet | NotRendered]:
    with TemporaryDirectory() as scratch:
        outers = {x: os.path.join(os.path.realpath(scratch), str(n)) for n, x in enumerate(roots)}
        jobs = (
            build_job(
                root, read(known.tree(root)[0].file).source.name, outer, policy.kustomize_flags
            )
            for root, outer in outers.items()
        )
        with rendering(jobs) as outputs:
            shown = with_progress(outputs, len(roots), "overlays")
            return [
                x
                if isinstance(x, NotRendered)
                else built_objects(x, outers[root], root, known, read)
                for root, x in zip(roots, shown, strict=True)
            ]


def _narrowed(built: ObjectSet, only: set[str]) -> ObjectSet:
    deployers = [x for x in built.deployers if os.path.realpath(x.file) in only]
    return built._replace(only=only, deployers=deployers, passed_over=())


def _not_built(
    tree: list[Kustomization], read: Callable[[str], Manifest], error: NotRendered
) -> ObjectSet:
    cause = f"{error.cause}; its resources are checked without their patches"
    source = read(tree[0].file).source
    failure = FileFinding(source, 0, not_rendered(cause, advice_for(error)))
    unchecked = Unchecked(source.name, 1, "Kustomization", os.path.dirname(source.name), cause)
    files = (read(path) for item in tree for path in (item.file, *item.patches))
    problems = [problem for file in files for problem in file.problems]
    return ObjectSet(problems=problems, unrendered=[failure], unchecked=[unchecked])


def _wanted(found: Inputs, known: Kustomizations, fixing: bool) -> dict[str, set[str] | None]:
    """The roots to build, each with the files to report on (None: all)."""
    wanted: dict[str, set[str] | None] = dict.fromkeys(known.roots(found.kustomizations))
    alone = set(map(os.path.realpath, found.near_kustomizations))
    if not alone and not fixing:
        return wanted
    starts = [*found.kustomizations, *map(os.path.dirname, [*alone, *found.under_kustomizations])]
    everywhere = known.roots(_kustomizations_around(starts))
    for root in everywhere:
        touched = alone & known.files(root)
        resources = {path for item in known.tree(root) for path in item.resources}
        if touched - resources:  # a patch or a kustomization can change any object
            wanted[root] = None
        elif touched:
            wanted.setdefault(root, touched)
    if fixing:
        # An edit to a base reaches every overlay of it, also those that were not named.
        shared = {path for root in wanted for path in known.files(root)}
        shared.update(map(os.path.realpath, found.under_kustomizations))
        wanted |= {r: set() for r in everywhere if r not in wanted and shared & known.files(r)}
    return wanted


def _kustomizations_around(directories: Iterable[str]) -> list[str]:
    """All in the same repositories; outside one, under the working directory if it holds them."""
    tops = set()
    for directory in set(map(os.path.realpath, directories)):
        inside = os.path.join(directory, "").startswith(os.path.join(os.getcwd(), ""))
        nearby = os.getcwd() if inside and os.getcwd() != os.sep else directory
        tops.add(repository_of(directory) or nearby)
    return [
        os.path.dirname(path)
        for top in sorted(tops)
        for path in walk(top, lambda error: None)
        if os.path.basename(path) in KUSTOMIZATION_NAMES
    ]
