"""A GitLab code quality report."""

import json
from typing import TextIO

from ..model.report import Report
from .ci import everything, fingerprinted, repository_path

_SEVERITIES = {"error": "major", "warning": "minor", "note": "info"}


def write(report: Report, stream: TextIO) -> None:
    issues = [
        {
            "check_name": item.rule,
            "description": item.sentence,
            "severity": _SEVERITIES[item.severity],
            "fingerprint": fingerprint,
            "location": {"path": repository_path(item.at.file), "lines": {"begin": item.at.line}},
        }
        for item, fingerprint in fingerprinted(everything(report))
    ]
    stream.write(json.dumps(issues) + "\n")
