"""Findings as a compiler would print them."""

from typing import TextIO

from k8s_grace_engine.findings import SEVERITIES

from ..model.report import Diagnostic, Report
from ..model.source import Location
from ..terminal import Paint, counted, printable


def write(report: Report, stream: TextIO) -> None:
    paint = Paint(stream)
    stream.writelines([_diagnostic(item, paint) for item in report.diagnostics])
    for file, line, message in report.problems:
        where = paint("bold", f"{printable(file)}:{line}:")
        stream.write(f"{where} {paint('error', 'unreadable')}: {printable(message)}\n\n")
    stream.write(summary(report) + "\n")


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
    parts = [f"{', '.join(found) or 'No findings'} in {counted(len(report.workloads), 'workload')}"]
    parts[0] += f" from {read}"
    if partial := sum(workload.partial for workload in report.workloads):
        parts.append(f"{partial} only partly checked, for lack of a selector or an image")
    if fixable := sum(item.fixable for item in report.diagnostics):
        parts.append(f"{fixable} fixable with --fix")
    if report.baselined:
        parts.append(f"{report.baselined} in the baseline")
    if report.problems:
        parts.append(
            f"{counted(len({problem.file for problem in report.problems}), 'file')} unreadable"
        )
    if report.skipped:
        parts.append(f"{counted(report.skipped, 'file')} skipped as not Kubernetes")
    return "; ".join(parts) + "."
