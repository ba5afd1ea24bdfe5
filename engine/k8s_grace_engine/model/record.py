"""The annotation in which the webhook records what it did to a Pod."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from ..base.fields import Path, dig, dig_list, dig_texts, whole
from ..hooks.agent import PROGRAM
from ..hooks.hook import Hook, sleep_hook
from .annotations import STATUS
from .workload import Pod

# Version 2 adds `agents`, which its Pods load through their runtime's own variable. In version 3
# the loader does that, and `usualGrace` is new.
VERSION = 3


class Injection(NamedTuple):
    original_grace: int
    grace: int
    sleeps: Mapping[str, int]  # by container
    containers: list[str]  # all that the Pod had
    agents: Mapping[str, str]  # the runtime or "auto", by container
    usual_grace: int = 0  # what `grace` would be without a delay that agents work out; else 0
    version: int = VERSION

    def annotation(self) -> str:
        stored = {
            "version": VERSION,
            "originalGrace": self.original_grace,
            "grace": self.grace,
            "sleeps": self.sleeps,
            "containers": self.containers,
        }
        optional = {"agents": self.agents, "usualGrace": self.usual_grace}
        return json.dumps(stored | {k: v for k, v in optional.items() if v}, separators=(",", ":"))

    def undone(self, pod: Pod) -> Pod:
        """The Pod with the hooks and the grace period that it had before."""
        hooks: dict[Path, Hook | None] = {}
        for container in pod.containers:
            if container.name in self.sleeps:
                hooks[container.path] = None
            elif container.name in self.agents and container.hook and container.hook.agent:
                replaced = container.hook.agent.at_least
                hooks[container.path] = sleep_hook(replaced, native=True) if replaced else None
        return pod.with_hooks(hooks)._replace(grace=self.original_grace)


def recorded_injection(pod: Pod) -> Injection | None:
    """The Pod's record, if the Pod is as it says. Annotations get copied, and Pods edited."""
    if STATUS not in pod.annotations:
        return None
    try:
        stored = json.loads(pod.annotations[STATUS])
    except (ValueError, RecursionError):
        return None
    original, sleeps = whole(dig(stored, "originalGrace")), dig(stored, "sleeps")
    version = whole(dig(stored, "version"))
    if version not in (1, 2, VERSION) or original is None or not isinstance(sleeps, dict):
        return None
    if pod.grace is None or stored.get("grace") != pod.grace or not 0 < original <= pod.grace:
        return None
    hooks = {container.name: container.hook for container in pod.containers}
    seen = dig_list(stored, "containers")
    if not seen or not all(isinstance(name, str) and name in hooks for name in seen):
        return None
    if not all(_is_our_sleep(hooks.get(name), seconds) for name, seconds in sleeps.items()):
        return None
    agents = dig_texts(stored, "agents")
    runtimes = {name: hook.agent.runtime for name, hook in hooks.items() if hook and hook.agent}
    if not agents.items() <= runtimes.items():
        return None
    usual = whole(stored.get("usualGrace")) or 0
    if usual and not original <= usual <= pod.grace:
        return None
    return Injection(original, pod.grace, sleeps, seen, agents, usual, version)


def _is_our_sleep(hook: Hook | None, seconds: object) -> bool:
    """In one of the three forms that the webhook writes."""
    if not (hook and hook.only_sleeps and type(seconds) is int):
        return False
    return hook.min_seconds == seconds and (hook.native or hook.program in ("sleep", PROGRAM))
