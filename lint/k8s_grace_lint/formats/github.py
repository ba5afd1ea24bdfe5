"""Workflow commands, which GitHub shows as annotations on a pull request."""

from typing import TextIO

from k8s_grace_engine.base.wording import printable

from ..model.report import Report
from .ci import everything, repository_path

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}


def write(report: Report, stream: TextIO) -> None:
    for item in everything(report):
        file = _data(repository_path(item.at.file)).replace(":", "%3A").replace(",", "%2C")
        properties = f"file={file},line={item.at.line},col={item.at.column},title={item.rule}"
        stream.write(f"::{_COMMANDS[item.severity]} {properties}::{_data(item.sentence)}\n")


def _data(text: str) -> str:
    return printable(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))
