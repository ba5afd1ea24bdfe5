"""The outcome of a run, ready for any format."""

import os
from typing import NamedTuple

from k8s_grace_engine.findings import SEVERITIES, Finding, Severity
from k8s_grace_engine.hooks.hook import Hook

from .objects import LocatedWorkload, Problem
from .source import Location

Identity = tuple[str, ...]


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
        return f"{subject}{self.message}{stop} To fix: {self.help}"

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
    return Diagnostic(
        finding.rule,
        finding.severity or "note",
        finding.message,
        finding.help,
        site.source.locate(site.indexes[-1], finding.at.label),
        related,
        workload.kind,
        workload.namespace or None,
        workload.name,
        finding.container,
        fixable,
        written,
    )


class WorkloadSummary(NamedTuple):
    file: str
    kind: str
    namespace: str | None
    name: str
    grace: int | None
    hooks: list[tuple[str, Hook | None]]  # by container
    partial: bool


class Report(NamedTuple):
    diagnostics: list[Diagnostic]
    workloads: list[WorkloadSummary]
    problems: list[Problem]
    files: int = 0  # all that were looked at
    skipped: int = 0  # of those, the ones that are not Kubernetes
    baselined: int = 0

    def count(self, severity: Severity) -> int:
        return sum(item.severity == severity for item in self.diagnostics)

    def exit_status(self, fail_on: str) -> int:
        if self.problems:
            return 2
        failing = [level for rank, level in enumerate(SEVERITIES) if fail_on in SEVERITIES[rank:]]
        return int(any(item.severity in failing for item in self.diagnostics))


def title(kind: str, namespace: str | None, name: str | None) -> str:
    return f"{kind} {namespace}/{name}" if namespace else f"{kind} {name or ''}".rstrip()
