"""From an object to its record."""

from collections.abc import Mapping

from ..base.fields import Object, dig, dig_list, dig_text, dig_texts, is_placeholder, whole
from ..hooks.effect import UNKNOWN
from ..model.ports import is_grpc_port, scraped_port
from ..reading.known_kinds import KINDS, group_of
from ..reading.pods import mesh_marks, our_annotations
from .records import (
    AUTOSCALER_OF,
    AWS,
    AWS_DEFAULTS,
    GKE,
    INSTANCE,
    IP,
    NOWHERE,
    DisruptionBudget,
    Key,
    Named,
    Neighbour,
    Origin,
    Reference,
    Service,
    ServicePort,
)
from .selectors import expressions_in

_CONTROLLERS = {
    name for (_, name), kind in KINDS.items() if kind.family in ("deployment", "stateful", "daemon")
}
_OF_ROUTES = {
    *("Ingress", "IngressClass", "IngressClassParams", "TargetGroupBinding"),
    *("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute", "Gateway", "GatewayClass"),
    *("TargetGroupConfiguration", "LoadBalancerConfiguration"),
    *("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "APIService"),
}
# Every kind that neighbours_in reads.
NEIGHBOUR_KINDS = (
    *("Service", "PodDisruptionBudget", "HorizontalPodAutoscaler", "ScaledObject"),
    *("ConfigMap", "Namespace", "HelmRelease", *sorted(_CONTROLLERS), *sorted(_OF_ROUTES)),
)
_AWS_SERVICE = "service.beta.kubernetes.io/aws-load-balancer"
_LONGEST_SETTING = 4096  # a longer value is a file, and costly to pass between processes
# A node is out after two failed checks: 5 s apart is the briskest that is usual, and AWS's are 10.
_NODE_CHECKS, _AWS_INTERVAL, _AWS_FAILURES = 10, 10, 2


def is_route(kind: str) -> bool:
    """Whether objects of this kind lead requests to Pods, or say how."""
    return kind == "Service" or kind in _OF_ROUTES


def neighbours_in(document: Object, origin: Origin = NOWHERE) -> list[Neighbour]:
    kind, spec = dig_text(document, "kind"), document.get("spec")
    if kind not in NEIGHBOUR_KINDS:
        return []
    metadata = document.get("metadata")
    namespace, name = dig_text(metadata, "namespace") or "default", dig_text(metadata, "name")
    itself = Named(((namespace, kind, name),), Reference(kind, name, origin))
    if kind in _CONTROLLERS:
        return [itself, *_aws_defaults(spec, itself)]
    if kind == "HelmRelease":
        return _aws_defaults(spec, itself)
    if kind in _OF_ROUTES:
        from .routes import read_route

        return read_route(document, itself)
    if kind == "PodDisruptionBudget":
        has_selector = isinstance(dig(spec, "selector"), dict)
        return [_disruption_budget(namespace, name, origin, spec)] if has_selector else []
    if kind in ("HorizontalPodAutoscaler", "ScaledObject"):
        least = dig(spec, "minReplicas" if kind != "ScaledObject" else "minReplicaCount")
        scaled = AUTOSCALER_OF + (dig_text(spec, "scaleTargetRef", "kind") or "Deployment")
        key: Key = (namespace, scaled, dig_text(spec, "scaleTargetRef", "name"))
        return [itself._replace(keys=(key,), min_replicas=1 if least is None else whole(least))]
    if group_of(document):
        return []
    if kind == "Service":
        return [_service(namespace, name, origin, document)]
    if kind == "Namespace":
        marks = our_annotations(metadata) | mesh_marks(metadata)
        return [itself._replace(keys=(("", kind, name),), data=marks)]
    data = {
        key: UNKNOWN if len(value) > _LONGEST_SETTING or is_placeholder(value) else value
        for key, value in dig_texts(document, "data").items()
    }
    return [itself._replace(data=data)]


def _aws_defaults(spec: object, itself: Named) -> list[Neighbour]:
    """The AWS Load Balancer Controller's own default, from its flag or its chart's value."""
    if "load-balancer" not in itself.reference.name and "alb" not in itself.reference.name:
        return []
    words = map(str, dig_list(spec, "template", "spec", "containers", 0, "args"))
    flagged = f"--default-target-type={IP}" in "=".join(words)
    if flagged or dig(spec, "values", "defaultTargetType") == IP:
        return [itself._replace(keys=(AWS_DEFAULTS,), target_type=IP)]
    return []


def _int_or_text(value: object) -> int | str | None:
    return value if isinstance(value, str) else whole(value)


def _service(namespace: str, name: str, origin: Origin, document: Object) -> Service:
    spec, annotations = document.get("spec"), dig_texts(document, "metadata", "annotations")
    service_type = dig_text(spec, "type")
    cloud = target_type = ""
    if annotations or service_type == "LoadBalancer":
        cloud, target_type = _balancing(document, annotations)
    local = service_type == "LoadBalancer" and dig(spec, "externalTrafficPolicy") == "Local"
    return Service(
        namespace,
        name,
        origin,
        dig_texts(spec, "selector") if service_type != "ExternalName" else {},
        tuple([_port(port) for port in dig_list(spec, "ports")]),
        headless=dig(spec, "clusterIP") == "None",
        publishes_not_ready=dig(spec, "publishNotReadyAddresses") is True,
        external=service_type in ("NodePort", "LoadBalancer"),
        scraped=scraped_port(annotations),
        cloud=cloud,
        target_type=target_type,
        node_checks=_node_checks(cloud, annotations) if local else 0,
    )


def _port(port: object) -> ServicePort:
    name, target = (
        dig_text(port, "name"),
        _int_or_text(dig(port, "targetPort") or dig(port, "port")),
    )
    return ServicePort(
        name, target, is_grpc_port(f"{name} {dig_text(port, 'appProtocol')}", target)
    )


def _balancing(document: Object, annotations: Mapping[str, str]) -> tuple[str, str]:
    """The cloud that a Service names, and the targets that it asks for."""
    said = annotations.get("alb.ingress.kubernetes.io/target-type", "")
    asked = annotations.get(f"{_AWS_SERVICE}-nlb-target-type", "")
    if IP in (said, asked) or annotations.get(f"{_AWS_SERVICE}-type") == "nlb-ip":
        return AWS, IP
    if neg := annotations.get("cloud.google.com/neg"):
        request = _json(neg)
        # GKE annotates every Service in a cluster; there, only the status shows a group in use.
        in_use = "cloud.google.com/neg-status" in annotations or not dig(
            document, "metadata", "uid"
        )
        if in_use and (dig(request, "ingress") or dig(request, "exposed_ports")):
            return GKE, IP
        if dig(request, "ingress") is False:
            return "", INSTANCE
    if dig(document, "spec", "type") != "LoadBalancer":
        return "", said
    balancer_class = dig_text(document, "spec", "loadBalancerClass")
    if balancer_class == "eks.amazonaws.com/nlb":  # EKS Auto Mode
        return AWS, asked or IP
    if balancer_class == "service.k8s.aws/nlb" or annotations.get(f"{_AWS_SERVICE}-type") == (
        "external"
    ):
        return AWS, asked
    # The rest are the older controller's, which knows only nodes.
    return (
        (AWS, INSTANCE) if any(key.startswith(_AWS_SERVICE) for key in annotations) else ("", said)
    )


def _json(text: str) -> object:
    import json

    try:
        return json.loads(text[:_LONGEST_SETTING])
    except (ValueError, RecursionError):
        return None


def _node_checks(cloud: str, annotations: Mapping[str, str]) -> int:
    def setting(name: str, default: int) -> int:
        value = annotations.get(f"{_AWS_SERVICE}-healthcheck-{name}", "")
        return int(value) if value.isdecimal() and len(value) <= 3 and int(value) else default

    if cloud != AWS:
        return _NODE_CHECKS
    return setting("interval", _AWS_INTERVAL) * setting("unhealthy-threshold", _AWS_FAILURES)


def _disruption_budget(namespace: str, name: str, origin: Origin, spec: object) -> DisruptionBudget:
    return DisruptionBudget(
        namespace,
        name,
        origin,
        dig_texts(spec, "selector", "matchLabels"),
        expressions_in(dig(spec, "selector")),
        _int_or_text(dig(spec, "minAvailable")),
        _int_or_text(dig(spec, "maxUnavailable")),
    )
