"""A workload together with all that has been concluded about it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from ..base.fields import Path
from ..base.settings import NONE, Settings, for_namespace, for_pod
from ..hooks.agent import follow_hook
from ..hooks.hook import sleep_hook
from ..inventory import EMPTY, Inventory
from ..model.annotations import WARM_UP
from ..model.platforms import is_platform_namespace
from ..model.variables import with_config_maps
from ..model.workload import DEFAULT_GRACE, Container, Pod, Workload
from ..traffic import QUEUE_WORKER, Traffic, injection_choice, traffic_to
from ..traffic.lags import Lag, routing_lag
from ..traffic.meshes import PlainProxy, plain_proxy
from .budget import (
    Budget,
    grace_limit,
    is_self_draining,
    needed_grace,
    plan,
    planned_grace,
    planned_variables,
    serving_time,
)

if TYPE_CHECKING:  # A workload that asks for no agent and no warm-up loads neither.
    from .agents.choice import Refusal
    from .warm_up import Mistake, WarmUp


class Assessment(NamedTuple):
    workload: Workload
    settings: Settings  # with the Pod's annotations applied
    refused: Mapping[str, str]  # annotation -> why it was not applied
    traffic: Traffic
    budget: Budget
    inventory: Inventory
    namespace_refused: Mapping[str, str] = {}  # the same, of its Namespace's annotations

    @property
    def pod(self) -> Pod:
        return self.workload.pod

    def needed_grace(self, container: Container, hook_seconds: float) -> int:
        return needed_grace(container, self.pod, self.traffic, self.settings, hook_seconds)

    def minimum_wait(self, app: Container) -> float:
        """From its Pod's deletion, the app goes on serving for at least this long."""
        hook_seconds = app.hook.min_seconds if app.hook else 0
        return serving_time(app, self.pod, self.settings, hook_seconds)

    def routing_lag(self) -> Lag:
        return routing_lag(self.workload, self.traffic, self.settings)

    def plain_proxy(self) -> PlainProxy | None:
        return plain_proxy(self.workload, self.settings, self.inventory)

    def warm_up(self) -> "tuple[WarmUp | None, list[Mistake]]":
        if WARM_UP not in self.pod.annotations:
            return None, []
        from .warm_up import plan_warm_up

        return plan_warm_up(self.pod, self.traffic, self.settings, why_left_alone(self))

    def may_have_grace(self, seconds: int) -> bool:
        return seconds <= grace_limit(self.pod, self.settings)


def assess(workload: Workload, settings: Settings, inventory: Inventory = EMPTY) -> Assessment:
    settings, namespace_refused = in_namespace(workload, settings, inventory)
    refused: dict[str, str] = {}
    if workload.pod.annotations:
        settings, refused = for_pod(settings, workload.pod.annotations)
    pod = with_config_maps(workload.pod, lambda name: inventory.config_map(workload, name))
    if pod is not workload.pod:
        workload = workload._replace(pod=pod)
    traffic = traffic_to(workload, settings, inventory)
    budget = plan(pod, traffic, settings)
    return Assessment(workload, settings, refused, traffic, budget, inventory, namespace_refused)


def in_namespace(
    workload: Workload, settings: Settings, inventory: Inventory
) -> tuple[Settings, dict[str, str]]:
    """The settings under its Namespace's annotations, and for each that is left out, why."""
    namespace = inventory.namespace_of(workload)
    return for_namespace(settings, namespace.data) if namespace else (settings, {})


def why_left_alone(subject: Assessment) -> str:
    """Why the webhook does not touch these Pods, as a name; "" if it does."""
    if is_platform_namespace(subject.workload.namespace):
        return "system-namespace"
    if injection_choice(subject.workload) == "false":
        return "opted-out"
    # A queue worker may still need a longer grace period, or a proxy that outlives it.
    budget, reason = subject.budget, subject.traffic.reason
    needs_more = budget.sleeps or budget.grace != subject.pod.grace
    if reason and not (reason == QUEUE_WORKER and needs_more):
        return reason
    if subject.pod.grace is None:
        return "partial"
    if subject.pod.grace == 0:
        return "zero-grace"
    return "zero-delay" if subject.settings.delay == 0 else ""


