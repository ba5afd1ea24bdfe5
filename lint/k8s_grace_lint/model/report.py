"""The outcome of a run, ready for any format."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from k8s_grace_engine.base.fields import Path
from k8s_grace_engine.hooks.hook import Hook
from k8s_grace_engine.inventory import Reference
from k8s_grace_engine.rules.findings import SEVERITIES, Finding, Severity

from .objects import LocatedWorkload, Problem, Scope, Unchecked
from .source import Location

_MOST_NAMED = 10  # releases, or overlays, for one finding
IDENTITY = ("file", "kind", "namespace", "name", "container", "rule")
ENTRY = (*IDENTITY, "deployed_from", "release")  # of a baseline: an identity, and then a scope
Identity = tuple[str, ...]  # the fields of either


class Evidence(NamedTuple):
    """Another object on which a finding rests."""

    kind: str
    name: str
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.kind} {self.name} ({self.file}:{self.line})"


class Diagnostic(NamedTuple):
    """A finding, at its line in a file."""

    rule: str
    severity: Severity
    message: str
    help: str
    at: Location
    related: Location | None = None
    kind: str | None = None
    namespace: str | None = None
    name: str | None = None
    container: str | None = None
    fixable: bool = False
    written: tuple[str, str] | None = None  # its namespace and name before any overlay
    rests_on: tuple[Evidence, ...] = ()
    released: bool = False  # a release gave it its name, which the chart alone does not
    scope: Scope = Scope()
    overlay: str = ""  # the file of the kustomization that built it
    unsure: bool = False  # only the running Pod shows whether it holds
    removed: bool = False  # the field is written, and its overlay takes it away
    # If it stands for several overlays or releases, the finding in each.
    builds: tuple["Diagnostic", ...] = ()

    @property
    def subject(self) -> str:
        """Such as "Deployment shop/pay, container app"; empty for a whole file."""
        whole = title(self.kind, self.namespace, self.name) if self.kind else ""
        return f"{whole}, container {self.container}" if self.container else whole

    @property
    def sentence(self) -> str:
        """All of it in one piece, for formats that have one field for text."""
        subject = f"{self.subject}: " if self.subject else ""
        stop = "" if self.message.endswith(("?", ".")) else "."
        grounds = f" It rests on {', '.join(map(str, self.rests_on))}." if self.rests_on else ""
        return f"{subject}{self.message}{stop}{grounds} To fix: {self.help}"

    def identity(self, base: str = ".") -> Identity:
        """What it is about, which stays the same when lines move. The file counts from `base`."""
        file = os.path.relpath(self.at.file, base).replace(os.sep, "/")
        about = (self.kind, *(self.written or (self.namespace, self.name)), self.container)
        return (file, *(part or "" for part in about), self.rule)


def diagnostic_of(located: LocatedWorkload, finding: Finding) -> Diagnostic:
    workload, site = located.workload, located.site(finding.at.path)
    fixable, written = finding.fixable and not located.unsure, None
    if located.trace and (origin := located.origin.entry):
        written = origin.workload.namespace, origin.workload.name
        fixable &= finding.container in [c.name for c in origin.workload.pod.containers]
    related = None
    if finding.related:
        other = located.site(finding.related.path)
        if other.entry is None or len(other.indexes) > len(other.path):
            related = other.source.locate(other.indexes[-1], finding.related.label)
    advice, references = finding.help, finding.rests_on
    if located.values_key and (key := located.values_key(finding.mend_at or finding.at.path)):
        advice += f" (in the chart's values: {key})"
    if located.release:
        references = (located.release, *references)
    return Diagnostic(
        finding.rule,
        finding.severity or "note",
        finding.message,
        advice,
        site.source.locate(site.indexes[-1], finding.at.label),
        related,
        workload.kind,
        workload.namespace or None,
        workload.name,
        finding.container,
        fixable,
        written,
        tuple([_evidence(reference, site.source.name) for reference in references]),
        located.release is not None,
        located.scope,
        located.built_by,
        finding.unsure,
        bool(located.built_by and site.entry and _is_removed(located, finding.mend_at)),
    )


def _is_removed(located: LocatedWorkload, path: Path) -> bool:
    is_built = len(located.entry.indexes(path)) > len(path)
    return not is_built and len(located.site(path).indexes) > len(path)


def in_builds(builds: Sequence[Diagnostic], name_overlays: bool) -> Diagnostic:
    """The worst stands for all, and names their releases."""
    worst = min(builds, key=lambda item: SEVERITIES.index(item.severity))
    causes = list(dict.fromkeys(item.rests_on[0] for item in builds if item.released))[:_MOST_NAMED]
    if name_overlays:
        files = list(dict.fromkeys(item.overlay for item in builds if item.overlay))[:_MOST_NAMED]
        causes += [Evidence("Kustomization", os.path.dirname(x) or ".", x, 1) for x in files]
    rests_on = tuple(dict.fromkeys([*causes, *worst.rests_on]))
    return worst._replace(rests_on=rests_on, builds=tuple(builds))


def _evidence(reference: Reference, beside: str) -> Evidence:
    """Its file is named as the finding's own is: from the working directory, or not."""
    kind, name, (file, line) = reference
    return Evidence(kind, name, file if os.path.isabs(beside) else os.path.relpath(file), line)


class WorkloadSummary(NamedTuple):
    file: str
    kind: str
    namespace: str | None
    name: str
    grace: int | None
    hooks: list[tuple[str, Hook | None]]  # by container
    partial: bool  # and not listed as unchecked for that
    scope: Scope


class Report(NamedTuple):
    diagnostics: list[Diagnostic]
    workloads: list[WorkloadSummary]
    problems: list[Problem]
    files: int = 0  # all that were looked at
    skipped: int = 0  # of those, the ones that are not Kubernetes
    unchecked: Sequence[Unchecked] = ()
    passed_over: Mapping[str, int] = {}  # by kind, the objects that hold no Pod spec
    fixtures: int = 0  # the files that were left alone as test data
    baselined: int = 0
    stale: Sequence[
        Identity
    ] = ()  # the baseline's entries that no finding matches, with their scopes
    refusal: str = ""  # why it fails, whatever its findings
    refused: Sequence[Unchecked] = ()  # what it fails for

    def count(self, severity: Severity) -> int:
        return sum(item.severity == severity for item in self.diagnostics)

    def only_listed(self) -> list[Unchecked]:
        """What was not checked, less what a finding says so of."""
        told = {item.at[:2] for item in self.diagnostics if item.rule == "unrendered-template"}
        return [item for item in self.unchecked if not (item.severity and item[:2] in told)]

    def exit_status(self, fail_on: str) -> int:
        if self.problems:
            return 2
        return int(bool(self.refusal) or any(fails(x.severity, fail_on) for x in self.diagnostics))


def fails(severity: Severity | None, fail_on: str) -> bool:
    return fail_on in SEVERITIES[SEVERITIES.index(severity or "note") :]


def title(kind: str, namespace: str | None, name: str | None) -> str:
    return f"{kind} {namespace}/{name}" if namespace else f"{kind} {name or ''}".rstrip()
