"""Which Pods' agents may work out a longer delay than the configured one, and how long."""

from ...base.settings import AUTO, OWN_DELAY, Settings
from ...hooks.abilities import ABILITIES
from ...hooks.argv import is_shell
from ...model.workload import Container, Pod, Workload
from ...traffic import Traffic
from ...traffic.purposes import purpose_of
from ..budget import Agent, Budget

# Callers are taken to be gone when no real request has come on a new connection for this long.
QUIET = 5
_IDLE_TOOLS = ("tail", "sleep", "cat", "busybox")


def with_longer_wait(
    budget: Budget, workload: Workload, traffic: Traffic, settings: Settings
) -> Budget:
    """The grace period grows by all that the delay may, so the app keeps its time after SIGTERM.

    Our hooks then end each container when it has had as long after SIGTERM as the usual grace
    period leaves it. So a Pod that needs no extra time takes none.
    """
    assert budget.grace is not None
    extra = min(settings.max_delay - settings.delay, settings.max_grace - budget.grace)
    if extra <= 0 or settings.delay_is_stated or not _ends_in_time(budget, workload, settings):
        return budget
    agents = []
    for container, call in budget.agents:
        quiet = QUIET if _callers_go_away(container, workload, traffic) else 0
        may_register = call.runtime == AUTO or ABILITIES[call.runtime].leaves
        longest = min(call.delay + extra, settings.max_delay) if quiet or may_register else 0
        if longest > call.delay and container.path in traffic.app_paths:
            call = call._replace(max_delay=longest, quiet=quiet)
        agents.append(Agent(container, call._replace(kill_after=budget.grace)))
    most = max(call.max_delay - call.delay for _, call in agents)
    if most <= 0:
        return budget
    return budget._replace(
        grace=budget.grace + most, agents=tuple(agents), usual_grace=budget.grace
    )


def _callers_go_away(container: Container, workload: Workload, traffic: Traffic) -> bool:
    """A StatefulSet's and a DaemonSet's callers want that very Pod, and a consumer that waits
    only takes more jobs."""
    fetches = traffic.workers or purpose_of(container) == "worker"
    return not fetches and workload.family not in ("stateful", "daemon")


def _ends_in_time(budget: Budget, workload: Workload, settings: Settings) -> bool:
    """Whether every container will wait for the app, none for the longer grace period, and each
    keeps the time after SIGTERM that a sleep would leave it."""
    pod = workload.pod
    if ("spot-node", "") in pod.agent_obstacles:  # The hook cannot learn that its time is short.
        return False
    if pod.shares_processes or any(item.name not in settings.proxies for item in pod.sidecars):
        return False
    if any(OWN_DELAY in container.env for container, _ in budget.agents):
        return False
    followers = [container for container, _ in budget.sleeps if _can_follow(container, pod)]
    return len(followers) + len(budget.agents) == len(pod.containers)


def _can_follow(container: Container, pod: Pod) -> bool:
    """Its own profile may forbid our hook, which would leave it with no sleep at all. And a script
    or a `tail` that ignores SIGTERM cannot be ended from within its container."""
    confined = {name for reason, name in pod.agent_obstacles if reason == "own-profile"}
    program = next(iter((*container.command, *container.args)), "")  # busybox takes it from args
    is_script = is_shell(program) or program.rpartition("/")[2] in _IDLE_TOOLS
    return not is_script and confined.isdisjoint(("", container.name))
