"""The time that a Pod needs to stop: the sleeps to add, and the grace period that fits them."""

from collections.abc import Collection, Mapping
from math import ceil
from typing import NamedTuple

from ..base.fields import Path
from ..base.settings import (
    OWN_DELAY,
    OWN_DRAIN,
    PLANNED_DELAY,
    PLANNED_DRAIN,
    Settings,
    from_variables,
)
from ..hooks.hook import AgentCall
from ..model.annotations import SELF_DRAINING
from ..model.workload import Container, Pod
from ..traffic import QUEUE_WORKER, Traffic

BUILT_IN = Settings()  # Drain's defaults are ours
PLANNED_GRACE = "K8S_GRACE_PLANNED_GRACE"
LARGEST_GRACE = 2**63 - 1


class Sleep(NamedTuple):
    container: Container
    seconds: int


class Agent(NamedTuple):
    container: Container
    call: AgentCall


class Budget(NamedTuple):
    sleeps: tuple[Sleep, ...]
    grace: int | None  # None: the Pod's is unknown, so nothing can safely be added
    left_out: tuple[Container, ...]  # they ask for more than max-grace
    # Only the webhook adds these.
    agents: tuple[Agent, ...] = ()
    variables: tuple[tuple[Container, Mapping[str, str]], ...] = ()
    # If not 0, `grace` covers a delay that the agents work out, and the sleeps follow that delay.
    usual_grace: int = 0
    # If not 0, the Pod gets nothing: it would need this grace period, and must keep its own.
    unmet_grace: int = 0


def is_self_draining(pod: Pod) -> bool:
    return pod.annotations.get(SELF_DRAINING, "").lower() == "true"


def own_delay(app: Container, pod: Pod, settings: Settings) -> int:
    """How long an app goes on serving after SIGTERM."""
    if not is_self_draining(pod):
        return app.shutdown.waits
    if app.env.get(OWN_DELAY):  # whose value may be out of sight, and is then taken to be right
        return from_variables(app.env, [OWN_DELAY], settings.delay)
    return from_variables(app.env, [PLANNED_DELAY], BUILT_IN.delay)


def waits_by_itself(app: Container, pod: Pod, settings: Settings) -> bool:
    """Whether it needs no sleep, since it goes on serving after SIGTERM."""
    return is_self_draining(pod) or app.shutdown.waits >= max(settings.delay, 1)


def planned_variables(app: Container, settings: Settings) -> dict[str, str]:
    """What a self-draining app must be told, if it is to wait and drain as planned.

    They are not the app's own variables, which must win even where the webhook cannot see them.
    """
    return {
        planned: str(seconds)
        for own, planned, seconds, built_in in (
            (OWN_DELAY, PLANNED_DELAY, settings.delay, BUILT_IN.delay),
            (OWN_DRAIN, PLANNED_DRAIN, settings.drain, BUILT_IN.drain),
        )
        if not app.env.get(own) and (seconds != built_in or planned in app.env)
    }


def planned_grace(
    app: Container, traffic: Traffic, settings: Settings, grace: int
) -> dict[str, str]:
    """The time from SIGTERM to SIGKILL, in which a self-draining app may wait for its registries.

    It is told only where that allows more than the delay, and nothing else in its Pod stops first.
    """
    hook_seconds, after = app.hook.max_seconds if app.hook else 0, settings.drain + settings.margin
    is_exact = settings.delay_is_stated or app.env.get(OWN_DELAY) or traffic.companions
    if not is_exact and hook_seconds is not None:
        seconds = min(grace - ceil(hook_seconds), settings.max_delay + after)
        if seconds > settings.delay + after:
            return {PLANNED_GRACE: str(seconds)}
    return {PLANNED_GRACE: ""} if PLANNED_GRACE in app.env else {}


def serving_time(app: Container, pod: Pod, settings: Settings, hook_seconds: float) -> float:
    """From deletion until the app stops taking requests, if its hook takes `hook_seconds`."""
    delay = own_delay(app, pod, settings)
    left = app.hook and app.hook.deregistration
    # After /ops/v1/down the drain library counts the hook's time towards its own delay.
    return max(hook_seconds, delay) if left and left.registry == "ops" else hook_seconds + delay


