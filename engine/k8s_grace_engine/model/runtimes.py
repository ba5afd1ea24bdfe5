"""The names under which the agents live in a Pod, and the annotations that ask for one."""

from collections.abc import Mapping

from ..base.settings import AUTO, RUNTIMES
from .annotations import AGENT

VOLUME = "k8s-grace"
INIT_CONTAINER = "k8s-grace-agents"
INSPECTOR = "k8s-grace-inspect-"  # and the name of the container whose image it looks at
PRELOAD = "LD_PRELOAD"
ARCHITECTURES = ("amd64", "arm64")
WANTED = (AUTO, *RUNTIMES)


def is_agent_key(annotation: str) -> bool:
    return annotation == AGENT or annotation.startswith(AGENT + ".")


def asks_for_agent(annotations: Mapping[str, str]) -> bool:
    return bool(annotations) and any(
        is_agent_key(key) and value.lower() in WANTED for key, value in annotations.items()
    )
