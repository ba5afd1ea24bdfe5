"""Print: one module for each format, with `write(report, stream)`."""

import sys
from importlib import import_module

from ..model.report import Report
from ..model.results import Result
from ..policy import Policy

FORMATS = ("text", "json", "sarif", "github", "gitlab", "junit")


def write_report(report: Report, results: list[Result], policy: Policy) -> None:
    # Where standard output carries a manifest or a diff, the report must stay out of it.
    taken = policy.fix == "diff" or (policy.fix == "write" and policy.reads_stdin)
    stream = sys.stderr if taken else sys.stdout
    if policy.timeline:
        from .timeline import write_timelines

        write_timelines(results, stream)
    module = import_module(f".{policy.format}", __package__)
    beside_a_diff = policy.fix == "diff" and policy.format == "text"
    (module.write_without_findings if beside_a_diff else module.write)(report, stream)
    stream.flush()
