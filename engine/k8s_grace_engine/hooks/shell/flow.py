"""The ways in which a piece of shell may end, each with the time that it may have taken."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from ..effect import UNKNOWN, Status


class Moment(NamedTuple):
    """All the runs that reach one point of a script."""

    least: float
    most: float
    # Shell options are here too, as "-e": "on". Whatever differs between runs is UNKNOWN.
    variables: Mapping[str, str]
    jobs_least: float = 0  # when every background job has ended, at the earliest
    jobs_most: float = 0
    last_job_least: float = 0

    def after(self, least: float, most: float) -> "Moment":
        return self._replace(least=self.least + least, most=self.most + most)

    def assigning(self, values: Mapping[str, str]) -> "Moment":
        return self._replace(variables={**self.variables, **values}) if values else self

    def may_have(self, option: str) -> bool:
        return self.variables.get(f"-{option}", "") != ""

    def surely_has(self, option: str) -> bool:
        return self.variables.get(f"-{option}") == "on"


class Context(NamedTuple):
    tested: bool = False  # its status is looked at, so `set -e` does not apply
    doubt: bool = False  # the script allows for failure here, so any command may fail
    in_loop: bool = False


Ending = Literal[
    "ok", "failed", "exit-ok", "exit-failed", "return-ok", "return-failed", "break", "continue"
]
# No ending at all: it runs for ever.
Flow = dict[Ending, Moment]


def either(a: Moment | None, b: Moment) -> Moment:
    if a is None or a is b:
        return b
    variables = a.variables
    if variables is not b.variables and variables != b.variables:
        variables = {
            name: variables[name] if variables.get(name) == b.variables.get(name) else UNKNOWN
            for name in {*variables, *b.variables}
        }
    return Moment(
        min(a.least, b.least),
        max(a.most, b.most),
        variables,
        min(a.jobs_least, b.jobs_least),
        max(a.jobs_most, b.jobs_most),
        min(a.last_job_least, b.last_job_least),
    )


def add(flow: Flow, ending: Ending, moment: Moment | None) -> None:
    if moment is not None:
        flow[ending] = either(flow.get(ending), moment)


def absorb(flow: Flow, other: Flow) -> None:
    for ending, moment in other.items():
        add(flow, ending, moment)


def take(flow: Flow, *endings: Ending) -> Moment | None:
    """Remove these endings (all, if none is named) from `flow`, and give their union."""
    union = None
    for ending in endings or tuple(flow):
        if ending in flow:
            union = either(union, flow.pop(ending))
    return union


def ending_with(status: Status, moment: Moment, doubt: bool = False) -> Flow:
    if status is Status.FAILS:
        return {"failed": moment}
    if status is Status.ASKS or (doubt and status is Status.ACTS):
        return {"ok": moment, "failed": moment}
    return {"ok": moment}


def status_of(flow: Flow) -> Status:
    failures = [ending.endswith("failed") for ending in flow]
    if not any(failures):
        return Status.ACTS
    return Status.FAILS if all(failures) else Status.ASKS


def status_of_test(holds: bool | None) -> Status:
    return Status.ASKS if holds is None else Status.SUCCEEDS if holds else Status.FAILS