def declared_grace(container: Container, pod: Pod, settings: Settings, hook_seconds: float) -> int:
    """The grace period that its server's own timeout asks for, if max-grace allows it; else 0."""
    if not container.shutdown.needs:
        return 0
    stopped = ceil(serving_time(container, pod, settings, hook_seconds)) + container.shutdown.needs
    limit = grace_limit(pod, settings)
    return min(stopped + settings.margin, limit) if stopped <= limit else 0


def needed_grace(
    container: Container, pod: Pod, traffic: Traffic, settings: Settings, hook_seconds: float
) -> int:
    """The grace period that lets a container stop cleanly after a hook of `hook_seconds`."""
    if container.path not in traffic.app_paths:
        return ceil(hook_seconds) + settings.margin
    serving = serving_time(container, pod, settings, hook_seconds)
    own = from_variables(container.env, [OWN_DRAIN], 0) if is_self_draining(pod) else 0
    return ceil(serving) + max(settings.drain, own) + settings.margin


def grace_limit(pod: Pod, settings: Settings) -> int:
    """The most that a Pod's hooks may ask for. What it has, or would get anyway, is not asking."""
    return max(
        settings.max_grace, pod.grace or 0, settings.delay + settings.drain + settings.margin
    )


def can_sleep(pod: Pod, settings: Settings) -> bool:
    """Windows has no sleep program, so there only the native form works."""
    return settings.native_sleep or not pod.windows


def plan(pod: Pod, traffic: Traffic, settings: Settings, spared: Collection[Path] = ()) -> Budget:
    """What the Pod should have. Containers whose path is in `spared` get no sleep."""
    if pod.grace is None:
        return Budget((), None, ())
    limit = grace_limit(pod, settings)
    needs, left_out, hookless = [pod.grace], [], []
    minimum_wait = longest_wait = 0  # the greatest of each, over the apps
    for container in pod.containers:
        hook, is_app = container.hook, container.path in traffic.app_paths
        if hook is None and not (is_app and waits_by_itself(container, pod, settings)):
            hookless.append(container)
            continue
        least, most = (hook.min_seconds, hook.longest_known) if hook else (0, 0)
        if (need := needed_grace(container, pod, traffic, settings, least)) > limit:
            left_out.append(container)
            longest_wait = max(longest_wait, settings.delay * is_app)
            continue
        needs.append(need)
        if is_app:
            minimum_wait = max(minimum_wait, ceil(serving_time(container, pod, settings, least)))
            unknown = hook is not None and hook.max_seconds is None
            if unknown or needed_grace(container, pod, traffic, settings, most) > limit:
                longest_wait = max(longest_wait, minimum_wait, settings.delay)
            else:
                longest_wait = max(longest_wait, ceil(serving_time(container, pod, settings, most)))

    sleeps: list[Sleep] = []
    if settings.delay > 0 and traffic.level != "none" and can_sleep(pod, settings):
        sleepless = {*spared, *(worker.path for worker in traffic.workers)}
        due = [container for container in hookless if container.path not in sleepless]
        wait = max(settings.delay, minimum_wait)
        sleeps = [Sleep(item, wait) for item in due if item.path in traffic.app_paths]
        if outliving := max(longest_wait, wait if sleeps else 0) + settings.drain:
            sleeps += [Sleep(item, outliving) for item in due if item.path not in traffic.app_paths]
    for container, seconds in sleeps:
        needs += [pod.grace + seconds, needed_grace(container, pod, traffic, settings, seconds)]
    slept = {container.path: seconds for container, seconds in sleeps}
    for item in pod.containers:
        waited = item.hook.min_seconds if item.hook else slept.get(item.path, 0)
        needs.append(declared_grace(item, pod, settings, waited))
    if traffic.reason == QUEUE_WORKER and settings.delay > 0 and can_sleep(pod, settings):
        # The last jobs need the network. A sleep cannot end when they do, so it is a companion's.
        stay = min(settings.delay + settings.drain, max(needs) - settings.margin)
        proxies = [x for x in hookless if x.name in settings.proxies and x.path not in spared]
        sleeps = [Sleep(x, stay) for x in proxies if stay > 0 and x.path not in traffic.app_paths]
    return Budget(tuple(sleeps), min(max(needs), LARGEST_GRACE), tuple(left_out))
