"""The other objects that bear on a workload: Services, Ingresses, budgets and autoscalers."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from .fields import Object, dig, dig_list, dig_text, dig_texts, whole
from .layouts import group_of
from .ports import is_side_port
from .workload import Pod, Workload, share_of

AWS = "aws"
GKE = "gke"
# Every kind that neighbours_in reads.
NEIGHBOUR_KINDS = (
    "Service",
    "PodDisruptionBudget",
    "HorizontalPodAutoscaler",
    "ScaledObject",
    "Ingress",
    "TargetGroupBinding",
)
# Of the objects that share a selector and have the same effect on a Pod, this many stand for all.
# Otherwise a thousand of them and a thousand workloads would be a million pairs.
_ENOUGH = 10


class ServicePort(NamedTuple):
    name: str
    target: int | str | None


class Expression(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]


class Service(NamedTuple):
    namespace: str
    name: str
    selector: Mapping[str, str]
    ports: tuple[ServicePort, ...]
    headless: bool
    publishes_not_ready: bool
    balancer: str | None  # a cloud load balancer that sends straight to Pod addresses


class DisruptionBudget(NamedTuple):
    namespace: str
    name: str
    selector: Mapping[str, str]
    expressions: tuple[Expression, ...]
    min_available: int | str | None
    max_unavailable: int | str | None


class Balanced(NamedTuple):
    """An Ingress or a binding puts such a load balancer in front of this Service."""

    namespace: str
    service: str
    balancer: str


class Autoscaler(NamedTuple):
    namespace: str
    kind: str
    name: str
    min_replicas: int | None


Neighbour = Service | DisruptionBudget | Balanced | Autoscaler


def neighbours_in(document: Object) -> list[Neighbour]:
    kind, spec = document.get("kind"), document.get("spec")
    if kind not in NEIGHBOUR_KINDS:
        return []
    if kind == "Service" and not group_of(document):
        return [_service(document, spec)]
    if kind == "PodDisruptionBudget" and isinstance(dig(spec, "selector"), dict):
        return [_disruption_budget(document, spec)]
    if kind in ("HorizontalPodAutoscaler", "ScaledObject"):
        least = dig(spec, "minReplicas" if kind != "ScaledObject" else "minReplicaCount")
        return [
            Autoscaler(
                _namespace(document),
                dig_text(spec, "scaleTargetRef", "kind") or "Deployment",
                dig_text(spec, "scaleTargetRef", "name"),
                1 if least is None else whole(least),
            )
        ]
    if kind == "Ingress" and _targets_pods(dig_texts(document, "metadata", "annotations")):
        return [Balanced(_namespace(document), name, AWS) for name in _backends(spec)]
    if kind == "TargetGroupBinding" and dig(spec, "targetType") == "ip":
        return [Balanced(_namespace(document), dig_text(spec, "serviceRef", "name"), AWS)]
    return []


def _namespace(document: Object) -> str:
    return dig_text(document, "metadata", "namespace") or "default"


def _int_or_text(value: object) -> int | str | None:
    return value if isinstance(value, str) else whole(value)


def _service(document: Object, spec: object) -> Service:
    annotations = dig_texts(document, "metadata", "annotations")
    balancer = None
    if _targets_pods(annotations):
        balancer = AWS
    # GKE annotates every Service in a cluster; there, only the status shows a group in use.
    elif _asks_for_neg(annotations.get("cloud.google.com/neg", "")) and (
        "cloud.google.com/neg-status" in annotations or not dig(document, "metadata", "uid")
    ):
        balancer = GKE
    return Service(
        _namespace(document),
        dig_text(document, "metadata", "name"),
        dig_texts(spec, "selector") if dig(spec, "type") != "ExternalName" else {},
        tuple(
            [
                ServicePort(
                    dig_text(port, "name"),
                    _int_or_text(dig(port, "targetPort") or dig(port, "port")),
                )
                for port in dig_list(spec, "ports")
            ]
        ),
        headless=dig(spec, "clusterIP") == "None",
        publishes_not_ready=dig(spec, "publishNotReadyAddresses") is True,
        balancer=balancer,
    )


def _targets_pods(annotations: Mapping[str, str]) -> bool:
    service = "service.beta.kubernetes.io/aws-load-balancer"
    return (
        annotations.get("alb.ingress.kubernetes.io/target-type") == "ip"
        or annotations.get(f"{service}-nlb-target-type") == "ip"
        or annotations.get(f"{service}-type") == "nlb-ip"
    )


def _asks_for_neg(annotation: str) -> bool:
    if not annotation:
        return False
    import json

    try:
        request = json.loads(annotation[:4096])
    except (ValueError, RecursionError):
        return False
    return bool(dig(request, "ingress") or dig(request, "exposed_ports"))


def _backends(spec: object) -> Iterator[str]:
    backends = [dig(spec, "defaultBackend"), dig(spec, "backend")]
    for rule in dig_list(spec, "rules"):
        backends += [dig(path, "backend") for path in dig_list(rule, "http", "paths")]
    for backend in backends:
        if name := dig_text(backend, "service", "name") or dig_text(backend, "serviceName"):
            yield name


def _disruption_budget(document: Object, spec: object) -> DisruptionBudget:
    return DisruptionBudget(
        _namespace(document),
        dig_text(document, "metadata", "name"),
        dig_texts(spec, "selector", "matchLabels"),
        tuple(
            Expression(
                dig_text(item, "key"),
                dig_text(item, "operator"),
                tuple(value for value in dig_list(item, "values") if isinstance(value, str)),
            )
            for item in dig_list(spec, "selector", "matchExpressions")
        ),
        _int_or_text(dig(spec, "minAvailable")),
        _int_or_text(dig(spec, "maxUnavailable")),
    )


class _Selector(NamedTuple):
    namespace: str
    labels: frozenset[tuple[str, str]]
    expressions: tuple[Expression, ...]

    def ways(self) -> Iterator[Collection[object]]:
        """What it may be filed under: of each, a Pod that it selects has one label, or key."""
        for label in sorted(self.labels):
            yield [label]
        for key, operator, values in self.expressions:
            if operator in ("In", "Exists"):
                yield {(key, value) for value in values} if operator == "In" else [key]

    def selects(self, labels: Mapping[str, str]) -> bool:
        return labels.items() >= self.labels and all(_holds(x, labels) for x in self.expressions)


_Selecting = TypeVar("_Selecting", Service, DisruptionBudget)


# Of the objects that share a selector, those that bear on a Pod.
_Choice = Callable[[Pod], list[_Selecting]]


class _BySelector(Generic[_Selecting]):
    """Files each selector under its rarest label, so that a look-up does not scan them all."""

    def __init__(
        self, objects: list[_Selecting], choice: Callable[[list[_Selecting]], _Choice[_Selecting]]
    ) -> None:
        sharing: dict[_Selector, list[_Selecting]] = defaultdict(list)
        # Copies of one object, as in a directory for each environment, are filed once.
        for item in {repr(item): item for item in objects}.values():
            expressions = item.expressions if isinstance(item, DisruptionBudget) else ()
            sharing[
                _Selector(item.namespace, frozenset(item.selector.items()), expressions)
            ].append(item)
        uses = Counter(label for selector in sharing for way in selector.ways() for label in way)
        self._filed: dict[object, list[tuple[_Selector, _Choice[_Selecting]]]] = defaultdict(list)
        for selector, items in sharing.items():
            rarest = min(selector.ways(), key=lambda way: sum(uses[x] for x in way), default=[None])
            entry = selector, choice(items)
            for label in rarest:
                self._filed[selector.namespace, label].append(entry)

    def selecting(self, workload: Workload) -> list[_Selecting]:
        if not self._filed:
            return []
        namespace = workload.namespace or "default"
        labels: Mapping[str, str] = workload.pod.labels
        return [
            item
            for label in (None, *labels, *labels.items())
            for selector, choice in self._filed.get((namespace, label), ())
            if selector.selects(labels)
            for item in choice(workload.pod)
        ]


def _choice_of_services(services: list[Service]) -> _Choice[Service]:
    """Where there are dozens, a Pod gets only the Services and ports that can make a difference."""
    if sum(1 + len(service.ports) for service in services) <= 4 * _ENOUGH:
        return lambda pod: services

    # By a Service's traits and whether its port is for metrics, then by target: where both stand.
    routes: dict[tuple[object, bool], dict[object, list[tuple[int, int]]]] = defaultdict(dict)
    for at, service in enumerate(services):
        traits = service.headless, service.publishes_not_ready, service.balancer
        for index, port in enumerate(service.ports):
            alike = routes[traits, is_side_port(port.name[:64])].setdefault(port.target, [])
            if len(alike) < _ENOUGH:
                alike.append((at, index))
    numbers = {kind: [n for n in found if isinstance(n, int)] for kind, found in routes.items()}

    def choice(pod: Pod) -> list[Service]:
        known, chosen = _ports_mentioned(pod), []
        for kind, found in routes.items():
            chosen += [place for target in known for place in found.get(target, ())]
            # Every other number leads to the same container, and every other name to none.
            others = (place for n in numbers[kind] if n not in known for place in found[n])
            chosen += islice(others, _ENOUGH)
        ports: dict[int, list[ServicePort]] = {0: []}  # that one selects the Pod matters too
        for at, index in sorted(chosen):
            ports.setdefault(at, []).append(services[at].ports[index])
        return [services[at]._replace(ports=tuple(kept)) for at, kept in ports.items()]

    return choice


def _ports_mentioned(pod: Pod) -> set[object]:
    """The names and numbers by which traffic.py tells one container from another."""
    found: set[object] = set()
    for item in pod.containers:
        found.update(part for port in item.ports for part in port)
        found.update(map(int, re.findall(r"[0-9]{2,5}", " ".join([*item.command, *item.args]))))
        found.add(item.probed_port)
    return found


def _choice_of_budgets(budgets: list[DisruptionBudget]) -> _Choice[DisruptionBudget]:
    """The strictest of each form, since if any budget blocks an eviction, one of those does."""
    by_form = defaultdict(list)
    for at, budget in enumerate(budgets):
        for sign, limit in (-1, budget.min_available), (1, budget.max_unavailable):
            share = share_of(limit, 100, rounds_up=True)
            by_form[sign, type(limit), share is None].append((sign * abs(share or 0), at))
    strictest = {at for ranked in by_form.values() for _, at in sorted(ranked)[:_ENOUGH]}
    kept = [budgets[at] for at in sorted(strictest)]
    return lambda pod: kept


class Inventory:
    """Matches by namespace and selector. An object with no namespace is in `default`."""

    def __init__(self, neighbours: Iterable[Neighbour] = ()) -> None:
        known = list(neighbours)
        fronted = {(n.namespace, n.service): n.balancer for n in known if isinstance(n, Balanced)}
        self._services = _BySelector(
            [
                n._replace(balancer=fronted[n[:2]]) if n[:2] in fronted else n
                for n in known
                if isinstance(n, Service) and n.selector
            ],
            _choice_of_services,
        )
        budgets = [n for n in known if isinstance(n, DisruptionBudget)]
        self._budgets = _BySelector(budgets, _choice_of_budgets)
        # Of copies that differ, as by environment, the one that raises the fewest alarms.
        autoscalers = [n for n in known if isinstance(n, Autoscaler)]
        autoscalers.sort(key=lambda n: (n.min_replicas is None, n.min_replicas or 0))
        self._autoscalers = {n[:3]: n for n in autoscalers}

    def services(self, workload: Workload) -> list[Service]:
        return self._services.selecting(workload)

    def disruption_budgets(self, workload: Workload) -> list[DisruptionBudget]:
        return self._budgets.selecting(workload)

    def fewest_replicas(self, workload: Workload) -> int | None:
        """How few replicas it may run with; None when that is unknown or does not apply."""
        key = (workload.namespace or "default", workload.kind, workload.name)
        if autoscaler := self._autoscalers.get(key):
            return autoscaler.min_replicas
        return workload.replicas


def _holds(expression: Expression, labels: Mapping[str, str]) -> bool:
    if expression.operator in ("In", "NotIn"):
        return (labels.get(expression.key) in expression.values) == (expression.operator == "In")
    return (expression.key in labels) == (expression.operator == "Exists")


EMPTY = Inventory()
