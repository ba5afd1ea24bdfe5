"""Findings as a compiler would print them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TextIO

from k8s_grace_engine.base.wording import counted, printable
from k8s_grace_engine.rules.findings import SEVERITIES

from ..model.report import Diagnostic, Report, title
from ..model.source import Location
from ..policy import Policy
from ..terminal import Paint

_USUAL_KINDS = r"^(Secret|ServiceAccount|CustomResourceDefinition)$|Role|Policy$|^PersistentVolume"


def write_for_people(report: Report, stream: TextIO, paint: Paint, policy: Policy) -> None:
    concise = policy.format == "concise"
    if policy.statistics:
        stream.writelines(_statistics(report, paint))
    elif policy.fix != "diff" or policy.output:  # a diff would be buried in them
        shown = _one_line if concise else _diagnostic
        stream.writelines([shown(item, paint) for item in report.diagnostics])
    for file, line, message in report.problems:
        where, gap = paint("bold", f"{printable(file)}:{line}:"), "\n" * (not concise)
        stream.write(f"{where} {paint('error', 'unreadable')}: {printable(message)}\n{gap}")
    brief = policy.quiet or policy.statistics
    remarks = [
        *_unchecked(report, paint, brief, concise),
        *(() if brief else _stale(report, paint)),
    ]
    stream.writelines(remarks)
    if report.refusal or not policy.quiet:
        stream.write("\n" * (bool(remarks) and not concise) + printable(summary(report)) + "\n")


def _unchecked(report: Report, paint: Paint, only_refused: bool, concise: bool) -> Iterator[str]:
    """A mend is given once, however many need it."""
    refused, advised = set(report.refused), {""}
    for item in report.only_listed():
        if item in refused or not only_refused:
            where, what = f"{printable(item.file)}:{item.line}:", f"{item.kind} {item.name}".strip()
            label = paint("error" if item in refused else "warning", "not checked")
            told = printable(f"{what}: {item.reason}" if what else item.reason)
            yield f"{paint('bold', where)} {label}: {told}\n"
            if item.help not in advised and not concise:
                advised.add(item.help)
                yield f"  {paint('bold', 'help:')} {printable(item.help)}\n"


def _stale(report: Report, paint: Paint) -> Iterator[str]:
    for file, kind, namespace, name, container, rule, path, release in report.stale:
        about = f"{rule} {title(kind, namespace, name)} {container}".rstrip()
        scope = f" ({' '.join(filter(None, (path, release)))})" if path.strip("*") else ""
        where = paint("bold", f"{printable(file)}:")
        yield f"{where} {paint('note', 'in the baseline, but gone')}: {printable(about + scope)}\n"


def _statistics(report: Report, paint: Paint) -> Iterator[str]:
    counts = Counter((item.rule, item.severity) for item in report.diagnostics)
    fixable = Counter((item.rule, item.severity) for item in report.diagnostics if item.fixable)
    for (rule, level), count in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])):
        more = f" ({fixable[rule, level]} fixable)" if fixable[rule, level] else ""
        yield f"{count:>5}  {paint(level, f'{level:<7}')}  {rule}{more}\n"


def _heading(item: Diagnostic, paint: Paint) -> str:
    where = paint("bold", f"{printable(item.at.file)}:{item.at.line}:{item.at.column}:")
    label = paint(item.severity, f"{item.severity}[{item.rule}]")
    return f"{where} {label} {printable(item.subject)}".rstrip()


def _one_line(item: Diagnostic, paint: Paint) -> str:
    return f"{_heading(item, paint)}{':' * bool(item.subject)} {printable(item.message)}\n"


def _diagnostic(item: Diagnostic, paint: Paint) -> str:
    at = item.at
    width = max(len(str(max(at.line, item.related.line if item.related else 0))), 4) + 1
    excerpts = _excerpt(at, width, item.severity, paint)
    if item.related:
        if item.related.file != at.file:
            excerpts += f"  in {printable(item.related.file)}\n"
        excerpts += _excerpt(item.related, width, "note", paint)
    if item.rests_on:
        excerpts += f"  rests on: {printable(', '.join(map(str, item.rests_on)))}\n"
    advice = printable(item.help) + (" (--fix does this)" if item.fixable else "")
    return (
        f"{_heading(item, paint)}\n  {printable(item.message)}\n"
        f"{excerpts}  {paint('bold', 'help:')} {advice}\n\n"
    )


def _excerpt(at: Location, width: int, style: str, paint: Paint) -> str:
    line = at.excerpt.replace("\t", " ")
    caret = " " * len(printable(line[: at.caret])) + paint(style, f"^ {at.label}".rstrip())
    return (
        f"{paint('dim', f'{at.line:>{width}} |')} {printable(line)}\n"
        f"{paint('dim', ' ' * width + ' |')} {caret}\n"
    )


def summary(report: Report) -> str:
    found = [counted(n, level) for level in SEVERITIES if (n := report.count(level))]
    read = counted(report.files - report.skipped, "file")
    workloads = f"{counted(len(report.workloads), 'workload')} from {read}"
    if found:
        parts = [f"{', '.join(found)} in {workloads}"]
    elif not report.workloads:
        parts = [f"No workload was checked in {read}"]
    else:
        verb = "Checked" if report.refusal else "Passed" if report.unchecked else "No findings in"
        parts = [f"{verb} {workloads}"]
    if unsure := sum(item.unsure for item in report.diagnostics):
        parts.append(f"{unsure} may lose requests, which only k8s-grace status can tell")
    if report.unchecked:
        parts.append(f"{len(report.unchecked)} not checked")
    if partial := sum(workload.partial for workload in report.workloads):
        parts.append(f"{partial} only partly checked, for lack of a selector or an image")
    if fixable := sum(item.fixable for item in report.diagnostics):
        parts.append(f"{fixable} fixable with --fix")
    if report.baselined:
        parts.append(f"{report.baselined} in the baseline")
    if report.stale:
        parts.append(f"{len(report.stale)} in the baseline but gone (--write-baseline drops them)")
    if report.problems:
        parts.append(
            f"{counted(len({problem.file for problem in report.problems}), 'file')} unreadable"
        )
    if report.skipped:
        parts.append(f"{counted(report.skipped, 'file')} skipped as not Kubernetes")
    if report.fixtures:
        parts.append(f"{counted(report.fixtures, 'test fixture')} left alone")
    if report.passed_over:
        parts.append(_passed_over(report.passed_over))
    return "; ".join(parts) + "." + f" The run fails: {report.refusal}." * bool(report.refusal)


def _passed_over(counts: Mapping[str, int]) -> str:
    """Kubernetes' own kinds come last: it is an operator's that may stand for Pods."""
    kinds = sorted(
        counts, key=lambda kind: (bool(re.search(_USUAL_KINDS, kind)), -counts[kind], kind)
    )
    named = ", ".join([kind[:64] for kind in kinds[:4]] + ["..."] * (len(kinds) > 4))
    return f"{counted(len(kinds), 'kind')} with no Pod spec passed over ({named})"
