"""What the formats for CI systems share."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator

from ..model.report import Diagnostic, Report
from ..model.source import Location

UNREADABLE = "unreadable"


def everything(report: Report) -> list[Diagnostic]:
    """Unreadable manifests too: these formats have no other place that people look at."""
    return report.diagnostics + [
        Diagnostic(UNREADABLE, "error", message, "make it valid", Location(file, line, 1))
        for file, line, message in report.problems
    ]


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
