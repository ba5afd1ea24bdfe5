"""Who takes traffic: the one decision behind both the linter and the webhook."""

import re
from collections.abc import Set
from typing import Literal, NamedTuple

from .fields import Path
from .inventory import Service
from .pods import MIRROR
from .ports import is_side_port
from .runtimes import asks_for_agent
from .settings import PREFIX, Settings
from .workload import Container, Port, Workload

INJECT = PREFIX + "inject"


class Traffic(NamedTuple):
    level: Literal["none", "maybe", "sure"]
    reason: str  # with "none": why, as a name
    apps: tuple[Container, ...]
    app_paths: Set[Path]
    companions: tuple[Container, ...]
    services: tuple[Service, ...]  # those that send it traffic
    served: bool  # a port or a Service shows that something calls it


def is_exporter(container: Container) -> bool:
    """Whether a container's name says that it only reports on another."""
    return re.search(r"\b(exporter|metrics)$", container.name) is not None


def injection_choice(workload: Workload) -> str:
    """ "true", "false" or "", from the Pod's label or annotation. "false" wins."""
    said = {workload.pod.labels.get(INJECT, ""), workload.pod.annotations.get(INJECT, "")}
    return next((choice for choice in ("false", "true") if choice in map(str.lower, said)), "")


def traffic_to(workload: Workload, settings: Settings, services: list[Service]) -> Traffic:
    containers = workload.pod.containers
    # A Pod of nothing but proxies is a gateway: there the proxy is the app.
    own = [item for item in containers if item.name not in settings.proxies] or list(containers)
    senders, receivers, side_ports = _routes(containers, own, services)
    takers = {
        item.path
        for item in own
        if item.path in receivers
        or any(_takes_traffic(item, port, len(own) > 1) for port in set(item.ports) - side_ports)
    }
    app_paths = takers or {item.path for item in own}
    served = bool(takers or senders)

    reason = _no_traffic(workload, own, served, bool(services))
    recreates = workload.rollout is not None and workload.rollout.recreate
    balanced = any(not service.headless for service in senders)
    sure = (balanced or (workload.family == "deployment" and bool(takers))) and not recreates
    return Traffic(
        "none" if reason else "sure" if sure else "maybe",
        reason,
        tuple([item for item in containers if item.path in app_paths]),
        app_paths,
        tuple([item for item in containers if item.path not in app_paths]),
        tuple(senders),
        served,
    )


def _takes_traffic(container: Container, port: Port, has_neighbours: bool) -> bool:
    if port.name:
        return not is_side_port(port.name[:64])
    return not (has_neighbours and is_exporter(container))


def _no_traffic(workload: Workload, own: list[Container], served: bool, selected: bool) -> str:
    if workload.family == "knative":
        return "knative"
    if MIRROR in workload.pod.annotations:
        return "mirror-pod"
    if workload.family == "batch" or not workload.pod.restarts:
        return "runs-to-completion"
    if workload.partial:
        return "partial"
    if served or injection_choice(workload) == "true" or asks_for_agent(workload.pod.annotations):
        return ""
    if all(container.ports for container in own):
        return "no-traffic"
    portless = not any(container.ports for container in own)
    if workload.family in ("daemon", "stateful") and portless and not selected:
        return "no-traffic"
    return ""


def _routes(
    containers: tuple[Container, ...], own: list[Container], services: list[Service]
) -> tuple[list[Service], set[object], set[Port]]:
    """The Services that send traffic, the containers that get it, and the ports that only
    a Service's port name shows to be for metrics."""
    senders = []
    undeclared: set[int] = set()
    receivers: set[object] = set()
    scraped: set[Port] = set()
    if not services or not own:
        return [], receivers, scraped
    declared: dict[object, tuple[Container, Port]] = {}
    for container in containers:
        for port in container.ports:
            declared.setdefault(port.name or None, (container, port))
            declared.setdefault(port.number, (container, port))
    for service in services:
        sends = False
        for route in service.ports:
            side = is_side_port(route.name[:64])
            if route.target is not None and route.target in declared:
                container, port = declared[route.target]
                if side and not port.name:
                    scraped.add(port)
                elif not side and not is_side_port(port.name[:64]):
                    sends = True
                    receivers.add(container.path)
            elif isinstance(route.target, int) and not side:
                sends = True  # a port need not be declared to be open
                undeclared.add(route.target)
        if sends:
            senders.append(service)
    if undeclared:
        receivers.update(_likely_listeners(own, undeclared))
    return senders, receivers, scraped


def _likely_listeners(containers: list[Container], ports: set[int]) -> set[Path]:
    """On ports that none declares: whoever probes one, or else names it in its arguments.

    Failing that, a portless container that looks like a server, or else the first: by custom the
    main one.
    """
    signs: dict[int | None, Path] = {}
    for item in reversed(containers):
        numbers = re.findall(r"\b[0-9]{2,5}\b", " ".join([*item.command, *item.args]))
        signs |= dict.fromkeys(map(int, numbers), item.path)
    signs |= {item.probed_port: item.path for item in reversed(containers)}
    servers = (c for c in containers if not c.ports and (c.has_readiness_probe or c.hook))
    otherwise = next(servers, containers[0]).path
    return {signs.get(port, otherwise) for port in ports}
