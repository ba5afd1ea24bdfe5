"""What the formats for CI systems share."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator

from k8s_grace_engine.rules.findings import Severity

from ..model.report import Diagnostic, Report
from ..model.source import Location

UNREADABLE, UNCHECKED = "unreadable", "unchecked"


def everything(report: Report) -> list[Diagnostic]:
    """Not only findings: these formats have no other place that people look at."""
    return report.diagnostics + remarks(report)


def remarks(report: Report) -> list[Diagnostic]:
    """What could not be read, and what was not checked."""
    found = [
        Diagnostic(UNREADABLE, "error", message, "make it valid", Location(file, line, 1))
        for file, line, message in report.problems
    ]
    advice = "render it and pipe it to k8s-grace-lint -, or name it in allow-unchecked"
    refused = set(report.refused)
    for item in report.only_listed():
        file, line, kind, name, reason, mend, *_ = item
        level: Severity = "error" if item in refused else "note"
        about = Diagnostic(
            UNCHECKED, level, f"not checked: {reason}", mend or advice, Location(file, line, 1)
        )
        found.append(about._replace(kind=kind, name=name))
    if report.refusal and refused.isdisjoint(report.only_listed()):
        found.append(
            Diagnostic(
                UNCHECKED,
                "error",
                report.refusal,
                advice if refused else "correct the paths",
                Location(".", 1, 1),
            )
        )
    return found


def fingerprinted(items: list[Diagnostic]) -> Iterator[tuple[Diagnostic, str]]:
    """Each with a name of its own that stays the same when lines move."""
    seen: Counter[object] = Counter()
    for item in items:
        key = item.identity()
        seen[key] += 1
        yield item, hashlib.sha256(ascii((*key, seen[key])).encode()).hexdigest()[:32]


def repository_path(file: str) -> str:
    """From the working directory, which in CI is the checkout; as it is, if it lies outside."""
    relative = os.path.relpath(file)
    return (file if relative.startswith(os.pardir + os.sep) else relative).replace(os.sep, "/")
