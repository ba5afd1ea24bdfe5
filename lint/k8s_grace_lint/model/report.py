"""The outcome of a run, ready for any format."""

from typing import NamedTuple

from k8s_grace_engine.findings import SEVERITIES, Severity
from k8s_grace_engine.hooks.hook import Hook

from ..parsing.manifests import Problem
from ..parsing.source import Location


class Diagnostic(NamedTuple):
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


class Checked(NamedTuple):
    """A workload that was checked."""

    file: str
    kind: str
    namespace: str | None
    name: str
    grace: int | None
    hooks: list[tuple[str, Hook | None]]  # by container
    partial: bool


class Report(NamedTuple):
    diagnostics: list[Diagnostic]
    workloads: list[Checked]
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


def merged(reports: list[Report]) -> Report:
    """As one, in the order of files and lines."""
    return Report(
        sorted(
            (item for part in reports for item in part.diagnostics), key=lambda item: item.at[:3]
        ),
        sorted((item for part in reports for item in part.workloads), key=lambda item: item.file),
        sorted({item for part in reports for item in part.problems}),
        sum(part.files for part in reports),
        sum(part.skipped for part in reports),
    )


def title(kind: str, namespace: str | None, name: str | None) -> str:
    return f"{kind} {namespace}/{name}" if namespace else f"{kind} {name or ''}".rstrip()
