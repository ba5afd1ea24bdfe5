"""Render: charts and kustomizations, by the real programs. Each gives one set of objects."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from k8s_grace_engine.inventory import Neighbour

from ..inputs import Inputs
from ..model.objects import Deployer, Elsewhere, ObjectSet, Renders
from ..model.source import STDIN, File
from ..parsing.manifests import read_file
from ..parsing.templates import all_templates_in
from ..policy import Policy


class Rendered(NamedTuple):
    sets: list[ObjectSet]
    plain: list[File]  # what is left, to be checked as it is written
    unsure: Collection[str]  # of those, the ones that a patch which was not applied may change
    unbuilt: Collection[str]  # the resources of the builds that failed, as real paths


def render_overlays(inputs: Inputs, policy: Policy, renders: Renders) -> Rendered:
    """Each renderer is loaded only by a run that has work for it."""
    sets: list[ObjectSet] = []
    plain, covered, unsure, unbuilt = inputs.files, 0, set[str](), set[str]()
    if inputs.kustomizations or inputs.near_kustomizations or inputs.under_kustomizations:
        from .overlays import build_overlays

        sets, plain, covered, unsure, unbuilt = build_overlays(inputs, policy, renders)
    others = covered + inputs.chart_files + len(inputs.helmfiles)
    fixtures = sum(inputs.fixtures.values())
    sets.append(ObjectSet(problems=inputs.problems, files=others, fixtures=fixtures))
    sets += map(_template_file, inputs.templates)

    files = [File(name, named) for name, named in plain.items()]
    if inputs.stdin is not None:
        files.append(File(STDIN, True, inputs.stdin))
    return Rendered(sets, files, unsure, unbuilt)


def _template_file(name: str) -> ObjectSet:
    """It is known for a template by its name alone, and nothing here can render it."""
    unchecked = list(all_templates_in(read_file(name, named=False).source))
    return ObjectSet(unchecked=unchecked, files=int(bool(unchecked)))


def render_charts(
    inputs: Inputs,
    deployers: Sequence[Deployer],
    neighbours: Sequence[Neighbour],
    elsewhere: Elsewhere,
    policy: Policy,
    renders: Renders,
) -> list[ObjectSet]:
    """It waits for the files and the overlays, since their releases give charts their values."""
    if not (inputs.charts or deployers or inputs.helmfiles or any(elsewhere)):
        return []
    from .charts import render_as_deployed

    return render_as_deployed(inputs, deployers, neighbours, elsewhere, policy, renders)
