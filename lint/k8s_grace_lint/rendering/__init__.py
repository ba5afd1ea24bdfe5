"""Render: charts and kustomizations, by the real programs. Each gives one set of objects."""

from collections.abc import Collection
from typing import NamedTuple

from ..inputs import Inputs
from ..model.objects import ObjectSet
from ..model.source import STDIN, File
from ..policy import Policy


class Rendered(NamedTuple):
    sets: list[ObjectSet]
    plain: list[File]  # what is left, to be checked as it is written
    unsure: Collection[str]  # of those, the ones that a patch which was not applied may change
    unbuilt: Collection[str]  # the resources of the builds that failed, as real paths


def render_inputs(inputs: Inputs, policy: Policy) -> Rendered:
    """Each renderer is loaded only by a run that has work for it."""
    sets: list[ObjectSet] = []
    plain, covered, unsure, unbuilt = inputs.files, 0, set[str](), set[str]()
    if inputs.kustomizations or inputs.near_kustomizations:
        from .overlays import build_overlays

        sets, plain, covered, unsure, unbuilt = build_overlays(inputs, fixing=bool(policy.fix))
    if inputs.charts:
        from .helm import render_charts

        sets += render_charts(inputs.charts, policy)
    sets.append(ObjectSet(problems=inputs.problems, files=covered + inputs.chart_files))

    files = [File(name, named) for name, named in plain.items()]
    if inputs.stdin is not None:
        files.append(File(STDIN, True, inputs.stdin))
    return Rendered(sets, files, unsure, unbuilt)
