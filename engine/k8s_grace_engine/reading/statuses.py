"""What a Pod's status says of its containers: how each ended, and what our own steps found."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from math import inf
from typing import NamedTuple

from ..base.fields import dig, dig_list, dig_text, whole
from ..base.settings import AUTO, NONE
from ..hooks.agent import PROGRAM
from ..model.runtimes import INSPECTOR

# Timestamps are cut to whole seconds, and come from two machines' clocks.
CLOCK_SLACK = 2
_SIGKILL = 128 + 9
# Our hook cannot send SIGKILL to a first process. One with no loader gets SIGINT, SIGQUIT and
# SIGABRT in turn, and a Go program exits with 2 on those.
_ENDED_BY_OUR_HOOK = (_SIGKILL, 128 + 2, 128 + 3, 128 + 6, 2)
_OUR_LINE = "k8s-grace: "
_LONGEST_MESSAGE = 4096  # the kubelet's limit


class HookReport(NamedTuple):
    """What an agent's hook left in its container's termination message."""

    runtime: str  # "none": no process of a runtime with an agent ran
    agent: str  # "answered", "silent" or "aside"; "" with no runtime
    waited: float
    in_flight: int
    last_request: float | None  # seconds from the hook's start, on a new connection
    uncounted: str  # listening ports whose work no agent counts, with commas
    reason: str
    mend: str


class Exit(NamedTuple):
    container: str
    code: int | None  # None: it has not ended, or the kubelet lost track of it
    reason: str = ""
    at: float | None = None
    report: HookReport | None = None  # its absence proves nothing: the app may have replaced it
    # Where the grace period was raised for a delay that agents work out, our hook ends the
    # container in the kubelet's place, and no sooner than this long after the deletion.
    time_allowed: float = inf

    @property
    def has_ended(self) -> bool:
        return self.code is not None or bool(self.reason)

    @property
    def got_sigkill(self) -> bool:
        """From anything but a lack of memory."""
        return self.code == _SIGKILL and self.reason != "OOMKilled"

    def ran_out_of_grace(self, took: float, grace: int) -> bool:
        """`took` is the time from the Pod's deletion until this end."""
        if self.code in _ENDED_BY_OUR_HOOK and took + CLOCK_SLACK >= self.time_allowed:
            return self.reason != "OOMKilled"
        return self.got_sigkill and took + CLOCK_SLACK >= grace


class Inspection(NamedTuple):
    """What the init step found in one container's image."""

    runtime: str  # "none": it has none with an agent. "auto": the step has not said
    stood_aside: bool = False
    reason: str = ""
    mend: str = ""

    @property
    def agent(self) -> str:
        """The runtime whose agent is at work, or "none"."""
        return NONE if self.stood_aside else self.runtime


def timestamp(document: object, *path: str) -> float | None:
    try:
        seconds = datetime.fromisoformat(dig_text(document, *path)).timestamp()
    except ValueError:
        return None
    return seconds if seconds > 0 else None  # a runtime's "never" is 1970


def container_statuses(status: object) -> dict[str, object]:
    """By name, with those of init containers."""
    keys = ("initContainerStatuses", "containerStatuses")
    return {dig_text(entry, "name"): entry for key in keys for entry in dig_list(status, key)}


def exits_in(document: object) -> tuple[Exit, ...]:
    """One for each of a Pod's containers and native sidecars."""
    statuses, spec = container_statuses(dig(document, "status")), dig(document, "spec")
    sidecars = [x for x in dig_list(spec, "initContainers") if dig(x, "restartPolicy") == "Always"]
    flags = {
        dig_text(x, "name"): _hook_flags(x) for x in (*dig_list(spec, "containers"), *sidecars)
    }
    exits = [_exit(name, dig(statuses.get(name), "state", "terminated")) for name in flags]
    # What one hook adds to its delay, all of them add to the time that they allow.
    added = [
        end.report.waited - own.get("delay", 0) - own.get("drain", 0)
        for end, own in zip(exits, flags.values(), strict=True)
        if end.report
    ]
    return tuple(
        end._replace(time_allowed=own.get("kill-after", inf) + max([0, *added]))
        for end, own in zip(exits, flags.values(), strict=True)
    )


def _hook_flags(container: object) -> dict[str, float]:
    """Those that are numbers, if its preStop hook is ours."""
    command = dig_list(container, "lifecycle", "preStop", "exec", "command")
    words = (str(word).partition("=") for word in command if command[0] == PROGRAM)
    return {name[2:]: number for name, _, value in words if (number := _number(value))}


def _exit(container: str, end: object) -> Exit:
    reason = dig_text(end, "reason")
    if reason == "ContainerStatusUnknown":  # for which the kubelet makes up the code 137
        return Exit(container, None, reason)
    code, at = whole(dig(end, "exitCode")), timestamp(end, "finishedAt")
    return Exit(container, code, reason, at, _hook_report(end))


def _hook_report(end: object) -> HookReport | None:
    # The message may be the end of the log, in which an agent's own lines have the same prefix.
    for said in _our_lines(end):
        if said.get("runtime") and (waited := _number(said.get("waited"))) is not None:
            return HookReport(
                said["runtime"],
                said.get("agent", ""),
                waited,
                int(_number(said.get("in-flight")) or 0),
                _number(said.get("last-request")),
                *(said.get(name, "") for name in ("uncounted", "reason", "mend")),
            )
    return None


def _number(text: str | None) -> float | None:
    return float(text) if text and re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text) else None


def inspections_in(document: object) -> dict[str, Inspection]:
    """By container, for each that has an agent's hook. Pods of release 0.2.0 have no such step."""
    steps = dig_list(document, "spec", "initContainers")
    if not any(dig_text(step, "name").startswith(INSPECTOR) for step in steps):
        return {}
    found = {
        dig_text(item, "name"): Inspection(AUTO)
        for item in dig_list(document, "spec", "containers")
        if dig_list(item, "lifecycle", "preStop", "exec", "command")[:2] == [PROGRAM, "leave"]
    }
    for name, entry in container_statuses(dig(document, "status")).items():
        for said in (
            _our_lines(dig(entry, "state", "terminated")) if name.startswith(INSPECTOR) else ()
        ):
            if said.get("container") in found and said.get("runtime"):
                why = said.get("reason", ""), said.get("mend", "")
                found[said["container"]] = Inspection(
                    said["runtime"], said.get("agent") == "aside", *why
                )
    return found


def _our_lines(terminated: object) -> Iterator[dict[str, str]]:
    """The NAME=VALUE words of each line in a termination message that has our prefix."""
    for line in dig_text(terminated, "message")[:_LONGEST_MESSAGE].splitlines():
        if line.startswith(_OUR_LINE):
            with suppress(ValueError):  # a quote that is not closed
                words = (word.partition("=") for word in shlex.split(line))
                yield {name: value for name, equals, value in words if equals}
