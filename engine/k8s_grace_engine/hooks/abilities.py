"""What each runtime's agent does that a sleep does not."""

from collections.abc import Callable
from typing import NamedTuple

from ..base.settings import AUTO
from .hook import Hook


class Abilities(NamedTuple):
    # It retires kept-alive connections, and holds SIGTERM back until requests are answered.
    drains: bool
    # Where its hook has --quiet, it serves on while requests still come, up to --max-delay.
    serves_on: bool
    # Where its hook has --max-delay, it also waits as long as the callers of these need.
    leaves: tuple[str, ...] = ()  # registries, as traffic/registries.py names them
    serves_on_for_grpc: bool = True  # grpcio cannot tell its callers to go and serve on


ABILITIES = {
    "java": Abilities(
        drains=True,
        serves_on=True,
        leaves=("Nacos", "Eureka", "Consul", "ZooKeeper", "Dubbo's registry"),
    ),
    "node": Abilities(drains=True, serves_on=True),
    "python": Abilities(drains=True, serves_on=True, serves_on_for_grpc=False),
}


def agent_can(hook: Hook | None, does: Callable[[str, Abilities], bool]) -> bool | None:
    """Whether this hook's agent `does` it. None: that depends on the runtime in the image."""
    runtime = hook.agent.runtime if hook and hook.agent else ""
    if runtime == AUTO:
        return None if any(does(*entry) for entry in ABILITIES.items()) else False
    return runtime in ABILITIES and does(runtime, ABILITIES[runtime])
