"""Which ports of a Pod take requests, and which Services send them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ..base.fields import Path
from ..inventory import Service
from ..model.ports import is_side_port
from ..model.workload import Container, Port, Workload
from .purposes import Purpose, admits, elects_a_leader, ports_for_probes

_FRONT_DOORS = (80, 443)
ADMISSION_PORT = 9443  # controller-runtime's
_EXPORTER_PORTS = range(9100, 10000)  # where Prometheus allots them
_EXPORTER_IMAGES = ("prom/", "prometheus", "kube-state-metrics", "_exporter")
_RAY_PORTS = (
    "gcs",
    "gcs-server",
    "redis",
    "dashboard",
    "client",
)  # its own cluster's, and people's


class Requests(NamedTuple):
    senders: list[Service]
    takers: set[Path]  # the containers that get requests


def is_exporter(container: Container) -> bool:
    """Whether a container's name says that it only reports on another."""
    return re.search(r"\b(exporter|metrics)$", container.name) is not None


def is_bystander(container: Container) -> bool:
    """Whether a companion's name says that no request depends on it."""
    return is_exporter(container) or "reloader" in container.name


def requests_to(
    workload: Workload,
    own: list[Container],
    purposes: Mapping[Path, Purpose],
    services: list[Service],
) -> Requests:
    """`own` are the containers that may take requests."""
    declared: dict[object, tuple[Container, Port]] = {}
    for container in workload.pod.containers if services else ():
        for port in container.ports:
            declared.setdefault(port.name or None, (container, port))
            declared.setdefault(port.number, (container, port))
    declared.pop(None, None)

    # For each port that a Service leads to: those that do not call it metrics or health.
    sent: dict[tuple[Path, Port], list[Service]] = {}
    undeclared: dict[int, list[Service]] = {}
    for service in services:
        for route in service.ports:
            plain = [] if is_side_port(route.name) else [service]
            if route.target in declared:
                container, port = declared[route.target]
                sent.setdefault((container.path, port), []).extend(plain)
            elif isinstance(route.target, int) and plain:  # a port need not be declared to be open
                undeclared.setdefault(route.target, []).extend(plain)

    takers, senders = set(), []
    paths = {container.path for container in own}
    for container in workload.pod.containers:
        if container.ports and purposes.get(container.path) != "worker":
            for by in _request_ports(workload, container, purposes, sent, len(own) > 1):
                senders += by
                takers |= {container.path} & paths
    listeners = _likely_listeners(own, undeclared) if own and undeclared else {}
    for number, container in listeners.items():
        by = undeclared[number]
        if not _is_watched(workload, container, Port("", number), purposes, by):
            senders += by
            takers.add(container.path)
    sending = set(map(id, senders))
    return Requests([service for service in services if id(service) in sending], takers)


def _request_ports(
    workload: Workload,
    container: Container,
    purposes: Mapping[Path, Purpose],
    sent: Mapping[tuple[Path, Port], list[Service]],
    has_neighbours: bool,
) -> list[list[Service]]:
    """For each of its ports that takes requests, the Services that send them."""
    found = []
    # The work is for each port, and a Pod may come from anyone.
    for count, port in enumerate(container.ports):
        by = sent.get((container.path, port))
        if is_side_port(port.name):
            continue
        if not by and not port.name and (by == [] or (has_neighbours and is_exporter(container))):
            continue
        if count > 16 or not _is_watched(workload, container, port, purposes, by):
            found.append(by or [])
    return found


def _is_watched(
    workload: Workload,
    container: Container,
    port: Port,
    purposes: Mapping[Path, Purpose],
    senders: list[Service] | None,
) -> bool:
    """Whether a port whose name does not say so is only scraped or probed.

    `senders` is None if no Service leads to it, and empty if all that do call it metrics.
    """
    purpose = purposes.get(container.path, "")
    if senders and any(service.route or service.balancer for service in senders):
        return False
    if "webhook" in port.name or "admission" in port.name:
        return False
    for_metrics = senders is not None and all(map(_is_for_metrics, senders))
    if purpose == "helper":  # such as kube-rbac-proxy, which may also stand before an app
        return for_metrics or not {"controller", "exporter"}.isdisjoint(purposes.values())
    if purpose == "load" or (workload.kind.startswith("Ray") and port.name in _RAY_PORTS):
        return not senders
    if senders and not for_metrics and purpose not in ("exporter", "controller"):
        return False

    # An app often has its metrics on its one port, so no single sign is enough.
    scrapes = {workload.pod.scraped, *(service.scraped for service in senders or ())}
    signs = for_metrics + container.probes_metrics + (port.number in ports_for_probes(container))
    signs += str(port.number) in scrapes or ("" in scrapes and len(container.ports) <= 1)
    if purpose == "exporter":
        known = any(part in container.image for part in _EXPORTER_IMAGES)
        return bool(signs) or known or (port.number or 0) in _EXPORTER_PORTS
    if purpose == "controller" and port.number not in (*_FRONT_DOORS, ADMISSION_PORT):
        if senders and not for_metrics:
            return port.number in ports_for_probes(container)
        return bool(signs) or (
            not port.name and elects_a_leader(container) and not admits(container)
        )
    return signs >= 2 or (not senders and port.number in ports_for_probes(container))


def _is_for_metrics(service: Service) -> bool:
    name = service.name.removesuffix("-service").removesuffix("-svc")
    return name.endswith("-metrics") and not service.external


def has_front_door(containers: list[Container]) -> bool:
    """Whether a load balancer that no manifest shows may well send to it."""
    return any(
        item.shutdown.role == "proxy" or any(port.number in _FRONT_DOORS for port in item.ports)
        for item in containers
    )


def _likely_listeners(
    containers: list[Container], ports: Mapping[int, object]
) -> dict[int, Container]:
    """On ports that none declares: whoever probes one, or else names it in its arguments.

    Failing that, a portless container that looks like a server, or else the first: by custom the
    main one.
    """
    signs: dict[int | None, Container] = {}
    for item in reversed(containers):
        numbers = re.findall(r"\b[0-9]{2,5}\b", " ".join([*item.command, *item.args]))
        signs |= dict.fromkeys(map(int, numbers), item)
    signs |= {item.probed_port: item for item in reversed(containers)}
    servers = (c for c in containers if not c.ports and (c.has_readiness_probe or c.hook))
    otherwise = next(servers, containers[0])
    return {port: signs.get(port, otherwise) for port in ports}
