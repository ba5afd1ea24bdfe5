"""What running a command or a script does, in the terms that the reader cares about."""

from collections.abc import Mapping
from enum import Enum
from math import inf
from typing import NamedTuple

# Stands in a word for a part whose value cannot be known. No real argument holds a NUL.
UNKNOWN = "\0"
OWN_PID = UNKNOWN + "$"
JOB_PID = UNKNOWN + "!"

# The shell parser's cost is more than linear in the length of a script.
MAX_HOOK_CHARACTERS = 4096


class Environment(NamedTuple):
    variables: Mapping[str, str]
    # With envFrom, or after a sourced file, a variable that we have not seen may still be set.
    open: bool = False


class Status(Enum):
    SUCCEEDS = "succeeds"
    FAILS = "fails"
    ASKS = "asks"  # a test, or something unknown: either way
    ACTS = "acts"  # taken to succeed, unless the script allows for its failure


class Event(NamedTuple):
    # wait, stop, request, opaque, bounded-loop, unbounded-loop, deregister, or abort: a signal
    # that may hit the hook's own processes
    name: str
    at: float = 0  # seconds that have certainly passed
    detail: str = ""


class Mistake(NamedTuple):
    message: str
    advice: str


class Effect(NamedTuple):
    least: float = 0
    most: float = 0  # inf: unknown
    status: Status = Status.ACTS
    events: tuple[Event, ...] = ()
    endless: bool = False
    problem: Mistake | None = None


OPAQUE = Effect(0, inf, Status.ASKS, (Event("opaque"),))


def waiting(seconds: float) -> Effect:
    if seconds == inf:
        return Effect(0, inf, Status.SUCCEEDS, (Event("wait"),), endless=True)
    return Effect(seconds, seconds, Status.SUCCEEDS, (Event("wait"),))


def broken(message: str, advice: str, most: float = 0) -> Effect:
    return Effect(0, most, Status.FAILS, problem=Mistake(message, advice))


class TooComplex(Exception):
    """The hook is past what we can, or will, work out."""


class Fuel:
    """The work that one hook may cost, shared with the scripts nested in it."""

    def __init__(self, steps: int) -> None:
        self.steps = steps

    def burn(self, steps: int = 1) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise TooComplex
