"""The annotation in which the webhook records what it did to a Pod."""

from collections.abc import Mapping
from typing import NamedTuple

import orjson

from ..base.fields import dig, dig_list, dig_texts, whole
from ..hooks.hook import sleep_hook
from .annotations import STATUS
from .workload import Pod

# Version 2 adds `agents`. A Pod with none still gets version 1, which the first release can read.
_VERSIONS = (1, 2)


class Injection(NamedTuple):
    original_grace: int
    grace: int
    sleeps: Mapping[str, int]  # by container
    containers: list[str]  # all that the Pod had
    agents: Mapping[str, str]  # the runtime, by container

    def annotation(self) -> str:
        stored = {
            "version": 2 if self.agents else 1,
            "originalGrace": self.original_grace,
            "grace": self.grace,
            "sleeps": self.sleeps,
            "containers": self.containers,
        }
        return orjson.dumps(stored | {"agents": self.agents} if self.agents else stored).decode()


def recorded_injection(pod: Pod) -> Injection | None:
    """The Pod's record, if the Pod is as it says. Annotations get copied, and Pods edited."""
    if STATUS not in pod.annotations:
        return None
    try:
        stored = orjson.loads(pod.annotations[STATUS])
    except orjson.JSONDecodeError:
        return None
    original, sleeps = whole(dig(stored, "originalGrace")), dig(stored, "sleeps")
    if dig(stored, "version") not in _VERSIONS or original is None or not isinstance(sleeps, dict):
        return None
    if pod.grace is None or stored.get("grace") != pod.grace or not 0 < original <= pod.grace:
        return None
    hooks = {container.name: container.hook for container in pod.containers}
    seen = dig_list(stored, "containers")
    if not seen or not all(isinstance(name, str) and name in hooks for name in seen):
        return None
    for name, seconds in sleeps.items():
        ours = type(seconds) is int and (sleep_hook(seconds, True), sleep_hook(seconds, False))
        if not ours or hooks.get(name) not in ours:
            return None
    agents = dig_texts(stored, "agents")
    runtimes = {name: hook.agent.runtime for name, hook in hooks.items() if hook and hook.agent}
    if (stored["version"] == 2) != bool(agents) or not agents.items() <= runtimes.items():
        return None
    return Injection(original, pod.grace, sleeps, seen, agents)
