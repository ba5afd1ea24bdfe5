"""Report: each finding once, at its line, in the order of files and lines."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from .model.generated import not_ours
from .model.objects import FileFinding, Unchecked
from .model.origins import by_origin
from .model.report import Diagnostic, Report, WorkloadSummary, diagnostic_of, in_builds
from .model.results import Checked, Result
from .policy import Policy

_CONTROLLED = ("deployment", "stateful", "daemon")


def report_of(checked: Checked, policy: Policy) -> Report:
    diagnostics: list[Diagnostic] = []
    for result in (result for result in checked.results if not result.located.trace):
        made = [diagnostic_of(result.located, finding) for finding in result.findings]
        diagnostics += made if not made or _is_plain(result) else _promising(made, [result], policy)
    for builds in by_origin(result for result in checked.results if result.located.trace):
        diagnostics += _promising(list(_once_each(builds)), builds, policy)
    diagnostics += map(_about_file, checked.about_files)
    workloads = [_summary(result) for result in checked.results if result.reported]
    unchecked = [*checked.unchecked, *(_partly(x) for x in checked.results if _is_incomplete(x))]
    counts = checked.files, checked.skipped, unchecked, Counter(checked.passed_over)
    return Report(diagnostics, workloads, checked.problems, *counts, checked.fixtures)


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
        sum(part.fixtures for part in reports),
    )


def with_refusal(report: Report, policy: Policy, renderable: Sequence[str]) -> Report:
    """Whether it fails for what was not checked. `renderable` hold charts or overlays."""
    unaccepted = [item for item in report.unchecked if not policy.allows(item)]
    if policy.strict and unaccepted:
        return report._replace(
            refusal="--strict, and not everything was checked", refused=unaccepted
        )
    is_accepted = bool(report.unchecked) and not unaccepted
    is_empty = not (report.workloads or policy.as_found or is_accepted)
    if policy.strict and is_empty:
        return report._replace(refusal="--strict, and no workload was found")
    if policy.fail_on == "never":
        return report
    if refused := [item for item in unaccepted if item.fails]:
        return report._replace(refusal=refused[0].reason.partition(";")[0], refused=refused)
    reason = "it has charts or overlays, but no workload was checked"
    advice = "see to what was not checked, or accept this directory in allow-unchecked"
    empty = [
        Unchecked(path, 1, "Directory", path, reason, advice, fails=True) for path in renderable
    ]
    if is_empty and (refused := [item for item in empty if not policy.allows(item)]):
        unchecked = [*report.unchecked, *refused]
        return report._replace(
            refusal="no workload was checked", refused=refused, unchecked=unchecked
        )
    return report


def with_nothing_fixable(report: Report) -> Report:
    return report._replace(diagnostics=[d._replace(fixable=False) for d in report.diagnostics])


def _is_plain(result: Result) -> bool:
    """A native sleep in a Pod's only container, which has no hook, harms nothing. Most are such."""
    pod = result.subject.pod
    is_bare = len(pod.containers) == 1 and not (pod.sidecars or pod.containers[0].hook)
    is_hindered = result.may_lose_more or not_ours(result.located.source)
    return is_bare and result.subject.settings.native_sleep and not is_hindered


def _promising(made: list[Diagnostic], builds: list[Result], policy: Policy) -> list[Diagnostic]:
    """Only what --fix will indeed do is called fixable."""
    from .mending import mending_of  # which a run on plain workloads never loads

    if any(item.fixable for item in made) and mending_of(builds, policy).obstacle:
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
            field = tuple(x for x in finding.at.path[-1:] if isinstance(x, str))  # not its place
            key = made.at[:3], made.rule, made.container, field, told
            alike[key].append(made)
    everywhere = {build.located.built_by for build in builds if build.reported}
    for diagnostics in alike.values():
        # If the rest are sound, these make the difference.
        yield in_builds(diagnostics, bool(everywhere - {item.overlay for item in diagnostics}))


def _about_file(found: FileFinding) -> Diagnostic:
    finding, at = found.finding, found.source.locate(found.at)
    made = Diagnostic(finding.rule, finding.severity or "note", finding.message, finding.help, at)
    return made._replace(kind=found.about[0], name=found.about[1]) if found.about else made


def _is_incomplete(result: Result) -> bool:
    """A custom resource's template may be whole without an image: its operator has one."""
    workload = result.subject.workload
    return result.reported and workload.partial and workload.family in _CONTROLLED


def _partly(result: Result) -> Unchecked:
    workload, site = result.subject.workload, result.located.origin
    reason = "it is only partly checked, for lack of a selector or an image"
    line = site.source.line_of(site.indexes[0])
    return Unchecked(result.file, line, workload.kind, workload.name, reason)


def _summary(result: Result) -> WorkloadSummary:
    workload, pod = result.subject.workload, result.subject.pod
    hooks = [(container.name, container.hook) for container in (*pod.containers, *pod.sidecars)]
    names = workload.kind, workload.namespace or None, workload.name
    is_template = workload.partial and not _is_incomplete(result)
    return WorkloadSummary(result.file, *names, pod.grace, hooks, is_template, result.located.scope)
