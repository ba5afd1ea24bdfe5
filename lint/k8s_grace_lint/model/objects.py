"""The objects that were read, and where to point for each of their fields."""

import marshal
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from k8s_grace_engine.fields import Path
from k8s_grace_engine.findings import Finding
from k8s_grace_engine.inventory import Neighbour
from k8s_grace_engine.workload import Workload

from .outline import indexes_along
from .source import Source

_unpacked = lru_cache(maxsize=8)(marshal.loads)


class Entry(NamedTuple):
    """A workload, and where its fields stand."""

    workload: Workload
    start: int  # of its object, in the text
    offset: int
    # Marshalled, it is a tenth of the size, and most are never looked at.
    packed_outline: bytes

    def indexes(self, path: Path) -> list[int]:
        """Of the object, and then of each step of `path` that exists."""
        along = indexes_along(_unpacked(self.packed_outline), path)
        return [self.start, *[self.offset + index for index in along]]


class Problem(NamedTuple):
    """Why a file, or one of its documents, cannot be read."""

    file: str
    line: int
    message: str


class Manifest(NamedTuple):
    """What one input holds."""

    source: Source
    entries: list[Entry]
    neighbours: list[Neighbour]
    problems: list[Problem]
    is_kubernetes: bool
    template_at: int | None = None  # where it turned out to be a template


class Site(NamedTuple):
    """A field in a file that the user can edit."""

    source: Source
    indexes: list[int]  # of the object, then of the steps towards the field
    entry: Entry | None = None  # None: the file is a template
    path: Path = ()  # in that entry


class LocatedWorkload(NamedTuple):
    """A workload as it is deployed, with the way back to the files that it is written in."""

    source: Source  # the text that it was read from, which may be rendered output
    entry: Entry
    # For rendered output: where a field came from.
    trace: Callable[[Path], Site] | None = None
    built_by: str = ""  # for a kustomization's output: its file
    unsure: bool = False  # a patch that could not be applied may change it

    @property
    def workload(self) -> Workload:
        return self.entry.workload

    @property
    def origin(self) -> Site:
        """Where the object is written."""
        return self.site(())

    def site(self, path: Path) -> Site:
        if self.trace:
            return self.trace(path)
        return Site(self.source, self.entry.indexes(path), self.entry, path)

    def source_of(self, path: Path = ()) -> Source:
        """That of the field's site, which for a plain file need not be looked up."""
        return self.trace(path).source if self.trace else self.source


class FileFinding(NamedTuple):
    """A finding about no one workload."""

    source: Source
    at: int
    finding: Finding


class ObjectSet(NamedTuple):
    """Objects that are deployed together: a chart's, an overlay's, or all the plain files'."""

    workloads: Sequence[LocatedWorkload] = ()
    neighbours: Sequence[Neighbour] = ()
    problems: Sequence[Problem] = ()
    unrendered: Sequence[FileFinding] = ()
    # Report only on these files (real paths). Empty: it is there only to keep a fix safe.
    only: Collection[str] | None = None
    files: int = 0  # that count as looked at for its sake
    skipped: int = 0  # of those, the ones that are not Kubernetes
