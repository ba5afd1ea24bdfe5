"""Which containers get the agent that their Pod asks for or inherits, and why the others do not."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...base.fields import Path, is_placeholder
from ...base.settings import AGENTS, NONE, Settings
from ...base.spelling import unknown
from ...hooks.agent import MOUNT
from ...model.annotations import AGENT, SELF_DRAINING
from ...model.runtimes import ARCHITECTURES, INIT_CONTAINER, PRELOAD, VOLUME, WANTED, is_agent_key
from ...model.workload import Container, Pod
from ...traffic import Traffic
from ..budget import grace_limit, is_self_draining, waits_by_itself

UNKNOWN_RUNTIME, UNKNOWN_CONTAINER = "unknown-runtime", "unknown-container"


class Refusal(NamedTuple):
    annotation: str  # "" if the Pod did not ask, and only inherits the setting
    container: str | None
    reason: str  # as a name
    message: str
    help: str


class Choice(NamedTuple):
    runtimes: dict[Path, str]  # by container
    refusals: list[Refusal]


def choose(
    pod: Pod,
    traffic: Traffic,
    settings: Settings,
    left_alone: str = "",
    kept: Mapping[str, str] | None = None,
) -> Choice:
    """`left_alone` is why the webhook will not touch the Pod at all, if it will not.

    `kept` has the agents of an earlier pass, by container. They stay, even if a newcomer has turned
    their container into a companion.
    """
    choice = Choice({}, list(mistakes(pod)))
    for container in pod.containers:
        key = f"{AGENT}.{container.name}"
        if key not in pod.annotations and container.path in traffic.app_paths:
            key = AGENT
        runtime = pod.annotations.get(key, "").lower()
        if key not in pod.annotations:
            inherits = not left_alone and _inherits(pod, container, traffic, settings)
            key, runtime = "", settings.agent if inherits else NONE
        runtime = (kept or {}).get(container.name, runtime)
        if runtime not in WANTED or (container.hook and container.hook.agent):
            continue
        obstacles = _obstacles(pod, container, settings, left_alone, asked=bool(key))
        if obstacle := next(obstacles, None):
            choice.refusals.append(Refusal(key, container.name, *obstacle))
        else:
            choice.runtimes[container.path] = runtime
    return choice


def _inherits(pod: Pod, container: Container, traffic: Traffic, settings: Settings) -> bool:
    """Only an app that needs a sleep does: no sidecar, worker or server that waits by itself."""
    return (
        traffic.level != "none"
        and container.path in traffic.app_paths
        and all(worker.path != container.path for worker in traffic.workers)
        and not waits_by_itself(container, pod, settings)
    )


def mistakes(pod: Pod) -> Iterator[Refusal]:
    names = dict.fromkeys(container.name for container in pod.containers)
    for key, value in pod.annotations.items():
        if not is_agent_key(key) or is_placeholder(value):
            continue
        name = key.partition(".")[2]
        if value.lower() not in AGENTS:
            message = unknown("runtime", value, AGENTS)
            yield Refusal(key, None, UNKNOWN_RUNTIME, f"{key}: {message}", "correct it")
        elif key != AGENT and name not in names and value.lower() != NONE:
            message = unknown("container", name, list(names)[:20])
            advice = "name one of the Pod's containers; an init container gets no agent"
            yield Refusal(key, None, UNKNOWN_CONTAINER, f"{key}: {message}", advice)


def _obstacles(
    pod: Pod, container: Container, settings: Settings, left_alone: str, asked: bool
) -> Iterator[tuple[str, str, str]]:
    hook, remove = container.hook, "remove the annotation"
    found = {reason for reason, name in pod.agent_obstacles if name in ("", container.name)}
    if left_alone:
        yield "left-alone", f"the webhook leaves this Pod alone ({left_alone})", remove
    if pod.windows:
        yield "windows", "there is none for Windows", remove
    if pod.architecture not in ("", *ARCHITECTURES) or "architecture" in found:
        yield "architecture", f"there is one only for {' and '.join(ARCHITECTURES)}", remove
    if is_self_draining(pod):
        yield "self-draining", "the app waits by itself", f"{remove}, or {SELF_DRAINING}"
    if hook and not hook.only_sleeps:
        yield "own-hook", "its preStop hook does more than sleep", "remove that hook"
    if hook and hook.min_seconds + settings.drain + settings.margin > grace_limit(pod, settings):
        yield "own-hook", "its preStop hook sleeps past max-grace", "shorten that hook"
    if pod.reapplied and (hook or "own-preload" in found):
        field = "preStop hook" if hook else PRELOAD
        message = f"changing its {field} would get this bare Pod's next kubectl apply refused"
        yield "bare-pod", message, f"remove the {field}, or use a Deployment"
    if "name-taken" in found:
        names = f"the volume {VOLUME}, the path {MOUNT} or the container {INIT_CONTAINER}"
        yield "name-taken", f"the Pod has its own use for {names}", "rename that"
    if "little-memory" in found:
        yield "little-memory", "its memory limit is below 32 MB", remove
    if "own-profile" in found and not asked:
        message = "its own seccomp or AppArmor profile may forbid our hook"
        yield "own-profile", message, f"try {AGENT} on the Pod itself"
    if not settings.offers_agents:
        advice = "set the chart's agents.image.repository, or --agent-image"
        yield "no-image", "the webhook has no image of the agents", advice
