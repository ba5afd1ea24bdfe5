"""What the rules found, before it is put into words and lines."""

from collections.abc import Collection
from typing import NamedTuple

from k8s_grace_engine.planning.assessment import Assessment
from k8s_grace_engine.rules import RULES
from k8s_grace_engine.rules.findings import Finding

from .objects import FileFinding, LocatedWorkload, Problem, Unchecked


class Result(NamedTuple):
    """Of checking one workload."""

    located: LocatedWorkload
    file: str  # of its origin
    subject: Assessment
    findings: list[Finding]
    reported: bool  # False: it was built only to keep a fix safe
    muted: Collection[Finding] = ()  # for a fix: the sleep requests that are turned off

    @property
    def may_lose_more(self) -> bool:
        """Whether it has a finding that no fix mends, under a rule that loses requests."""
        return any(not x.fixable and RULES[x.rule].loses_requests for x in self.findings)


class Checked(NamedTuple):
    results: list[Result]
    problems: list[Problem]
    unchecked: list[Unchecked]
    passed_over: list[str]
    files: int
    skipped: int
    fixtures: int
    about_files: Collection[FileFinding] = ()  # what did not render, and comments with no effect
