"""Which container is warmed up and how, or why none is."""

from typing import NamedTuple

from ..base.settings import Settings, duration
from ..base.spelling import shown
from ..model.annotations import WARM_UP, WARM_UP_LIMIT
from ..model.ports import STORE_PORTS, is_grpc_port, is_http_port, is_side_port, words_in
from ..model.runtimes import ARCHITECTURES
from ..model.warm_up import EXAMPLE, Request, read_requests
from ..model.workload import Container, Pod, Port
from ..traffic import Traffic

PATIENCE = 120  # for the app's first answer
LIMIT, LONGEST_LIMIT = 30, 600  # from then on
_MANAGEMENT = {"management", "mgmt", "admin", "actuator", "jmx", "debug", "jdwp"}
# What an app listens on beside HTTP. The numbers are of the debugger, Hazelcast, JGroups and Dubbo.
_OTHER_PROTOCOLS = {"dubbo", "thrift", "rpc", "hazelcast", "jgroups"}
_OTHER_PORTS = {5005, 5701, 7800, 20880, 22222, *STORE_PORTS}
_ISTIO_PROBES = 15020  # its webhook may have pointed every probe at its own proxy


class WarmUp(NamedTuple):
    container: Container
    requests: list[Request]  # each with its port
    limit: int


class Mistake(NamedTuple):
    annotation: str
    message: str
    help: str


def plan_warm_up(
    pod: Pod, traffic: Traffic, settings: Settings, left_alone: str
) -> tuple[WarmUp | None, list[Mistake]]:
    """`left_alone` is why the webhook will not touch the Pod at all, if it will not."""
    requests, faults = read_requests(pod.annotations[WARM_UP])
    mistakes = [Mistake(WARM_UP, f"{WARM_UP}: {fault}", EXAMPLE) for fault in faults]
    limit = LIMIT
    try:
        if not 0 < (stated := duration(pod.annotations.get(WARM_UP_LIMIT, LIMIT))) <= LONGEST_LIMIT:
            raise ValueError(f"write from 1 to {LONGEST_LIMIT} seconds")
        limit = stated
    except ValueError as error:
        message = f"{WARM_UP_LIMIT} cannot be {shown(pod.annotations[WARM_UP_LIMIT])}"
        mistakes.append(Mistake(WARM_UP_LIMIT, message, f"{error}; until then it is {LIMIT} s"))
    if not requests or not traffic.apps or left_alone == "partial":
        return None, mistakes

    container, port = _target(traffic, requests)
    if obstacle := _obstacle(pod, container, settings, left_alone):
        return None, [
            *mistakes,
            Mistake(WARM_UP, f"{WARM_UP} has no effect: {obstacle[0]}", obstacle[1]),
        ]
    if port is None and not all(request.port for request in requests):
        message = f"{WARM_UP}: container {container.name} declares no port for HTTP requests"
        mistakes.append(Mistake(WARM_UP, message, "give the port, as in GET :8080/search"))
    requests = [x._replace(port=x.port or port) for x in requests if x.port or port]
    return WarmUp(container, requests, limit) if requests else None, mistakes


def _target(traffic: Traffic, requests: list[Request]) -> tuple[Container, int | None]:
    """The app that has the first request's port, or else the first with a port for requests."""
    ports = [(app, _request_port(app)) for app in traffic.apps]
    named = [x for x in ports if requests[0].port in [port.number for port in x[0].ports]]
    return [*named, *(x for x in ports if x[1]), ports[0]][0]


def _request_port(app: Container) -> int | None:
    def unlikeliness(port: Port) -> tuple[bool, ...]:
        return (
            port.name != "http",
            not is_http_port(port.name, port.number),
            port in app.udp_ports,
            port.number in _OTHER_PORTS or not _OTHER_PROTOCOLS.isdisjoint(words_in(port.name)),
            port.number == app.probed_port,  # of two that look alike, that one is for management
        )

    candidates = [
        port
        for port in app.ports
        if port.number
        and not (is_side_port(port.name) or is_grpc_port(port.name, port.number))
        and _MANAGEMENT.isdisjoint(words_in(port.name))
    ]
    if candidates:
        return min(candidates, key=unlikeliness).number
    return None if app.ports or app.probed_port == _ISTIO_PROBES else app.probed_port


def _obstacle(
    pod: Pod, container: Container, settings: Settings, left_alone: str
) -> tuple[str, str] | None:
    found = {reason for reason, name in pod.agent_obstacles if name in ("", container.name)}
    remove = "remove the annotation"
    if left_alone:
        return f"the webhook leaves this Pod alone ({left_alone})", remove
    if pod.windows or pod.architecture not in ("", *ARCHITECTURES) or "architecture" in found:
        return f"it needs Linux on {' or '.join(ARCHITECTURES)}", remove
    if "name-taken" in found:
        return (
            "the Pod has its own use for the name k8s-grace or the path /k8s-grace",
            "rename that",
        )
    if "little-memory" in found:
        return "its memory limit is below 32 MB", remove
    if "startup-probe" in found:
        message = "its startup probe uses grpc or names a host, and the warm-up cannot run that"
        return message, "use httpGet, tcpSocket or exec, with no host"
    if pod.reapplied and "own-startup-probe" in found:
        message = "changing its startup probe would get this bare Pod's next kubectl apply refused"
        return message, "remove the probe, or use a Deployment"
    if not settings.offers_agents:
        return "the webhook has no image of the agents", "set the chart's agents.image.repository"
    return None