def assess_for_webhook(
    workload: Workload, settings: Settings, kept: Mapping[str, str] | None = None
) -> tuple[Assessment, list["Refusal"]]:
    """With the budget that the webhook gives it, and why any agent that it asks for is refused."""
    subject = assess(workload, settings)
    pod = subject.pod
    if not (pod.annotations or pod.grace_source) and settings.agent == NONE:
        return subject, []
    from .agents.choice import choose

    runtimes, refusals = choose(
        pod, subject.traffic, subject.settings, why_left_alone(subject), kept
    )
    budget = _planned(subject, pod, subject.settings, runtimes)
    if pod.grace_source and pod.grace and budget.grace != pod.grace:
        budget = _within_its_grace(subject, runtimes, budget)
    if budget.variables:
        told = [
            (
                app,
                {
                    **values,
                    **planned_grace(app, subject.traffic, subject.settings, budget.grace or 0),
                },
            )
            for app, values in budget.variables
        ]
        budget = budget._replace(variables=tuple(told))
    return subject._replace(budget=budget), refusals


def _planned(
    subject: Assessment, pod: Pod, settings: Settings, runtimes: Mapping[Path, str]
) -> Budget:
    traffic = subject.traffic
    if runtimes:
        from .agents.budget import plan_with_agents
        from .agents.longer_wait import with_longer_wait

        budget = plan_with_agents(pod, traffic, settings, runtimes)
        return with_longer_wait(budget, subject.workload, traffic, settings)
    if is_self_draining(pod):
        told = tuple((app, planned_variables(app, settings)) for app in traffic.apps)
        return plan(pod.with_variables(told), traffic, settings)._replace(variables=told)
    return subject.budget if pod is subject.pod else plan(pod, traffic, settings)


def _within_its_grace(subject: Assessment, runtimes: Mapping[Path, str], raising: Budget) -> Budget:
    """A Pod's grace period cannot change, so one that we raised would refuse its own manifest."""
    pod, limit = subject.pod, grace_limit(subject.pod, subject.settings)
    exact = subject.settings._replace(max_delay=0, max_grace=limit)
    least = _planned(subject, pod._replace(grace=1), exact, runtimes).grace or 0
    if least <= (pod.grace or 0):
        return _planned(subject, pod, exact, runtimes)._replace(grace=pod.grace)
    if pod.grace_source == "created" and pod.grace == DEFAULT_GRACE:
        return raising  # its manifest most likely says nothing
    return Budget((), pod.grace, raising.left_out, unmet_grace=least)


def as_injected(workload: Workload, settings: Settings) -> Workload:
    """The workload as its Pods will be once the webhook, which sees no Services, has had them."""
    subject, _ = assess_for_webhook(workload, settings)
    if why_left_alone(subject) or _refused_before_any_pod(workload):
        return workload
    return workload._replace(pod=_with_budget(subject))


def once_patched(subject: Assessment) -> Assessment:
    """For what `assess_for_webhook` gives. A patch does not change who takes traffic."""
    pod = _with_budget(subject)
    workload, traffic = subject.workload._replace(pod=pod), subject.traffic.among(pod.containers)
    budget = Budget((), pod.grace, subject.budget.left_out)
    return subject._replace(workload=workload, traffic=traffic, budget=budget)


def _with_budget(subject: Assessment) -> Pod:
    pod, budget = subject.pod, subject.budget
    added = {
        container.path: follow_hook(seconds)
        if budget.usual_grace
        else sleep_hook(seconds, subject.settings.native_sleep)
        for container, seconds in budget.sleeps
    }
    pod = pod.with_hooks(added)
    if budget.variables:
        pod = pod.with_variables(budget.variables)
    if budget.agents:
        from .agents.budget import hooked

        pod = hooked(pod, budget.agents)
    return pod._replace(
        grace=budget.grace,
        injected=True,
        grace_is_set=pod.grace_is_set or budget.grace != pod.grace,
        given_sleeps=(*pod.given_sleeps, *[container.name for container, _ in budget.sleeps]),
    )


def _refused_before_any_pod(workload: Workload) -> bool:
    """The API server checks a template's native sleep against its grace when it is stored."""
    pod = workload.pod
    return workload.kind != "Pod" and any(
        item.hook and item.hook.native and item.hook.min_seconds > (pod.grace or 0)
        for item in (*pod.containers, *pod.sidecars)
    )
