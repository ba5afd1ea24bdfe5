"""From the verdicts on workloads to one report, with each finding once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from k8s_grace_engine.findings import SEVERITIES

from .check import Linter, Verdict
from .model.objects import Unit
from .model.origins import home_of, obstacle_to_fixing
from .model.report import Checked, Diagnostic, Report


def report_of(linter: Linter, units: list[Unit], verdicts: list[Verdict]) -> Report:
    reported = [verdict for verdict in verdicts if verdict.reported]
    diagnostics = [d for v in reported if not v.item.trace for _, d in v.findings]
    for builds in by_home(verdict for verdict in verdicts if verdict.item.trace):
        diagnostics += _once_each(builds)
    diagnostics += linter.about_files(units, reported)
    problems = [problem for unit in units for problem in unit.problems]
    return Report(diagnostics, [_checked(verdict) for verdict in reported], problems)


def by_home(verdicts: Iterable[Verdict]) -> Iterable[list[Verdict]]:
    """Overlays and values files render one object several times."""
    groups: dict[object, list[Verdict]] = defaultdict(list)
    for verdict in verdicts:
        groups[home_of(verdict.item)].append(verdict)
    return groups.values()


def _once_each(builds: list[Verdict]) -> Iterator[Diagnostic]:
    """The worst case stands for all."""
    alike: dict[object, list[Diagnostic]] = defaultdict(list)
    for build in builds:
        for finding, item in build.findings:
            alike[item.at[:3], item.rule, item.container, finding.at.path[-1:]].append(item)
    editable = not obstacle_to_fixing([build.item for build in builds])
    for items in alike.values():
        worst = min(items, key=lambda item: SEVERITIES.index(item.severity))
        yield worst._replace(fixable=worst.fixable and editable)


def _checked(verdict: Verdict) -> Checked:
    workload, pod = verdict.subject.workload, verdict.subject.pod
    hooks = [(container.name, container.hook) for container in (*pod.containers, *pod.sidecars)]
    names = workload.kind, workload.namespace or None, workload.name
    return Checked(verdict.file, *names, pod.grace, hooks, workload.partial)
