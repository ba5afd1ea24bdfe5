"""Print: one module for each format. Those for programs have `write(report, stream)`."""

import sys
from importlib import import_module
from io import StringIO
from typing import TextIO

from k8s_grace_engine.base.settings import SettingError

from ..files import replace_file
from ..model.report import Report
from ..model.results import Result
from ..policy import Policy
from ..terminal import Paint

FORMATS = ("text", "concise", "json", "sarif", "github", "gitlab", "junit")


def write_report(report: Report, results: list[Result], policy: Policy) -> None:
    """Raises SettingError."""
    if policy.output:
        _write(report, results, policy, held := StringIO())
        try:
            replace_file(policy.output, [held.getvalue().encode(errors="backslashreplace")])
        except OSError as error:
            raise SettingError(f"--output {policy.output}: {error.strerror}") from None
        return
    # Where standard output carries a manifest or a diff, the report must stay out of it.
    taken = policy.fix == "diff" or (policy.fix == "write" and policy.reads_stdin)
    _write(report, results, policy, sys.stderr if taken else sys.stdout)


def _write(report: Report, results: list[Result], policy: Policy, stream: TextIO) -> None:
    paint = Paint(stream, policy.color)
    if policy.timeline:
        from .timeline import write_timelines

        write_timelines(results, stream, paint)
    if policy.format in ("text", "concise"):
        from .text import write_for_people

        write_for_people(report, stream, paint, policy)
    else:
        import_module(f".{policy.format}", __package__).write(report, stream)
    stream.flush()
