"""Report: each finding once, at its line, in the order of files and lines."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from k8s_grace_engine.findings import SEVERITIES

from .mending import mending_of
from .model.objects import FileFinding
from .model.origins import by_origin
from .model.report import Diagnostic, Report, WorkloadSummary, diagnostic_of
from .model.results import Checked, Result

_RELEASES_NAMED = 10


def report_of(checked: Checked, rules: Collection[str]) -> Report:
    diagnostics: list[Diagnostic] = []
    for result in (result for result in checked.results if not result.located.trace):
        made = [diagnostic_of(result.located, finding) for finding in result.findings]
        diagnostics += made if _is_plain(result) else _promising(made, [result], rules)
    for builds in by_origin(result for result in checked.results if result.located.trace):
        diagnostics += _promising(list(_once_each(builds)), builds, rules)
    diagnostics += map(_about_file, [*checked.unrendered, *checked.bad_comments])
    workloads = [_summary(result) for result in checked.results if result.reported]
    counts = checked.files, checked.skipped, checked.unchecked, Counter(checked.passed_over)
    return Report(diagnostics, workloads, checked.problems, *counts)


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
        sorted({item for part in reports for item in part.unchecked}),
        sum((Counter(part.passed_over) for part in reports), Counter[str]()),
    )


def strictly(report: Report, needs_a_workload: bool) -> Report:
    if report.unchecked:
        return report._replace(refusal="not everything was checked")
    if needs_a_workload and not report.workloads:
        return report._replace(refusal="no workload was found")
    return report


def with_nothing_fixable(report: Report) -> Report:
    return report._replace(diagnostics=[d._replace(fixable=False) for d in report.diagnostics])


def _is_plain(result: Result) -> bool:
    """A native sleep in a Pod's only container, which has no hook, harms nothing. Most are such."""
    pod = result.subject.pod
    is_bare = len(pod.containers) == 1 and not (pod.sidecars or pod.containers[0].hook)
    return is_bare and result.subject.settings.native_sleep


def _promising(
    made: list[Diagnostic], builds: list[Result], rules: Collection[str]
) -> list[Diagnostic]:
    """Only what --fix will indeed do is called fixable."""
    if any(item.fixable for item in made) and mending_of(builds, rules).obstacle:
        return [item._replace(fixable=False) for item in made]
    return made


def _once_each(builds: list[Result]) -> Iterator[Diagnostic]:
    """The worst case stands for all."""
    alike: dict[object, list[Diagnostic]] = defaultdict(list)
    for build in builds:
        for finding in build.findings:
            made = diagnostic_of(build.located, finding)
            # Releases differ in their values, and each is mended in its own.
            told = made.message * made.released
            alike[made.at[:3], made.rule, made.container, finding.at.path[-1:], told].append(made)
    for diagnostics in alike.values():
        worst = min(diagnostics, key=lambda diagnostic: SEVERITIES.index(diagnostic.severity))
        releases = [diagnostic.rests_on[0] for diagnostic in diagnostics if diagnostic.released]
        rests_on = tuple(dict.fromkeys([*releases[:_RELEASES_NAMED], *worst.rests_on]))
        yield worst._replace(rests_on=rests_on)


def _about_file(found: FileFinding) -> Diagnostic:
    finding, at = found.finding, found.source.locate(found.at)
    return Diagnostic(finding.rule, finding.severity or "note", finding.message, finding.help, at)


def _summary(result: Result) -> WorkloadSummary:
    workload, pod = result.subject.workload, result.subject.pod
    hooks = [(container.name, container.hook) for container in (*pod.containers, *pod.sidecars)]
    names = workload.kind, workload.namespace or None, workload.name
    return WorkloadSummary(result.file, *names, pod.grace, hooks, workload.partial)
