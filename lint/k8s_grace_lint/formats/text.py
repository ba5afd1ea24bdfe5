"""Findings as a compiler would print them."""

import re
from collections.abc import Mapping
from typing import TextIO

from k8s_grace_engine.base.wording import counted, printable
from k8s_grace_engine.rules.findings import SEVERITIES

from ..model.report import Diagnostic, Report, title
from ..model.source import Location
from ..terminal import Paint

_USUAL_KINDS = r"^(Secret|ServiceAccount|CustomResourceDefinition)$|Role|Policy$|^PersistentVolume"


def write(report: Report, stream: TextIO) -> None:
    paint = Paint(stream)
    stream.writelines([_diagnostic(item, paint) for item in report.diagnostics])
    write_without_findings(report, stream)


def write_without_findings(report: Report, stream: TextIO) -> None:
    paint = Paint(stream)
    for file, line, message in report.problems:
        where = paint("bold", f"{printable(file)}:{line}:")
        stream.write(f"{where} {paint('error', 'unreadable')}: {printable(message)}\n\n")
    for file, line, kind, name, reason in (unchecked := report.only_listed()):
        where, what = paint("bold", f"{printable(file)}:{line}:"), f"{kind} {name}".strip()
        told = printable(f"{what}: {reason}" if what else reason)
        stream.write(f"{where} {paint('warning', 'not checked')}: {told}\n")
    for file, kind, namespace, name, container, rule in report.stale:
        about = printable(f"{rule} {title(kind, namespace, name)} {container}".rstrip())
        where = paint("bold", f"{printable(file)}:")
        stream.write(f"{where} {paint('note', 'in the baseline, but gone')}: {about}\n")
    stream.write("\n" * bool(unchecked or report.stale) + printable(summary(report)) + "\n")


def _diagnostic(item: Diagnostic, paint: Paint) -> str:
    at = item.at
    where = paint("bold", f"{printable(at.file)}:{at.line}:{at.column}:")
    heading = f"{where} {paint(item.severity, f'{item.severity}[{item.rule}]')}"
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
        f"{f'{heading} {printable(item.subject)}'.rstrip()}\n  {printable(item.message)}\n"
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
        parts = [f"{'Passed' if report.unchecked else 'No findings in'} {workloads}"]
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
    if report.passed_over:
        parts.append(_passed_over(report.passed_over))
    return "; ".join(parts) + "." + f" --strict fails: {report.refusal}." * bool(report.refusal)


def _passed_over(counts: Mapping[str, int]) -> str:
    """Kubernetes' own kinds come last: it is an operator's that may stand for Pods."""
    kinds = sorted(
        counts, key=lambda kind: (bool(re.search(_USUAL_KINDS, kind)), -counts[kind], kind)
    )
    named = ", ".join([kind[:64] for kind in kinds[:4]] + ["..."] * (len(kinds) > 4))
    return f"{counted(len(kinds), 'kind')} with no Pod spec passed over ({named})"
