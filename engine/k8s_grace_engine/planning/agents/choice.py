"""Which containers get the agent that their Pod asks for, and why the others do not."""

from collections.abc import Iterator
from typing import NamedTuple

from ...base.fields import Path, is_placeholder
from ...base.settings import Settings
from ...base.spelling import unknown
from ...hooks.agent import MOUNT
from ...model.annotations import AGENT, SELF_DRAINING
from ...model.runtimes import ARCHITECTURES, INIT_CONTAINER, NONE, RUNTIMES, VOLUME, is_agent_key
from ...model.workload import Container, Pod
from ...traffic import Traffic
from ..budget import grace_limit, is_self_draining

UNKNOWN_RUNTIME, UNKNOWN_CONTAINER = "unknown-runtime", "unknown-container"


class Refusal(NamedTuple):
    annotation: str
    container: str | None
    reason: str  # as a name
    message: str
    help: str


class Choice(NamedTuple):
    runtimes: dict[Path, str]  # by container
    refusals: list[Refusal]


def choose(pod: Pod, traffic: Traffic, settings: Settings, left_alone: str = "") -> Choice:
    """`left_alone` is why the webhook will not touch the Pod at all, if it will not."""
    choice = Choice({}, list(mistakes(pod)))
    for container in pod.containers:
        key = f"{AGENT}.{container.name}"
        if key not in pod.annotations and container.path in traffic.app_paths:
            key = AGENT
        runtime = pod.annotations.get(key, "").lower()
        if runtime not in RUNTIMES or (container.hook and container.hook.agent):
            continue
        obstacles = _obstacles(pod, container, runtime, settings, left_alone)
        if obstacle := next(obstacles, None):
            choice.refusals.append(Refusal(key, container.name, *obstacle))
        else:
            choice.runtimes[container.path] = runtime
    return choice


def mistakes(pod: Pod) -> Iterator[Refusal]:
    names = dict.fromkeys(container.name for container in pod.containers)
    for key, value in pod.annotations.items():
        if not is_agent_key(key) or is_placeholder(value):
            continue
        name = key.partition(".")[2]
        if value.lower() not in (*RUNTIMES, NONE):
            message = unknown("runtime", value, [*RUNTIMES, NONE])
            yield Refusal(key, None, UNKNOWN_RUNTIME, f"{key}: {message}", "correct it")
        elif key != AGENT and name not in names and value.lower() != NONE:
            message = unknown("container", name, list(names)[:20])
            advice = "name one of the Pod's containers; an init container gets no agent"
            yield Refusal(key, None, UNKNOWN_CONTAINER, f"{key}: {message}", advice)


def _obstacles(
    pod: Pod, container: Container, runtime: str, settings: Settings, left_alone: str
) -> Iterator[tuple[str, str, str]]:
    hook, variable = container.hook, RUNTIMES[runtime].variable
    remove = "remove the annotation"
    if left_alone:
        yield "left-alone", f"the webhook leaves this Pod alone ({left_alone})", remove
    if pod.windows:
        yield "windows", "there is none for Windows", remove
    if pod.architecture not in ("", *ARCHITECTURES):
        yield "architecture", f"there is one only for {' and '.join(ARCHITECTURES)}", remove
    if is_self_draining(pod):
        yield "self-draining", "the app waits by itself", f"{remove}, or {SELF_DRAINING}"
    if hook and not hook.only_sleeps:
        yield "own-hook", "its preStop hook does more than sleep", "remove that hook"
    if hook and hook.min_seconds + settings.drain + settings.margin > grace_limit(pod, settings):
        yield "own-hook", "its preStop hook sleeps past max-grace", "shorten that hook"
    if pod.has_agent_names:
        names = f"the volume {VOLUME}, the path {MOUNT} or the container {INIT_CONTAINER}"
        yield "name-taken", f"the Pod has its own use for {names}", "rename that"
    if variable in container.optional_variables and not RUNTIMES[runtime].survives_text:
        message = f"its {variable} is optional, and extending it while it is absent stops the app"
        yield "optional-variable", message, "remove optional: true"
    words = (*container.command, *container.args, *container.env.values())
    if (flag := RUNTIMES[runtime].fatal_flag) and any(flag in word for word in words):
        yield "fatal-flag", f"with {flag}, an agent may keep it from starting", remove
    if not settings.offers_agents:
        advice = "set the chart's agents.image.repository, or --agent-image"
        yield "no-image", "the webhook has no image of the agents", advice
