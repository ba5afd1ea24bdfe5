"""The hooks of the agents' own program: their commands, written and read."""

import re
from collections.abc import Mapping, Sequence

from ..base.settings import OWN_DELAY, from_variables
from .hook import AgentCall, Deregistration, Hook

MOUNT = "/k8s-grace"
PROGRAM = f"{MOUNT}/hook"
_SECONDS = "([0-9]{1,9})"
_OPTIONAL = ("at-least", "max-delay", "quiet", "kill-after")  # in the order of AgentCall's fields
_LEAVE = rf"{PROGRAM} leave --runtime=(\w+) --delay={_SECONDS} --drain={_SECONDS}" + "".join(
    f"(?: --{name}={_SECONDS})?" for name in _OPTIONAL
)
_FOLLOW = f"{PROGRAM} follow --delay={_SECONDS} --kill-after={_SECONDS}"


def agent_command(call: AgentCall) -> list[str]:
    flags = [f"--runtime={call.runtime}", f"--delay={call.delay}", f"--drain={call.drain}"]
    flags += [f"--{name}={value}" for name, value in zip(_OPTIONAL, call[3:], strict=True) if value]
    return [PROGRAM, "leave", *flags]


def follow_command(seconds: int, kill_after: int) -> list[str]:
    return [PROGRAM, "follow", f"--delay={seconds}", f"--kill-after={kill_after}"]


def read_our_command(command: Sequence[str], variables: Mapping[str, str]) -> Hook | None:
    if command[0] != PROGRAM:
        return None
    if match := re.fullmatch(_LEAVE, " ".join(command)):
        runtime, *numbers = match.groups("0")
        return agent_hook(AgentCall(runtime, *map(int, numbers)), variables)
    match = re.fullmatch(_FOLLOW, " ".join(command))
    return follow_hook(int(match[1])) if match else None


def agent_hook(call: AgentCall, variables: Mapping[str, str]) -> Hook:
    """It counts as a sleep of the delay: what it waits beyond that is the app's drain."""
    seconds = max(from_variables(variables, [OWN_DELAY], call.delay), call.at_least)
    return Hook(
        "fixed",
        seconds,
        seconds,
        ("exec", "command"),
        program=PROGRAM,
        deregistration=Deregistration("agent", seconds) if call.runtime == "java" else None,
        agent=call,
    )


def follow_hook(seconds: int) -> Hook:
    """A sidecar's sleep that grows by whatever an agent in its Pod adds to the delay."""
    return Hook("fixed", seconds, seconds, ("exec", "command"), program=PROGRAM, only_sleeps=True)
