"""What leads to a Service: Ingresses, Gateway API routes, and the classes that they belong to."""

import json
from collections.abc import Callable, Iterable, Iterator

from ..base.fields import Object, dig, dig_list, dig_text, dig_texts
from ..reading.known_kinds import group_of
from .records import (
    AWS,
    AWS_DEFAULTS,
    GKE,
    INSTANCE,
    IP,
    ROUTE_TO,
    Key,
    Named,
    Neighbour,
    Reference,
    Service,
)

_GATEWAY_API = "gateway.networking.k8s.io"
_ALB = "alb.ingress.kubernetes.io/"
# By a class's controller: the cloud, and the targets that it has unless it is told otherwise.
_CONTROLLERS = {
    "ingress.k8s.aws/alb": (AWS, ""),
    "gateway.k8s.aws/alb": (AWS, ""),
    "gateway.k8s.aws/nlb": (AWS, ""),
    "eks.amazonaws.com/alb": (AWS, IP),
    "networking.gke.io/gateway": (GKE, IP),
}
_GKE_ANNOTATIONS = (
    "networking.gke.io/",
    "ingress.gcp.kubernetes.io/",
    "kubernetes.io/ingress.global-static-ip-name",
    "kubernetes.io/ingress.regional-static-ip-name",
)
_DEFAULT_CLASS: Key = ("", "IngressClass", "")
_MOST_PARENTS = 32  # the Gateway API's own limit


def read_route(document: Object, itself: Named) -> list[Neighbour]:
    """One that sends to Services is filed under them, and any other under its own name."""
    namespace, kind, name = itself.keys[0]
    spec = document.get("spec")
    if kind == "Ingress":
        return [_ingress(document, itself)]
    if kind.endswith("Class"):
        return [_class(document, itself)]
    if kind == "IngressClassParams":
        return [itself._replace(keys=(("", kind, name),), target_type=dig_text(spec, "targetType"))]
    if kind == "LoadBalancerConfiguration":
        default = dig_text(spec, "defaultTargetGroupConfiguration", "name")
        return [itself._replace(parents=((namespace, "TargetGroupConfiguration", default),))]
    if kind.startswith("TargetGroup"):
        return [_target_group(spec, itself)]
    if kind == "APIService" or kind.endswith("WebhookConfiguration"):
        called = [dig(hook, "clientConfig", "service") for hook in dig_list(document, "webhooks")]
        return [itself._replace(keys=_to_services([*called, dig(spec, "service")], namespace))]
    if group_of(document) != _GATEWAY_API:  # Istio has a Gateway too
        return []
    if kind == "Gateway":
        named = dig_text(spec, "gatewayClassName")
        parameters = _keys([dig(spec, "infrastructure", "parametersRef")], namespace, "")
        gateway = itself._replace(parents=(*parameters, ("", "GatewayClass", named)))
        # GKE installs these classes itself, so no repository has them.
        return [gateway._replace(cloud=GKE) if named.startswith("gke-l7-") else gateway]
    backends = [item for rule in dig_list(spec, "rules") for item in dig_list(rule, "backendRefs")]
    parents = _keys(dig_list(spec, "parentRefs")[:_MOST_PARENTS], namespace, "Gateway")
    return [itself._replace(keys=_to_services(backends, namespace), parents=parents)]


def _keys(references: Iterable[object], namespace: str, kind: str) -> tuple[Key, ...]:
    return tuple(
        (dig_text(item, "namespace") or namespace, dig_text(item, "kind") or kind, name)
        for item in references
        if (name := dig_text(item, "name"))
    )


def _to_services(references: Iterable[object], namespace: str) -> tuple[Key, ...]:
    keys = dict.fromkeys(_keys(references, namespace, "Service"))
    return tuple((where, ROUTE_TO, name) for where, kind, name in keys if kind == "Service")


def _ingress(document: Object, itself: Named) -> Named:
    spec, annotations = document.get("spec"), dig_texts(document, "metadata", "annotations")
    annotated = annotations.get("kubernetes.io/ingress.class", "")
    named = annotated or dig_text(spec, "ingressClassName")
    cloud = ""
    if named == "alb" or any(key.startswith(_ALB) for key in annotations):
        cloud = AWS
    elif named in ("gce", "gce-internal") or (
        not named and any(key.startswith(_GKE_ANNOTATIONS) for key in annotations)
    ):
        cloud = GKE
    backends = ({"name": name} for name in _backends(spec, annotations))
    return itself._replace(
        keys=_to_services(backends, itself.keys[0][0]),
        parents=(("", "IngressClass", named),),
        cloud=cloud,
        target_type=annotations.get(f"{_ALB}target-type", ""),
    )


