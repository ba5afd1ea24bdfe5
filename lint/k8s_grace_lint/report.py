"""Report: each finding once, at its line, in the order of files and lines."""

from collections import defaultdict
from collections.abc import Iterator

from k8s_grace_engine.findings import SEVERITIES

from .model.objects import FileFinding
from .model.origins import by_origin, obstacle_to_fixing
from .model.report import Diagnostic, Report, WorkloadSummary, diagnostic_of
from .model.results import Checked, Result


def report_of(checked: Checked) -> Report:
    diagnostics = [
        diagnostic_of(result.located, finding)
        for result in checked.results
        if not result.located.trace
        for finding in result.findings
    ]
    for builds in by_origin(result for result in checked.results if result.located.trace):
        diagnostics += _once_each(builds)
    diagnostics += map(_about_file, [*checked.unrendered, *checked.bad_comments])
    workloads = [_summary(result) for result in checked.results if result.reported]
    return Report(diagnostics, workloads, checked.problems, checked.files, checked.skipped)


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


def with_nothing_fixable(report: Report) -> Report:
    return report._replace(diagnostics=[d._replace(fixable=False) for d in report.diagnostics])


def _once_each(builds: list[Result]) -> Iterator[Diagnostic]:
    """The worst case stands for all."""
    alike: dict[object, list[Diagnostic]] = defaultdict(list)
    for build in builds:
        for finding in build.findings:
            made = diagnostic_of(build.located, finding)
            alike[made.at[:3], made.rule, made.container, finding.at.path[-1:]].append(made)
    editable = not obstacle_to_fixing([build.located for build in builds])
    for diagnostics in alike.values():
        worst = min(diagnostics, key=lambda diagnostic: SEVERITIES.index(diagnostic.severity))
        yield worst._replace(fixable=worst.fixable and editable)


def _about_file(found: FileFinding) -> Diagnostic:
    finding, at = found.finding, found.source.locate(found.at)
    return Diagnostic(finding.rule, finding.severity or "note", finding.message, finding.help, at)


def _summary(result: Result) -> WorkloadSummary:
    workload, pod = result.subject.workload, result.subject.pod
    hooks = [(container.name, container.hook) for container in (*pod.containers, *pod.sidecars)]
    names = workload.kind, workload.namespace or None, workload.name
    return WorkloadSummary(result.file, *names, pod.grace, hooks, workload.partial)
