"""Suppress: drop the findings that are turned off, and give the others their severity."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from k8s_grace_engine.checking import sleep_requests
from k8s_grace_engine.rules.findings import Finding, Pointer, Severity
from k8s_grace_engine.rules.unrendered_template import not_rendered

from ..files import decoded, text_of
from ..model.generated import not_ours
from ..model.objects import FileFinding, LocatedWorkload, Unchecked
from ..model.report import diagnostic_of
from ..model.results import Checked, Result
from ..model.source import STDIN, Source
from ..policy import Policy
from .comments import Comments

if TYPE_CHECKING:
    from .baseline import Baseline

_CommentsIn = Callable[[Source], Comments]


def suppress(checked: Checked, policy: Policy, stdin: bytes | None) -> Checked:
    """By the policy and by comments. A baseline counts findings, so it applies to the report."""
    comments: _CommentsIn = cache(Comments)
    unrendered = [
        found
        for found in _unrendered(checked.unchecked, policy, stdin or b"")
        if not comments(found.source).anywhere(found.finding.rule)
    ]
    about_files = [*unrendered, *_bad_comments(checked.results, comments)]
    return checked._replace(
        results=[_kept(result, policy, comments) for result in checked.results],
        about_files=_kept_of_files(about_files, policy),
    )


def wanted_for_fix(
    results: list[Result], policy: Policy, baseline: "Baseline | None"
) -> list[Result]:
    """Less the findings in the baseline, and knowing which containers are to get no sleep."""
    comments: _CommentsIn = cache(Comments)

    def is_excused(located: LocatedWorkload, finding: Finding) -> bool:
        return baseline is not None and baseline.has(diagnostic_of(located, finding))

    def wanted(result: Result) -> Result:
        located = result.located
        findings = [f for f in result.findings if not is_excused(located, f)]
        may_be_fixed = not result.reported or any(f.fixable for f in findings)
        muted = {
            request
            for request in (sleep_requests(result.subject) if may_be_fixed else ())
            if not _severity(located, request._replace(severity="note"), policy, comments)
            or is_excused(located, request)
        }
        return result._replace(findings=findings, muted=muted or ())

    return list(map(wanted, results))


def _kept(result: Result, policy: Policy, comments: _CommentsIn) -> Result:
    findings = [
        finding if severity == finding.severity else finding._replace(severity=severity)
        for finding in result.findings
        if (severity := _severity(result.located, finding, policy, comments))
    ]
    findings = [_as_note_if_not_ours(result.located, finding, policy) for finding in findings]
    return result if findings == result.findings else result._replace(findings=findings)


def _as_note_if_not_ours(located: LocatedWorkload, finding: Finding, policy: Policy) -> Finding:
    """A chart's templates are meant to be changed through its values, whoever wrote them."""
    source = located.source_of(finding.at.path)
    if located.place or not (whose := not_ours(source)):
        return finding
    advice = f"{finding.help}; do that in a kustomize patch, since this file is {whose}"
    severity = finding.severity if policy.names(source.name) else "note"
    return finding._replace(help=advice, severity=severity)


def _unrendered(unchecked: list[Unchecked], policy: Policy, stdin: bytes) -> Iterator[FileFinding]:
    source_of = cache(lambda name: Source(name, decoded(stdin) if name == STDIN else text_of(name)))
    for item in dict.fromkeys(unchecked):
        if item.severity and not policy.allows(item):
            source = source_of(item.file)
            finding = not_rendered(item.reason, item.help)._replace(severity=item.severity)
            is_release = item.severity == "error" and item.kind not in ("Chart", "Kustomization")
            about = (item.kind, item.name) if is_release else None
            yield FileFinding(source, source.start_of(item.line), finding, about)


def _severity(
    located: LocatedWorkload, finding: Finding, policy: Policy, comments: _CommentsIn
) -> Severity | None:
    """None if the configuration or a comment turns it off."""
    files = located.source_of(finding.at.path).name, located.built_by
    severity = policy.severity_of(finding, files, located.workload)
    if severity is None or _commented_out(located, finding, comments):
        return None
    return "warning" if located.unsure and severity == "error" else severity


def _commented_out(located: LocatedWorkload, finding: Finding, comments: _CommentsIn) -> bool:
    # helm passes comments through to its output, and kustomize drops them.
    if comments(located.source).cover(located.entry, finding):
        return True
    if not located.trace:
        return False
    container = finding.at.path[: len(located.workload.pod.path) + 2]
    for site in map(located.site, (finding.at.path, container)):
        there = finding._replace(at=Pointer(site.path, ""), related=None)
        if site.entry and comments(site.source).cover(site.entry, there):
            return True
        if not site.entry and comments(site.source).cover_any(site.indexes, finding.rule):
            return True
    return False


def _bad_comments(results: list[Result], comments: _CommentsIn) -> Iterator[FileFinding]:
    sources = {result.file: result.located for result in results if result.reported}
    advice = "write # k8s-grace: ignore[RULE], with a name from --list-rules"
    for source in map(LocatedWorkload.source_of, sources.values()):
        for index, why in comments(source).mistakes:
            message = f"this comment has no effect: {why}"
            finding = Finding(
                message, Pointer((), ""), advice, severity="error", rule="invalid-field"
            )
            yield FileFinding(source, index, finding)


def _kept_of_files(found: Iterable[FileFinding], policy: Policy) -> list[FileFinding]:
    return [
        item._replace(finding=item.finding._replace(severity=severity))
        for item in found
        if (severity := policy.severity_of(item.finding, [item.source.name], None))
    ]
