"""Running the engine over what was gathered, and dropping the findings that are turned off."""

import os
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from k8s_grace_engine.assessment import Assessment
from k8s_grace_engine.checking import check, examine
from k8s_grace_engine.findings import Finding, Pointer
from k8s_grace_engine.inventory import Inventory

from .model.objects import Item, Site, Unit
from .model.report import Diagnostic
from .parsing.source import Source
from .policy import Policy
from .suppress.comments import Comments


class Verdict(NamedTuple):
    item: Item
    file: str
    subject: Assessment
    findings: list[tuple[Finding, Diagnostic]]
    reported: bool  # False: it was built only to keep a fix safe


class Linter:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._comments: Callable[[Source], Comments] = cache(Comments)

    def verdicts(self, units: list[Unit]) -> list[Verdict]:
        return [verdict for unit in units for verdict in self._verdicts(unit)]

    def _verdicts(self, unit: Unit) -> Iterator[Verdict]:
        policy, inventory = self._policy, Inventory(unit.neighbours)
        for item in unit.items:
            file = item.file
            settings = policy.settings_for((file, item.built_by), item.workload)
            subject = examine(item.workload, settings, inventory, policy.assume_webhook)
            reported = not item.trace or (
                (unit.only is None or os.path.realpath(file) in unit.only)
                and not (policy.excluded and policy.excluded(file))
            )
            findings = [
                (finding, diagnostic)
                for finding in (check(subject, policy.rules) if reported else ())
                if (diagnostic := self.diagnose(item, finding))
            ]
            yield Verdict(item, file, subject, findings, reported)

    def diagnose(self, item: Item, finding: Finding) -> Diagnostic | None:
        """None if the configuration or a comment turns it off."""
        workload, site = item.workload, item.site(finding.at.path)
        severity = self._policy.severity_of(finding, (site.source.name, item.built_by), workload)
        if severity is None or self._commented_out(item, site, finding):
            return None
        if item.unsure and severity == "error":
            severity = "warning"
        fixable, written = finding.fixable and not item.unsure, None
        if item.trace and (home := item.site(()).entry):
            written = home.workload.namespace, home.workload.name
            fixable &= finding.container in [c.name for c in home.workload.pod.containers]
        related = None
        if finding.related:
            other = item.site(finding.related.path)
            if other.entry is None or len(other.indexes) > len(other.path):
                related = other.source.locate(other.indexes[-1], finding.related.label)
        return Diagnostic(
            finding.rule,
            severity,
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

    def _commented_out(self, item: Item, site: Site, finding: Finding) -> bool:
        # helm passes comments through to its output, and kustomize drops them.
        if self._comments(item.source).cover(item.entry, finding):
            return True
        if not item.trace:
            return False
        for place in site, item.site(finding.at.path[: len(item.workload.pod.path) + 2]):
            there = finding._replace(at=Pointer(place.path, ""), related=None)
            comments = self._comments(place.source)
            if place.entry and comments.cover(place.entry, there):
                return True
            if not place.entry and comments.cover_any(place.indexes, finding.rule):
                return True
        return False

    def about_files(self, units: list[Unit], verdicts: list[Verdict]) -> Iterator[Diagnostic]:
        """Templates that were not checked, and comments that name no rule."""
        found = [
            (source, index, finding)
            for unit in units
            for source, index, finding in unit.unrendered
            if not self._comments(source).anywhere(finding.rule)
        ]
        sources = (v.item.site(()).source if v.item.trace else v.item.source for v in verdicts)
        for source in {source.name: source for source in sources}.values():
            for index, why in self._comments(source).mistakes:
                advice = "write # k8s-grace: ignore[RULE], with a name from --list-rules"
                mistake = Finding(f"this comment has no effect: {why}", Pointer((), ""), advice)
                found.append(
                    (source, index, mistake._replace(rule="invalid-field", severity="error"))
                )
        for source, index, finding in found:
            if severity := self._policy.severity_of(finding, [source.name], None):
                at = source.locate(index)
                yield Diagnostic(finding.rule, severity, finding.message, finding.help, at)
