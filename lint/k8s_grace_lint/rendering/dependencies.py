"""A chart's dependencies, and a copy of the chart in which helm finds them with no network."""

import json
import os
import shutil
from collections.abc import Iterator
from glob import escape, glob
from typing import NamedTuple

from k8s_grace_engine.base.fields import dig, dig_list, dig_text

from ..files import text_of
from ..inputs.directories import is_inside
from ..parsing.manifests import first_value
from .programs import write_scratch


class Dependency(NamedTuple):
    name: str
    alias: str
    directory: str  # "" if it is packed, or is not in the repository
    fetched: bool  # it is in the chart's own charts/
    imported: bool  # the chart takes values from it


def description(chart: str) -> object:
    return first_value(text_of(os.path.join(chart, "Chart.yaml")))


def subcharts(chart: str) -> dict[str, str]:
    """The directories in its charts/, by the names of their charts."""
    files = sorted(glob(os.path.join(escape(chart), "charts", "*", "Chart.yaml")), reverse=True)
    return {dig_text(description(x), "name"): x for x in map(os.path.dirname, files)}


def dependencies(chart: str) -> Iterator[Dependency]:
    older = first_value(text_of(os.path.join(chart, "requirements.yaml")))
    entries = dig_list(older, "dependencies") or dig_list(description(chart), "dependencies")
    unpacked = subcharts(chart) if entries else {}
    for entry in entries:
        name, url = dig_text(entry, "name"), dig_text(entry, "repository")
        if not name or "\0" in name + url:
            continue  # for helm to refuse
        packed = glob(escape(os.path.join(chart, "charts", name)) + "-[v0-9]*.tgz")
        fetched, directory = bool(packed) or name in unpacked, unpacked.get(name, "")
        if not fetched and url.startswith("file://"):
            path = os.path.normpath(os.path.join(chart, url.removeprefix("file://")))
            beside = os.path.dirname(os.path.abspath(chart))
            if is_inside(path, beside) and dig(description(path), "name") == name:
                directory = path
        imported = bool(dig(entry, "import-values"))
        yield Dependency(name, dig_text(entry, "alias") or name, directory, fetched, imported)


def all_dependencies(chart: str) -> list[Dependency]:
    """Its own, and theirs."""
    found, pending, seen = [], [chart], {os.path.realpath(chart)}
    while pending:
        for item in dependencies(pending.pop()):
            found.append(item)
            if item.directory and (real := os.path.realpath(item.directory)) not in seen:
                seen.add(real)
                pending.append(item.directory)
    return found


def copy_with_dependencies(chart: str, target: str, above: tuple[str, ...] = ()) -> None:
    """An empty chart stands for each that was not fetched, so that the rest can be rendered."""
    if not os.path.exists(target):
        # Read-only files would stay so under copy2, and one of them may have to be replaced.
        shutil.copytree(chart, target, ignore=_not_of_a_chart, copy_function=shutil.copyfile)
    above = (*above, os.path.realpath(chart))
    for number, item in enumerate({x.name: x for x in dependencies(chart)}.values()):
        name = os.path.basename(item.directory) if item.fetched else f"k8s-grace-{number}"
        inner = os.path.join(target, "charts", name)
        if item.directory and os.path.realpath(item.directory) not in above:
            copy_with_dependencies(item.directory, inner, above)
        elif not item.fetched:
            empty = {"apiVersion": "v2", "name": item.name, "version": "0.0.0"}
            write_scratch(inner, "Chart.yaml", json.dumps(empty))


def _not_of_a_chart(directory: str, names: list[str]) -> list[str]:
    """Also links that lead nowhere, or back to a directory above them."""

    def is_dead_end(path: str) -> bool:
        if not os.path.isdir(path):
            return not os.path.isfile(path)
        return (os.path.realpath(directory) + os.sep).startswith(os.path.realpath(path) + os.sep)

    return [name for name in names if name == ".git" or is_dead_end(os.path.join(directory, name))]
