"""What is kept of the objects that bear on a workload."""

from collections.abc import Mapping
from typing import NamedTuple

AWS = "aws"
GKE = "gke"
IP, INSTANCE = "ip", "instance"  # what a load balancer sends to: Pods, or nodes

Key = tuple[str, str, str]  # namespace ("" for a cluster's own objects), kind and name


class Origin(NamedTuple):
    """Where an object is written."""

    file: str = ""
    line: int = 0


NOWHERE = Origin()


class Reference(NamedTuple):
    kind: str
    name: str
    origin: Origin


class ServicePort(NamedTuple):
    name: str
    target: int | str | None
    grpc: bool = False


class Service(NamedTuple):
    namespace: str
    name: str
    origin: Origin
    selector: Mapping[str, str]
    ports: tuple[ServicePort, ...]
    headless: bool
    publishes_not_ready: bool
    external: bool  # a NodePort or a LoadBalancer
    scraped: str | None  # the port that its annotations give Prometheus; "" for any
    cloud: str  # whose load balancer it asks for itself
    target_type: str
    node_checks: int  # with externalTrafficPolicy: Local, how long a node takes to fail them
    # The Inventory fills these in.
    balancer: str | None = None  # a cloud load balancer that sends straight to Pod addresses
    route: tuple[Reference, ...] = ()  # what leads to it, and then what that belongs to
    distant: bool = False  # it is not in the workload's own set, so they may never meet

    @property
    def reference(self) -> Reference:
        return Reference("Service", self.name, self.origin)

    @property
    def references(self) -> tuple[Reference, ...]:
        return (*self.route, self.reference)


Expression = tuple[str, str, tuple[str, ...]]  # key, operator and values


class DisruptionBudget(NamedTuple):
    namespace: str
    name: str
    origin: Origin
    selector: Mapping[str, str]
    expressions: tuple[Expression, ...]
    min_available: int | str | None
    max_unavailable: int | str | None

    @property
    def reference(self) -> Reference:
        return Reference("PodDisruptionBudget", self.name, self.origin)


class Named(NamedTuple):
    """An object that is looked up by name. Each kind uses the few fields that it has."""

    keys: tuple[Key, ...]  # what it is filed under
    reference: Reference
    data: Mapping[str, str] = {}  # a ConfigMap's; a Namespace's labels and annotations that count
    min_replicas: int | None = None  # an autoscaler's
    # Of a route, a gateway, a class or their parameters:
    parents: tuple[Key, ...] = ()
    cloud: str = ""
    target_type: str = ""

    @property
    def origin(self) -> Origin:
        return self.reference.origin


Neighbour = Service | DisruptionBudget | Named

# In a Key, these stand where a kind would, and the name is another object's.
ROUTE_TO = "route to"
AUTOSCALER_OF = "autoscaler of "
AWS_DEFAULTS: Key = ("", "defaults of", AWS)


def moved(item: Neighbour, origin: Origin) -> Neighbour:
    if isinstance(item, Named):
        return item._replace(reference=item.reference._replace(origin=origin))
    return item._replace(origin=origin)
