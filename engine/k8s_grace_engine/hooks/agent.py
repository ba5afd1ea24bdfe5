"""The agents' hook: its command, written and read."""

import re
from collections.abc import Mapping, Sequence

from ..base.settings import OWN_DELAY, from_variables
from .hook import AgentCall, Deregistration, Hook

MOUNT = "/k8s-grace"
PROGRAM = f"{MOUNT}/hook"
_COMMAND = (
    rf"{PROGRAM} leave --runtime=(\w+) --delay=([0-9]{{1,9}}) --drain=([0-9]{{1,9}})"
    r"(?: --at-least=([0-9]{1,9}))?"
)


def agent_command(call: AgentCall) -> list[str]:
    flags = [f"--runtime={call.runtime}", f"--delay={call.delay}", f"--drain={call.drain}"]
    return [PROGRAM, "leave", *flags, *[f"--at-least={call.at_least}"] * bool(call.at_least)]


def read_agent_command(command: Sequence[str]) -> AgentCall | None:
    match = command[0] == PROGRAM and re.fullmatch(_COMMAND, " ".join(command))
    return AgentCall(match[1], int(match[2]), int(match[3]), int(match[4] or 0)) if match else None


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
