"""Workloads that may take requests, but for which the signs of any caller are weak.

This decides only how loudly a finding is told. The verdict and the webhook's patch do not ask.
"""

from ..inventory import EMPTY, Inventory
from ..model.ports import HTTP_STORES, STORE_PORTS, is_grpc_port, is_http_port, names_a_store
from ..model.runtimes import asks_for_agent
from ..model.workload import Container, Workload
from . import Traffic, injection_choice
from .meshes import is_called_by_dapr
from .purposes import admits, elects_a_leader, purpose_of
from .registries import registration_of
from .request_ports import ADMISSION_PORT, has_front_door, is_exporter


def is_store(app: Container) -> bool:
    """A database, cache or broker, by its port and its name together."""
    if any(HTTP_STORES.get(app.image_name) == port.number for port in app.ports if port.number):
        return True
    return any(port.number in STORE_PORTS for port in app.ports) and any(
        map(names_a_store, [app.image_name, *(port.name for port in app.ports)])
    )


def doubt_about(workload: Workload, traffic: Traffic, inventory: Inventory) -> str:
    """Why it is likely that nobody misses it when it stops, as a clause; "" if someone may."""
    # The webhook sees one Pod, so for it a missing Service shows nothing.
    doubt = "" if inventory is EMPTY else _weak_sign(workload, traffic, inventory)
    return "" if doubt and _has_known_callers(workload, traffic) else doubt


def _weak_sign(workload: Workload, traffic: Traffic, inventory: Inventory) -> str:
    apps, services = traffic.apps, traffic.services
    if services and workload.family == "stateful" and _only_names_its_pods(traffic):
        return "its only Service is the headless one that every StatefulSet has"
    if services:
        return "it is an operator, which is only scraped" if all(map(_operates, apps)) else ""
    # With a Service, no replicas may mean that a Rollout or a scaler runs its template.
    if workload.replicas == 0 and inventory.autoscaler(workload) is None:
        return "it has no replicas, and no Service selects it"
    # A load balancer that no manifest shows may send to a front door, as to a node's port 80.
    if (
        inventory.is_complete(workload)
        and (traffic.level != "sure" or all(purpose_of(app) == "controller" for app in apps))
        and not has_front_door([*apps])
    ):
        return "no Service sends it requests"
    if not traffic.served:
        return ""
    if inventory.services(workload) and any(map(is_exporter, workload.pod.containers)):
        return "its Services lead only to its exporter"
    if workload.kind == "Pod" and not workload.owner:
        return "no Service selects it, and no controller replaces it"
    # A port is often declared out of habit. A readiness probe shows that callers were thought of.
    is_probed = any(app.has_readiness_probe for app in apps)
    if not is_probed and inventory.lists_services(workload, None):
        return "none of the Services around it selects it"
    return ""


def is_exposed(traffic: Traffic) -> bool:
    """Whether a route, a node port or a load balancer leads to it."""
    return any(x.route or x.external or x.balancer for x in traffic.services)


def _has_known_callers(workload: Workload, traffic: Traffic) -> bool:
    pod = workload.pod
    return bool(
        injection_choice(workload) == "true"
        or asks_for_agent(pod.annotations)
        or pod.readiness_gates
        or is_called_by_dapr(pod)
        or is_exposed(traffic)
        or any(registration_of(app) or admits(app) for app in traffic.apps)
    )


def _only_names_its_pods(traffic: Traffic) -> bool:
    """Callers that speak HTTP or gRPC are often spread over a headless Service's addresses."""
    services = traffic.services
    if any(not x.headless or any(port.grpc for port in x.ports) for x in services):
        return False
    ports = [(port.name, port.number) for app in traffic.apps for port in app.ports]
    ports += [
        (port.name, port.target if isinstance(port.target, int) else None)
        for service in services
        for port in service.ports
    ]
    has_grpc_probe = any(app.probe == "grpc" for app in traffic.apps)
    return not (has_grpc_probe or any(is_http_port(x[0], None) or is_grpc_port(*x) for x in ports))


def _operates(app: Container) -> bool:
    """Against a Service a name will not do: many an app is called a controller."""
    if purpose_of(app) != "controller" or app.shutdown.server or has_front_door([app]):
        return False
    return (elects_a_leader(app) or "WATCH_NAMESPACE" in app.env) and not any(
        port.number == ADMISSION_PORT or "webhook" in port.name or "api" in port.name
        for port in app.ports
    )
