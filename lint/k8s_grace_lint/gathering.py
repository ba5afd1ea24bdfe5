"""Finding everything that was named, and rendering what needs it."""

import argparse
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from .inputs.discovery import Discovery
from .model.objects import Unit
from .policy import Policy
from .progress import with_progress

if TYPE_CHECKING:
    from .relating.repository import Elsewhere


class Gathered(NamedTuple):
    rendered: list[Unit]
    rendered_files: int
    plain: dict[str, bool]  # still to be read; whether each was named, rather than found
    unsure: set[str]  # the files that a patch which could not be applied may change
    # Both only with --with-repository: what the other files hold, and which files may be edited.
    elsewhere: "Callable[[bool], Elsewhere] | None" = None
    editable: Collection[str] | None = None


def gather(flags: argparse.Namespace, policy: Policy) -> Gathered:
    found = Discovery(policy.excluded, policy.renders)
    for path in flags.paths:
        if path != "-":
            found.add(path, named=not flags.as_found)

    units: list[Unit] = []
    plain, covered, unsure, unbuilt = found.files, 0, set[str](), set[str]()
    if found.kustomizations or found.near_kustomizations:
        from .rendering.overlays import build_overlays

        units, plain, covered, unsure, unbuilt = build_overlays(found, flags.fix or flags.diff)
    if found.charts:
        from .rendering.helm import chart_unit

        arguments = [f"--set={assignment}" for assignment in flags.set or ()]
        if version := policy.settings.kube_version:
            arguments.append(f"--kube-version={version[0]}.{version[1]}.0")
        for directory, values in with_progress(found.charts, len(found.charts), "charts"):
            units.append(chart_unit(directory, [*values, *(flags.values or ())], arguments))
    units.append(Unit([], [], found.problems, []))
    gathered = Gathered(units, covered + found.chart_files, plain, unsure)
    if not flags.with_repository:
        return gathered
    from .relating.repository import read_elsewhere

    elsewhere = partial(read_elsewhere, policy, plain, unbuilt)
    return gathered._replace(elsewhere=elsewhere, editable=found.files)
