"""Suppress: drop the findings that are turned off, and give the others their severity."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

from k8s_grace_engine.checking import sleep_requests
from k8s_grace_engine.rules.findings import Finding, Pointer, Severity

from ..model.objects import FileFinding, LocatedWorkload
from ..model.report import diagnostic_of
from ..model.results import Checked, Result
from ..model.source import Source
from ..policy import Policy
from .baseline import Baseline
from .comments import Comments

_CommentsIn = Callable[[Source], Comments]


def suppress(checked: Checked, policy: Policy) -> Checked:
    """By the policy and by comments. A baseline counts findings, so it applies to the report."""
    comments: _CommentsIn = cache(Comments)
    unrendered = [
        found
        for found in checked.unrendered
        if not comments(found.source).anywhere(found.finding.rule)
    ]
    return checked._replace(
        results=[_kept(result, policy, comments) for result in checked.results],
        unrendered=_kept_of_files(unrendered, policy),
        bad_comments=_kept_of_files(_bad_comments(checked.results, comments), policy),
    )


def wanted_for_fix(
    results: list[Result], policy: Policy, baseline: Baseline | None
) -> list[Result]:
    """Less the findings in the baseline, and knowing which containers are to get no sleep."""
    comments: _CommentsIn = cache(Comments)

    def is_excused(located: LocatedWorkload, finding: Finding) -> bool:
        return baseline is not None and baseline.has(diagnostic_of(located, finding))

    def wanted(result: Result) -> Result:
        located = result.located
        findings = [f for f in result.findings if f.fixable and not is_excused(located, f)]
        muted = {
            request
            for request in (
                sleep_requests(result.subject) if findings or not result.reported else ()
            )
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
    return result if findings == result.findings else result._replace(findings=findings)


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
        FileFinding(source, at, finding._replace(severity=severity))
        for source, at, finding in found
        if (severity := policy.severity_of(finding, [source.name], None))
    ]
