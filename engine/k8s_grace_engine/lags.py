"""How long load balancers and registries go on sending requests to a Pod that is leaving."""

import re
from typing import NamedTuple

from .assessment import Assessment
from .inventory import AWS, GKE
from .workload import Container


class Lag(NamedTuple):
    seconds: int
    reason: str


_BALANCERS = {
    AWS: Lag(25, "an AWS load balancer with IP targets keeps sending while it deregisters them"),
    GKE: Lag(120, "a GKE network endpoint group needs its drain timeout plus its drain latency"),
}
_GATES = {"target-health.elbv2.k8s.aws": AWS, "cloud.google.com/load-balancer-neg-ready": GKE}
_SPRING_CACHE = 35


def routing_lag(subject: Assessment) -> Lag:
    least = subject.settings.min_delay
    balancers = [service.balancer for service in subject.traffic.services]
    balancers += [
        balancer
        for gate in subject.pod.readiness_gates
        for prefix, balancer in _GATES.items()
        if gate.startswith(prefix)
    ]
    general = Lag(least, f"proxies may send it requests for {least} s (min-delay)")
    return max([general, *(_BALANCERS[balancer] for balancer in balancers if balancer)])


def registry_lag(app: Container, registry: str) -> Lag | None:
    variables = " ".join(app.env)
    if registry == "agent" and not (registry := _named_registry(app)):
        return None
    spring = registry == "spring" or "SPRING" in variables
    if registry == "eureka" or (registry == "spring" and "EUREKA" in variables):
        return Lag(60 + _SPRING_CACHE, "Eureka and its callers cache it for up to 95 s")
    if registry == "nacos" or (registry == "spring" and "NACOS" in variables):
        seconds = 10 + (_SPRING_CACHE if spring else 0)
        return Lag(seconds, f"callers cache it from Nacos for up to {seconds} s")
    if registry == "spring":
        return Lag(_SPRING_CACHE, "Spring Cloud LoadBalancer caches it for 35 s")
    return None


def _named_registry(app: Container) -> str:
    """ "spring" if its variables show that it registers through Spring Cloud; otherwise ""."""
    about = {
        name: value.lower()
        for name, value in app.env.items()
        if re.match(r"EUREKA_|SPRING_CLOUD_(\w+_)?DISCOVERY_", name)
    }
    return "spring" if about and "false" not in about.values() else ""
