"""The objects that were read, and where to point for each of their fields."""

import marshal
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from k8s_grace_engine.base.fields import Object, Path, dig_text
from k8s_grace_engine.inventory import Inventory, Neighbour, Reference
from k8s_grace_engine.model.workload import GRACE, Workload
from k8s_grace_engine.rules.findings import Finding, Severity

from .outline import indexes_along
from .source import Source

_unpacked = lru_cache(maxsize=8)(marshal.loads)

# A patch that names none of these is taken to change no finding.
CHECKED_FIELDS = rf"\b(lifecycle|readinessProbe|{GRACE})\b"
SERVING_KIND = r"""\bkind["']?: *["']?(Deployment|StatefulSet|DaemonSet|Rollout|CloneSet)\b"""
DEPLOYERS = {
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("kustomize.toolkit.fluxcd.io", "Kustomization"),
    ("argoproj.io", "Application"),
    ("argoproj.io", "ApplicationSet"),
    # These are only listed.
    ("helm.fluxcd.io", "HelmRelease"),
    ("fluxcd.controlplane.io", "ResourceSet"),
    ("helm.cattle.io", "HelmChart"),
    ("fleet.cattle.io", "GitRepo"),
    ("helm.crossplane.io", "Release"),
    ("kappctrl.k14s.io", "App"),
    ("packaging.carvel.dev", "PackageInstall"),
    ("operators.coreos.com", "Subscription"),
}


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


class Unchecked(NamedTuple):
    """Something that holds a workload, or may."""

    file: str
    line: int
    kind: str  # "" if it does not show
    name: str
    reason: str
    help: str = ""
    # With this, it is also an unrendered-template finding, which a baseline can accept.
    severity: Severity | Literal[""] = ""
    fails: bool = False  # even without --strict


class ConfigMap(NamedTuple):
    """One that may hold the values of a release."""

    file: str
    data: object


class Deployer(NamedTuple):
    """An object that deploys others from elsewhere, such as a HelmRelease."""

    file: str
    line: int
    value: Object
    # By namespace and name, those that were rendered with it. None: it is in a plain file.
    config_maps: Mapping[tuple[str, str], ConfigMap] | None = None
    built_by: str = ""  # the kustomization that gave it its final form

    def unchecked(self, reason: str) -> Unchecked:
        kind, name = dig_text(self.value, "kind"), dig_text(self.value, "metadata", "name")
        return Unchecked(self.file, self.line, kind, name, reason)


class Elsewhere(NamedTuple):
    """What deploys charts from the files of the repository that a run was not given."""

    deployers: Sequence[Deployer] = ()
    helmfiles: Sequence[str] = ()
    charts: Sequence[tuple[str, tuple[str, ...]]] = ()  # each with its values files


class Manifest(NamedTuple):
    """What one input holds."""

    source: Source
    is_kubernetes: bool
    entries: Sequence[Entry] = ()
    neighbours: Sequence[Neighbour] = ()
    problems: Sequence[Problem] = ()
    deployers: Sequence[Deployer] = ()
    passed_over: Sequence[str] = ()  # the kind of each object that holds no Pod spec
    templates: Sequence[Unchecked] = ()  # its documents that are not yet YAML


class Site(NamedTuple):
    """A field in a file that the user can edit."""

    source: Source
    indexes: list[int]  # of the object, then of the steps towards the field
    entry: Entry | None = None  # None: the file is a template
    path: Path = ()  # in that entry


class Scope(NamedTuple):
    """One of the ways in which a written object is deployed. Empty: as it is written."""

    path: str = ""  # the overlay's directory, or else the file of the release or of the values
    release: str = ""


class LocatedWorkload(NamedTuple):
    """A workload as it is deployed, with the way back to the files that it is written in."""

    source: Source  # the text that it was read from, which may be rendered output
    entry: Entry
    # For rendered output: where a field came from.
    trace: Callable[[Path], Site] | None = None
    built_by: str = ""  # the file of the kustomization that built it, or its release
    unsure: bool = False  # a patch or values that could not be applied may change it
    # For a chart's output:
    release: Reference | None = None  # whose values it was rendered with
    place: tuple[str, int, int] | None = None  # its template, where in it, and which one made there
    values_key: Callable[[Path], str] | None = None  # the value that fills a field, if any
    scope: Scope = Scope()

    @property
    def workload(self) -> Workload:
        return self.entry.workload

    @property
    def origin(self) -> Site:
        """Where the object is written."""
        return self.site(())

    def inventory(self, own: Inventory, shared: Inventory) -> Inventory:
        """What bears on it: all that is rendered with it, and the nearest of what is shared."""
        if not self.trace:
            return shared.seen_from(self.source.path)
        file = self.built_by or (self.release and self.release.origin.file)
        return own.backed_by(shared.seen_from(os.path.abspath(file))) if file else own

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
    about: tuple[str, str] | None = None  # a release's kind and name


class ObjectSet(NamedTuple):
    """Objects that are deployed together: a chart's, an overlay's, or all the plain files'."""

    workloads: Sequence[LocatedWorkload] = ()
    neighbours: Sequence[Neighbour] = ()
    problems: Sequence[Problem] = ()
    unchecked: Sequence[Unchecked] = ()
    passed_over: Sequence[str] = ()
    deployers: Sequence[Deployer] = ()
    built_by: str = ""  # for a kustomization's output: its file
    # Report only on these files (real paths). Empty: it is there only to keep a fix safe.
    only: Collection[str] | None = None
    files: int = 0  # that count as looked at for its sake
    skipped: int = 0  # of those, the ones that are not Kubernetes
    fixtures: int = 0  # the files that were left alone as test data


class Build(NamedTuple):
    """What kustomize made of one overlay."""

    output: Manifest
    outer: str  # the directory from which the paths of its origins count
    objects: ObjectSet | None = None  # None: the output is still to be traced to its files


class Renders(NamedTuple):
    """What helm and kustomize have given in this run, so that neither runs twice for one thing."""

    overlays: dict[str, Build | ObjectSet]  # by real directory; a set says why it was not built
    charts: dict[str, object]  # by all that helm was given
