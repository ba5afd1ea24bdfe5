"""The report as JSON. Its fields are public: add, but never rename or remove."""

import json
from typing import TextIO

from k8s_grace_engine.hooks.hook import Hook

from ..model.objects import Unchecked
from ..model.report import ENTRY, Diagnostic, Report, WorkloadSummary

VERSION = 1


def write(report: Report, stream: TextIO) -> None:
    """One finding or workload a line, so that it can be written as it is made, and searched."""
    refused = set(report.refused)
    lists = {
        "findings": map(_finding, report.diagnostics),
        "workloads": map(_workload, report.workloads),
        "unreadable": (problem._asdict() for problem in report.problems),
        "unchecked": (_unchecked(item, item in refused) for item in report.unchecked),
        "stale_baseline": (_with_nulls(dict(zip(ENTRY, x, strict=True))) for x in report.stale),
    }
    stream.write(f'{{"version": {VERSION},\n')
    for name, items in lists.items():
        stream.write(f' "{name}": [')
        stream.writelines(
            f"{',' if n else ''}\n  {json.dumps(item)}" for n, item in enumerate(items)
        )
        stream.write("],\n")
    summary = {
        "files": report.files,
        "skipped": report.skipped,
        "workloads": len(report.workloads),
        "errors": report.count("error"),
        "warnings": report.count("warning"),
        "notes": report.count("note"),
        "unchecked": len(report.unchecked),
        "passed_over": dict(sorted(report.passed_over.items())),
        "fixtures": report.fixtures,
        "fails_because": report.refusal or None,
    }
    stream.write(f' "summary": {json.dumps(summary)}}}\n')


def _with_nulls(fields: dict[str, object]) -> dict[str, object]:
    return {name: value or None for name, value in fields.items()}


def _unchecked(item: Unchecked, refused: bool) -> dict[str, object]:
    told = {key: getattr(item, key) for key in ("file", "line", "kind", "name", "reason", "help")}
    return _with_nulls(told) | {"fails": refused}


def _finding(item: Diagnostic) -> dict[str, object]:
    return {
        "rule": item.rule,
        "severity": item.severity,
        "message": item.message,
        "help": item.help,
        "file": item.at.file,
        "line": item.at.line,
        "column": item.at.column,
        "kind": item.kind,
        "namespace": item.namespace,
        "name": item.name,
        "container": item.container,
        "fixable": item.fixable,
        "rests_on": [evidence._asdict() for evidence in item.rests_on],
    }


def _workload(checked: WorkloadSummary) -> dict[str, object]:
    return {
        "file": checked.file,
        "kind": checked.kind,
        "namespace": checked.namespace,
        "name": checked.name,
        "grace": checked.grace,
        "containers": [
            {"name": name, "hook": hook and _hook(hook)} for name, hook in checked.hooks
        ],
    }


def _hook(hook: Hook) -> dict[str, object]:
    return {"kind": hook.kind, "min_seconds": hook.min_seconds, "max_seconds": hook.max_seconds}
