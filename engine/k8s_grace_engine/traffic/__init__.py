"""Who takes traffic: the one decision behind both the linter and the webhook."""

from collections.abc import Iterable, Mapping, Set
from typing import Literal, NamedTuple

from ..base.fields import Path
from ..base.settings import Settings
from ..inventory import EMPTY, Inventory, Service
from ..model.annotations import INJECT, MIRROR
from ..model.platforms import is_platform_namespace
from ..model.ports import is_side_port
from ..model.runtimes import asks_for_agent
from ..model.workload import Container, Workload
from .meshes import is_called_by_dapr
from .overlap import recreates
from .purposes import Purpose, admits, purpose_of
from .registries import registration_of
from .request_ports import Requests, has_front_door, requests_to

QUEUE_WORKER = "queue-worker"
_NO_TRAFFIC = "no-traffic"
_FETCHING_NAMES = ("consumer", "consumers", "worker", "workers")


class Traffic(NamedTuple):
    level: Literal["none", "maybe", "sure"]
    reason: str  # with "none": why, as a name
    apps: tuple[Container, ...]
    app_paths: Set[Path]
    companions: tuple[Container, ...]
    services: tuple[Service, ...]  # those that send it traffic
    served: bool  # a port or a Service shows that something calls it
    # They take jobs for as long as they run, so they get no sleep. They are no companions, and
    # they are the apps only of a Pod that has no other.
    workers: tuple[Container, ...] = ()

    @property
    def working(self) -> tuple[Container, ...]:
        """Those that may have requests or jobs in hand when SIGTERM comes."""
        if self.level == "none":
            return self.workers if self.reason == QUEUE_WORKER else ()
        return (*self.apps, *[item for item in self.workers if item.path not in self.app_paths])

    def among(self, containers: Iterable[Container]) -> "Traffic":
        """The same, for its Pod's containers as they are after an edit."""
        now = {item.path: item for item in containers}
        return self._replace(
            apps=tuple([now[item.path] for item in self.apps]),
            companions=tuple([now[item.path] for item in self.companions]),
            workers=tuple([now[item.path] for item in self.workers]),
        )


def injection_choice(workload: Workload) -> str:
    """ "true", "false" or "", from the Pod's label or annotation. "false" wins."""
    pod = workload.pod
    said = pod.labels.get(INJECT, "").lower(), pod.annotations.get(INJECT, "").lower()
    return "false" if "false" in said else "true" if "true" in said else ""


def traffic_to(workload: Workload, settings: Settings, inventory: Inventory) -> Traffic:
    containers, services = workload.pod.containers, inventory.services(workload)
    # A Pod of nothing but proxies is a gateway: there the proxy is the app.
    own = [item for item in containers if item.name not in settings.proxies] or list(containers)
    insists = injection_choice(workload) == "true" or asks_for_agent(workload.pod.annotations)
    purposes = {item.path: purpose_of(item) for item in own}
    if insists:
        purposes = {
            path: "" if purpose == "worker" else purpose for path, purpose in purposes.items()
        }
    workers = [item for item in own if purposes[item.path] == "worker"]
    others = [item for item in own if purposes[item.path] != "worker"]
    requests = senders, takers = requests_to(workload, others, purposes, services)

    reason = _never_serves(workload)
    if not (reason or insists or senders):
        reason = _why_uncalled(workload, own, purposes, requests, inventory, bool(services))
    if workers and (reason == _NO_TRAFFIC or not (reason or others)):
        reason = QUEUE_WORKER
    apps = workers if reason == QUEUE_WORKER else others or workers
    app_paths = (takers if reason != QUEUE_WORKER else None) or {item.path for item in apps}
    no_companions = app_paths | {item.path for item in workers}

    own_senders = [service for service in senders if not service.distant]
    balanced = any(not service.headless for service in own_senders)
    listens = own_senders or not senders or any(_has_request_port(item) for item in apps)
    is_called = balanced or (workload.family == "deployment" and takers and listens)
    sure = is_called and not recreates(workload)
    return Traffic(
        "none" if reason else "sure" if sure else "maybe",
        reason,
        tuple([item for item in containers if item.path in app_paths]),
        app_paths,
        tuple([item for item in containers if item.path not in no_companions]),
        tuple(senders),
        bool(takers or senders) or is_called_by_dapr(workload.pod),
        tuple(workers),
    )


def _has_request_port(container: Container) -> bool:
    return any(not is_side_port(port.name) for port in container.ports)


def _never_serves(workload: Workload) -> str:
    if workload.family == "knative":
        return "knative"
    if MIRROR in workload.pod.annotations:
        return "mirror-pod"
    if workload.family == "batch" or not workload.pod.restarts:
        return "runs-to-completion"
    return "partial" if workload.partial else ""


def _why_uncalled(
    workload: Workload,
    own: list[Container],
    purposes: Mapping[Path, Purpose],
    requests: Requests,
    inventory: Inventory,
    selected: bool,
) -> str:
    """For a Pod to which no Service sends requests: "no-traffic" if nothing else does either."""
    found = set(purposes.values())
    working = [item for item in own if purposes[item.path] != "worker"]
    if any(registration_of(item) or (not item.ports and admits(item)) for item in working):
        return ""
    if working and is_called_by_dapr(workload.pod):
        return ""
    # No controller replaces it, and no Service in the set leads to it. The webhook sees no set.
    stray = workload.kind == "Pod" and not workload.owner and inventory is not EMPTY
    if requests.takers:
        if stray:
            return _NO_TRAFFIC if inventory.lists_services(workload, reach=None) else ""
        # Its port is a framework's habit: the name alone would not do, but no Service wants it.
        fetches = workload.name.endswith(_FETCHING_NAMES) or _is_a_controller(own, purposes)
        if fetches and inventory.lists_services(workload, None):
            return _NO_TRAFFIC
        is_node_agent = workload.family == "daemon" and (
            workload.pod.has_host_path or not found.isdisjoint(["agent", "exporter"])
        )
        return _NO_TRAFFIC if is_node_agent and not has_front_door(own) else ""

    # What declares ports has shown that none is for requests. That leaves the rest.
    unknown = [item for item in own if not item.ports and _may_serve(purposes[item.path])]
    if not unknown or workload.family == "daemon":
        return _NO_TRAFFIC
    if workload.family == "stateful" and not selected and not any(item.ports for item in own):
        return _NO_TRAFFIC
    if any(purposes[item.path] == "server" for item in unknown):
        return ""
    # By custom the first container is the main one, and the others are there for it.
    if purposes[own[0].path] in ("worker", "load") or "controller" in found:
        return _NO_TRAFFIC
    if is_platform_namespace(workload.namespace):  # an add-on that serves would have a Service
        return _NO_TRAFFIC
    is_template = workload.family == "other" and workload.kind not in ("Pod", "PodTemplate")
    return _NO_TRAFFIC if stray or is_template or inventory.lists_services(workload) else ""


def _is_a_controller(own: list[Container], purposes: Mapping[Path, Purpose]) -> bool:
    found = {purposes[item.path] for item in own if item.ports}
    return found <= {"controller", "exporter", "helper"} and not (
        has_front_door(own) or any(map(admits, own))
    )


def _may_serve(purpose: Purpose) -> bool:
    """ "Agent" names a node's helper, and also many an app."""
    return purpose in ("", "server", "agent")
