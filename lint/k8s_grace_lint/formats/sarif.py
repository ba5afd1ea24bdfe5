"""SARIF 2.1.0, for code scanning."""

import json
import os
import re
from pathlib import Path
from typing import TextIO
from urllib.parse import quote

from k8s_grace_engine.rules import RULES, Rule

from ..model.report import Diagnostic, Report
from ..model.source import Location
from ..version import version
from .ci import fingerprinted, remarks, repository_path


def write(report: Report, stream: TextIO) -> None:
    driver = {
        "name": "k8s-grace-lint",
        "version": version(),
        "rules": [_rule(rule) for rule in RULES.values()],
    }
    notifications = [
        {"level": item.severity, "message": _message(item.message), "locations": [_place(item.at)]}
        for item in remarks(report)
    ]
    run = {
        "tool": {"driver": driver},
        "columnKind": "unicodeCodePoints",
        "invocations": [
            {
                "executionSuccessful": not report.problems,
                "toolExecutionNotifications": notifications,
            }
        ],
        "results": [_result(*pair) for pair in fingerprinted(report.diagnostics)],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    stream.write(json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}) + "\n")


def _rule(rule: Rule) -> dict[str, object]:
    return {
        "id": rule.name,
        "shortDescription": {"text": rule.summary},
        "help": {"text": rule.manual, "markdown": rule.manual},
        "defaultConfiguration": {"level": rule.severity},
    }


def _result(item: Diagnostic, fingerprint: str) -> dict[str, object]:
    return {
        "ruleId": item.rule,
        "ruleIndex": list(RULES).index(item.rule),
        "level": item.severity,
        "message": _message(item.sentence),
        "locations": [_place(item.at)],
        "relatedLocations": [
            {**_place(at), "message": _message(at.label)} for at in [item.related] if at
        ],
        # GitHub reads only the second. Without it, its action hashes the text from the line on,
        # and a new image tag there opens a new alert.
        "partialFingerprints": {"k8sGrace/v1": fingerprint, "primaryLocationLineHash": fingerprint},
    }


def _message(text: str) -> dict[str, str]:
    # In a message, {0} is a placeholder and [text](target) is a link.
    text = text.replace("{", "{{").replace("}", "}}")
    return {"text": re.sub(r"(?<!\\)(\\*)\]\(", r"\1\1\\](", text)}


def _place(at: Location) -> dict[str, object]:
    path = repository_path(at.file)
    uri = Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(path))
    region = {"startLine": at.line, "startColumn": at.column}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
