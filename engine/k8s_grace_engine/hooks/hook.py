"""What is known of one preStop hook."""

from typing import Literal, NamedTuple

from ..base.fields import Path

Kind = Literal["fixed", "bounded-loop", "unbounded-loop", "opaque", "broken"]


class Deregistration(NamedTuple):
    registry: str
    then_at_most: float  # the longest that the hook goes on afterwards; inf if unknown


class AgentCall(NamedTuple):
    """The flags of an agent's hook."""

    runtime: str
    delay: int
    drain: int
    at_least: int  # the sleep that it replaced
    max_delay: int = 0  # it waits up to this long for a registry's callers; 0: the delay is exact
    quiet: int = 0  # it also waits until no request has come for this long
    kill_after: int = 0  # the Pod's usual grace period, if it has a longer one for that wait


class Hook(NamedTuple):
    kind: Kind
    min_seconds: float  # it certainly waits this long
    max_seconds: float | None  # None: unknown
    field: Path = ()  # from preStop to the field that decides the wait
    native: bool = False
    program: str = ""  # what an exec hook needs in the image
    problem: str = ""  # why it is broken
    advice: str = ""
    endless: bool = False
    stops_server: bool = False
    stops_before_waiting: bool = False
    deregistration: Deregistration | None = None
    only_sleeps: bool = False
    agent: AgentCall | None = None
    sleeps_and_logs: bool = False  # it may print, or take its seconds from a variable

    @property
    def only_waits(self) -> bool:
        """It certainly tells neither the app nor a registry that the Pod is going."""
        return self.only_sleeps or self.sleeps_and_logs

    @property
    def longest_known(self) -> float:
        return self.min_seconds if self.max_seconds is None else self.max_seconds


def sleep_hook(seconds: int, native: bool) -> Hook:
    if native:
        return Hook("fixed", seconds, seconds, ("sleep", "seconds"), native=True, only_sleeps=True)
    return Hook("fixed", seconds, seconds, ("exec", "command"), program="sleep", only_sleeps=True)
