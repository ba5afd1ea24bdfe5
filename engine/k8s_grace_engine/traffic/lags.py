"""How long load balancers, DNS and registries go on sending requests to a Pod that is leaving."""

from collections.abc import Iterator
from typing import NamedTuple

from ..base.settings import Settings
from ..inventory import AWS, GKE, Reference, Service
from ..model.ports import is_grpc_port, is_side_port
from ..model.workload import Container, Workload
from . import Traffic
from .registries import registration_of


class Lag(NamedTuple):
    seconds: int
    reason: str
    rests_on: tuple[Reference, ...] = ()


_BALANCERS = {
    AWS: Lag(25, "an AWS load balancer with IP targets keeps sending while it deregisters them"),
    GKE: Lag(120, "a GKE network endpoint group needs its drain timeout plus its drain latency"),
}
_GATES = {"target-health.elbv2.k8s.aws": AWS, "cloud.google.com/load-balancer-neg-ready": GKE}
_SPRING_CACHE = 35
_GRPC_DNS = 30  # gRPC resolves a name at most this often, and CoreDNS commonly caches as long
_AWS_SPREAD = 5  # for a failed health check to reach every node of the load balancer


def routing_lag(workload: Workload, traffic: Traffic, settings: Settings) -> Lag:
    least = settings.min_delay
    lags = [Lag(least, f"proxies may send it requests for {least} s (min-delay)")]
    if settings.delay_is_stated:
        delay = settings.delay
        lags.append(Lag(delay, f"its delay is set to {delay} s"))
    for service in traffic.services:
        lags += _lags_of(service, workload, traffic)
    lags += [
        _BALANCERS[balancer]
        for gate in workload.pod.readiness_gates
        for prefix, balancer in _GATES.items()
        if gate.startswith(prefix)
    ]
    return max(lags, key=lambda lag: lag.seconds)


def _lags_of(service: Service, workload: Workload, traffic: Traffic) -> Iterator[Lag]:
    if service.balancer:
        seconds, reason, _ = _BALANCERS[service.balancer]
        kind, name, _ = service.references[0]
        yield Lag(seconds, f"behind {kind} {name}, {reason}", service.references)
    elif service.node_checks:
        seconds = service.node_checks + _AWS_SPREAD * (service.cloud == AWS)
        reason = (
            f"Service {service.name} has externalTrafficPolicy: Local, so its load balancer "
            f"sends to the Pod's node for about {seconds} s, until its health checks have failed"
        )
        yield Lag(seconds, reason, service.references[-1:])
    # What comes by a route follows EndpointSlices, and not DNS.
    if service.headless and not service.route and _has_grpc_callers(service, workload, traffic):
        reason = f"gRPC callers of the headless Service {service.name} follow DNS, about 30 s late"
        yield Lag(_GRPC_DNS, reason, service.references)


def _has_grpc_callers(service: Service, workload: Workload, traffic: Traffic) -> bool:
    # A StatefulSet must have a headless Service; callers are then given the other.
    governs = workload.family == "stateful"
    if governs and not all(other.headless for other in traffic.services):
        return False
    targets: set[object] = set()
    for app in traffic.apps:
        targets.add(app.probed_port if app.probe == "grpc" else None)
        for port in app.ports:
            targets.update(port if is_grpc_port(*port) else ())
    targets -= {None, ""}
    return any(
        not is_side_port(port.name) and (port.grpc or port.target in targets)
        for port in service.ports
    )


def registry_lag(app: Container, registry: str) -> Lag | None:
    """`registry` is how it leaves: by a registry's own API, Spring's endpoint or an agent."""
    named = found.registry.lower() if (found := registration_of(app)) else ""
    variables = " ".join(app.env)
    if registry == "agent":
        if named not in ("eureka", "nacos", "consul", "zookeeper"):
            return None
        registry = "spring"
    by_spring = registry == "spring"
    if by_spring:
        hinted = (name for name in ("eureka", "nacos") if name.upper() in variables)
        registry = next(hinted, named)
    if registry == "eureka":
        return Lag(60 + _SPRING_CACHE, "Eureka and its callers cache it for up to 95 s")
    if registry == "nacos":
        seconds = 10 + (_SPRING_CACHE if by_spring or "SPRING" in variables else 0)
        return Lag(seconds, f"callers cache it from Nacos for up to {seconds} s")
    return Lag(_SPRING_CACHE, "Spring Cloud LoadBalancer caches it for 35 s") if by_spring else None