def _backends(spec: object, annotations: dict[str, str]) -> Iterator[str]:
    backends = [dig(spec, "defaultBackend"), dig(spec, "backend")]
    for rule in dig_list(spec, "rules"):
        backends += [dig(path, "backend") for path in dig_list(rule, "http", "paths")]
    names = (
        dig_text(item, "service", "name") or dig_text(item, "serviceName") for item in backends
    )
    for name in dict.fromkeys(names):
        action = annotations.get(f"{_ALB}actions.{name}")
        yield from _forwarded_to(action) if action else [name]


def _forwarded_to(action: str) -> list[str]:
    """The Services in an ALB's action. Go reads its JSON keys in any case."""
    try:
        read = json.loads(action, object_pairs_hook=lambda pairs: {k.lower(): v for k, v in pairs})
    except (ValueError, RecursionError):
        return []
    groups = dig_list(read, "forwardconfig", "targetgroups")
    return [dig_text(group, "servicename") for group in groups]


def _class(document: Object, itself: Named) -> Named:
    _, kind, name = itself.keys[0]
    spec = document.get("spec")
    controller = dig_text(spec, "controller") or dig_text(spec, "controllerName")
    cloud, target_type = _CONTROLLERS.get(controller, ("", ""))
    annotations = dig_texts(document, "metadata", "annotations")
    is_default = annotations.get("ingressclass.kubernetes.io/is-default-class") == "true"
    return itself._replace(
        keys=(("", kind, name), *[_DEFAULT_CLASS] * is_default),
        parents=_keys([dig(spec, "parameters"), dig(spec, "parametersRef")], "", ""),
        cloud=cloud,
        target_type=target_type,
    )


def _target_group(spec: object, itself: Named) -> Named:
    """A binding or a configuration. One that names no Service is some Gateway's default."""
    settings = [spec, dig(spec, "defaultConfiguration")]
    settings += [dig(item, "targetGroupProps") for item in dig_list(spec, "routeConfigurations")]
    types = {dig_text(item, "targetType") for item in settings}
    services = [dig(spec, "serviceRef"), dig(spec, "targetReference")]
    return itself._replace(
        keys=_to_services(services, itself.keys[0][0]) or itself.keys,
        cloud=AWS,
        target_type=IP if IP in types else INSTANCE if INSTANCE in types else "",
    )


Find = Callable[[Key], list[Named]]


def with_route(service: Service, routes: list[Named], find: Find) -> Service:
    """With the first of `routes` that sends straight to its Pods, or else the first of all."""
    own = next((r for r in routes if r.reference.kind == "TargetGroupConfiguration"), None)
    for route in routes:
        for chain in _chains(route, find):
            cloud = next((link.cloud for link in chain if link.cloud), "")
            if cloud == AWS:
                chain = [*chain, *find(AWS_DEFAULTS)[:1]]
            if cloud and (shown := _to_pods(service, chain, cloud, own)):
                return service._replace(balancer=cloud, route=shown)
    return service._replace(route=(routes[0].reference,))


def _chains(route: Named, find: Find) -> Iterator[list[Named]]:
    """For each Gateway or class that a route belongs to: the route, and all that stands above."""
    for parent in route.parents or [None]:
        chain, pending, seen = [route], [parent] if parent else [], set()
        while pending:
            if (key := pending.pop(0)) not in seen and (found := find(key)):
                seen.add(key)
                chain.append(found[0])
                pending += found[0].parents[:2]
        yield chain


def _to_pods(
    service: Service, chain: list[Named], cloud: str, own: Named | None
) -> tuple[Reference, ...]:
    """The objects that show it to have IP targets; none if it has not."""
    if cloud == GKE:
        # A Gateway always uses network endpoint groups, and an Ingress unless the Service declines.
        if chain[0].reference.kind == "Ingress" and service.target_type == INSTANCE:
            return ()
        return tuple(link.reference for link in chain)
    # A class's parameters overrule annotations, and a Service's own word its route's.
    deciding = [link for link in chain if link.reference.kind == "IngressClassParams"]
    deciding = [link for link in deciding if link.target_type]
    if not deciding and chain[0].reference.kind == "Ingress" and service.target_type:
        return (chain[0].reference,) if service.target_type == IP else ()
    if own and chain[0].reference.kind.endswith("Route"):
        deciding.append(own)
    for link in (*deciding, *chain):
        if link.target_type:
            shown = dict.fromkeys([chain[0].reference, link.reference])
            return tuple(shown) if link.target_type == IP else ()
    return ()
