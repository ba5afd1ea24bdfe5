"""A set of objects that are deployed together, and where to point for each of their fields."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from k8s_grace_engine.fields import Path
from k8s_grace_engine.findings import Finding
from k8s_grace_engine.inventory import Neighbour
from k8s_grace_engine.rules.unrendered_template import not_rendered
from k8s_grace_engine.workload import Workload

from ..parsing.manifests import Entry, Manifest, Problem
from ..parsing.source import Source


class Site(NamedTuple):
    """A field in a file that the user can edit."""

    source: Source
    indexes: list[int]  # of the object, then of the steps towards the field
    entry: Entry | None = None  # None: the file is a template
    path: Path = ()  # in that entry


class Item(NamedTuple):
    """One workload to check."""

    source: Source  # the text that it was read from, which may be rendered output
    entry: Entry
    # For rendered output: where a field came from.
    trace: Callable[[Path], Site] | None = None
    built_by: str = ""  # for a kustomization's output: its file
    unsure: bool = False  # a patch that could not be applied may change it

    @property
    def workload(self) -> Workload:
        return self.entry.workload

    def site(self, path: Path) -> Site:
        if self.trace:
            return self.trace(path)
        return Site(self.source, self.entry.indexes(path), self.entry, path)

    @property
    def file(self) -> str:
        """Where the object is written."""
        return self.site(()).source.name if self.trace else self.source.name


class Unrendered(NamedTuple):
    source: Source
    at: int
    finding: Finding


class Unit(NamedTuple):
    items: list[Item]
    neighbours: list[Neighbour]
    problems: list[Problem]
    unrendered: list[Unrendered]
    # Report only on these files (real paths). Empty: it is there only to keep a fix safe.
    only: Collection[str] | None = None


def unit_of(manifests: list[Manifest], unsure: Collection[str]) -> Unit:
    template = not_rendered(
        "it is a template, and not yet YAML", "render it, and pipe the result to k8s-grace-lint -"
    )
    return Unit(
        [
            Item(manifest.source, entry, unsure=manifest.source.name in unsure)
            for manifest in manifests
            for entry in manifest.entries
        ],
        [neighbour for manifest in manifests for neighbour in manifest.neighbours],
        [problem for manifest in manifests for problem in manifest.problems],
        [
            Unrendered(manifest.source, manifest.template_at, template)
            for manifest in manifests
            if manifest.template_at is not None and manifest.is_kubernetes
        ],
    )
