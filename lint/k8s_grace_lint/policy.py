"""All that a run was asked to do. No stage sees a flag or the configuration, only this."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from k8s_grace_engine.base.settings import Settings, changed
from k8s_grace_engine.model.workload import Workload
from k8s_grace_engine.rules.findings import SEVERITIES, Finding, Severity

from .model.objects import Unchecked

FAIL_ON = (*SEVERITIES, "never")

PathTest = Callable[[str], bool]


class Render(NamedTuple):
    """One run of helm."""

    chart: str
    values: tuple[str, ...]


class Override(NamedTuple):
    """It applies where every matcher that it has matches."""

    paths: PathTest | None
    names: list[str]
    images: list[str]
    ignore: frozenset[str]
    severity: Mapping[str, Severity]
    settings: Mapping[str, object]

    def applies(
        self, files: Sequence[str], workload: Workload | None, container: str | None = None
    ) -> bool:
        if self.paths and not any(map(self.paths, filter(None, files))):
            return False
        if workload is None:
            return not (self.names or self.images)
        pod = workload.pod
        names = [workload.name, f"{workload.namespace or 'default'}/{workload.name}"]
        images = [c.image for c in (*pod.containers, *pod.sidecars) if container in (None, c.name)]
        return all(
            not patterns or any(fnmatchcase(value, item) for value in values for item in patterns)
            for patterns, values in ((self.names, names), (self.images, images))
        )


class Policy(NamedTuple):
    # What to read.
    paths: list[str]
    named: Collection[str]  # of those, as absolute paths, the ones that a person chose
    reads_stdin: bool
    excluded: PathTest | None
    as_found: bool
    with_repository: bool
    # How to render.
    renders: list[Render]
    helm_values: list[str]  # files
    helm_assignments: list[str]
    helm_flags: list[str]
    kustomize_flags: list[str]
    offline: bool
    # What to look for.
    settings: Settings
    assume_webhook: bool
    rules: frozenset[str]
    severity: Mapping[str, Severity]
    overrides: list[Override]
    baseline: str | None  # to read
    # What to do about it.
    fix: Literal["write", "diff"] | None
    new_baseline: str | None  # to write
    timeline: bool
    format: str
    output: str | None  # the file for the report
    color: str
    quiet: bool
    statistics: bool
    fail_on: str
    strict: bool
    allow_unchecked: list[str]  # patterns
    home: str  # the configuration's directory

    def names(self, file: str) -> bool:
        return os.path.abspath(file) in self.named

    def allows(self, item: Unchecked) -> bool:
        """Whether allow-unchecked accepts it, by its name or its file."""
        names = item.name, os.path.relpath(item.file, self.home).replace(os.sep, "/"), item.file
        return any(fnmatchcase(x, pattern) for x in names for pattern in self.allow_unchecked)

    def settings_for(self, files: Sequence[str], workload: Workload) -> Settings:
        """`files` are those that a path may match: the object's, and its overlay's."""
        settings = self.settings
        for override in self.overrides:
            if override.settings and override.applies(files, workload):
                for name, value in override.settings.items():
                    settings = changed(settings, name, value, name)
        return settings

    def severity_of(
        self, finding: Finding, files: Sequence[str], workload: Workload | None
    ) -> Severity | None:
        """None if the finding is not wanted."""
        if finding.rule not in self.rules:
            return None
        severity = self.severity.get(finding.rule, finding.severity)
        for override in self.overrides:
            if override.applies(files, workload, finding.container):
                if finding.rule in override.ignore:
                    return None
                severity = override.severity.get(finding.rule, severity)
        return severity
