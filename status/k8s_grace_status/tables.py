"""The kinds that status reads, and a table for what it keeps of each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from httpx2 import AsyncClient

from k8s_grace_engine.base.fields import Object, dig_list, dig_text
from k8s_grace_engine.reading.known_kinds import KINDS
from k8s_grace_kube.errors import ClusterError
from k8s_grace_kube.listing import Selection, get, list_all

T = TypeVar("T")
Key = tuple[str, str]  # namespace and name

# The kinds that bear on how the engine judges a Pod, by group.
NEIGHBOURS = {
    "": ["Service"],
    "policy": ["PodDisruptionBudget"],
    "autoscaling": ["HorizontalPodAutoscaler"],
    "keda.sh": ["ScaledObject"],
    "networking.k8s.io": ["Ingress", "IngressClass"],
    "gateway.networking.k8s.io": ["HTTPRoute", "GRPCRoute", "Gateway", "GatewayClass"],
    "elbv2.k8s.aws": ["TargetGroupBinding", "IngressClassParams"],
    "gateway.k8s.aws": ["TargetGroupConfiguration", "LoadBalancerConfiguration"],
}
# What is at hand without discovery, which a cluster may keep to itself.
_BUILT_IN = {
    "": "v1",
    "apps": "apps/v1",
    "autoscaling": "autoscaling/v2",
    "batch": "batch/v1",
    "networking.k8s.io": "networking.k8s.io/v1",
    "policy": "policy/v1",
}
# They serve routes in any namespace, or are in none.
_EVERYWHERE = ("Gateway", "IngressClass")


@dataclass
class Table(Generic[T]):
    selection: Selection
    read: Callable[[Object], T]
    rows: dict[Key, T] = field(default_factory=dict)
    listed: bool = False  # if not, a missing row means nothing
    error: ClusterError | None = None

    def keep(self, document: Object) -> tuple[Key, T]:
        metadata = document["metadata"]
        return (metadata.get("namespace", ""), metadata["name"]), self.read(document)

    async def fill(self, http: AsyncClient) -> None:
        try:
            self.rows = dict((await list_all(http, self.selection, self.keep)).items)
            self.listed = True
        except ClusterError as error:
            self.error = error


class Api(NamedTuple):
    """What the API server serves."""

    version: str
    groups: Mapping[str, str]  # the preferred apiVersion of each


async def discover(http: AsyncClient) -> Api:
    """Raises ClusterError, unless the server merely keeps this to itself."""
    try:
        version = await get(http, "/version", f"the cluster at {http.base_url.netloc.decode()}")
        groups = dig_list(await get(http, "/apis", "the cluster's API groups"), "groups")
    except ClusterError as error:
        if error.status not in (403, 404):
            raise
        return Api("", _BUILT_IN)
    served = {dig_text(x, "name"): dig_text(x, "preferredVersion", "groupVersion") for x in groups}
    return Api(dig_text(version, "gitVersion"), served | _BUILT_IN)


async def all_of_kind(
    http: AsyncClient, api: Api, group: str, kind: str, namespace: str, version: str = ""
) -> Selection | None:
    """None if the cluster has no such kind. Raises ClusterError."""
    if group not in api.groups:
        return None
    namespace = "" if kind in _EVERYWHERE else namespace
    if group in _BUILT_IN and ((group, kind) in KINDS or kind in NEIGHBOURS.get(group, ())):
        plural = kind.lower() + ("es" if kind.endswith("s") else "s")
        return Selection(_BUILT_IN[group], plural, namespace)
    # Not every kind of a group is in its preferred version.
    for tried in dict.fromkeys(filter(None, [api.groups[group], version])):
        served = await get(http, Selection(tried, "").path.rstrip("/"), f"the kinds of {tried}")
        for resource in dig_list(served, "resources"):
            if resource["kind"] == kind and "/" not in resource["name"]:
                return Selection(tried, resource["name"], namespace * resource["namespaced"])
    return None
