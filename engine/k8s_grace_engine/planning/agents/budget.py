"""The budget of a Pod in which agents' hooks stand in for sleeps."""

from collections.abc import Iterable, Mapping
from math import ceil

from ...base.fields import Path
from ...base.settings import OWN_DRAIN, Settings, from_variables
from ...hooks.agent import agent_hook
from ...hooks.hook import AgentCall
from ...model.workload import Pod
from ...traffic import Traffic
from ..budget import LARGEST_GRACE, Agent, Budget, grace_limit, plan


def plan_with_agents(
    pod: Pod, traffic: Traffic, settings: Settings, runtimes: Mapping[Path, str]
) -> Budget:
    """Each agent waits as long as the sleep that its container has, or would have got."""
    assert pod.grace is not None  # or the Pod is left alone
    # An agent's hook needs no sleep program, so these are planned as if they were native.
    sleeps = plan(pod, traffic, settings._replace(hook="native")).sleeps
    planned = {container.path: seconds for container, seconds in sleeps}
    agents, needs, drain = [], [], settings.drain
    for container in pod.containers:
        if container.path not in runtimes:
            continue
        replaced = ceil(container.hook.min_seconds) if container.hook else 0
        delay = max(planned.get(container.path, settings.delay), replaced)
        call = AgentCall(runtimes[container.path], delay, settings.drain, replaced)
        agents.append(Agent(container, call))
        wait = ceil(agent_hook(call, container.env).min_seconds)
        own_drain = from_variables(container.env, [OWN_DRAIN], settings.drain)
        if wait + own_drain + settings.margin > grace_limit(pod, settings):
            wait, own_drain = delay, settings.drain  # its variables ask for too much
        drain = max(drain, own_drain)
        needs += [pod.grace + wait - replaced, wait + own_drain + settings.margin]

    budget = plan(hooked(pod, agents), traffic, settings._replace(drain=drain))
    grace = min(max(budget.grace or 0, *needs), LARGEST_GRACE)
    return budget._replace(grace=grace, agents=tuple(agents))


def hooked(pod: Pod, agents: Iterable[Agent]) -> Pod:
    hooks = {container.path: agent_hook(call, container.env) for container, call in agents}
    return pod.with_hooks(hooks)
