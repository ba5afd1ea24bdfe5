"""The runtimes that have an agent, and the names under which it lives in a Pod."""

from collections.abc import Mapping
from typing import NamedTuple

from ..hooks.agent import MOUNT
from .annotations import AGENT

NONE = "none"
VOLUME = "k8s-grace"
INIT_CONTAINER = "k8s-grace-agents"
ARCHITECTURES = ("amd64", "arm64")


class Runtime(NamedTuple):
    variable: str
    loader: str  # what the variable must hold
    separator: str
    # The kubelet leaves $(NAME) as text if there is no such variable. Does the app still start?
    survives_text: bool
    fatal_flag: str = ""  # with it, the runtime may refuse to start under any agent


RUNTIMES = {
    # Not JAVA_TOOL_OPTIONS, which images often set: a Pod's variable would replace theirs.
    "java": Runtime(
        "_JAVA_OPTIONS",
        f"-javaagent:{MOUNT}/java/agent.jar",
        " ",
        False,
        "-Djava.system.class.loader",
    ),
    "node": Runtime(
        "NODE_OPTIONS", f"--require {MOUNT}/node/agent.cjs", " ", True, "--experimental-permission"
    ),
    "python": Runtime("PYTHONPATH", f"{MOUNT}/python", ":", True),
}


def is_agent_key(annotation: str) -> bool:
    return annotation == AGENT or annotation.startswith(AGENT + ".")


def asks_for_agent(annotations: Mapping[str, str]) -> bool:
    return bool(annotations) and any(
        is_agent_key(key) and value.lower() in RUNTIMES for key, value in annotations.items()
    )
