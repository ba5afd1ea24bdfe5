"""Finding the Services and budgets that select a Pod, without looking at them all."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from ..base.fields import dig_list, dig_text, dig_texts
from ..model.ports import is_side_port
from ..model.workload import Pod, Workload, share_of
from .by_directory import Choice, Nearby
from .records import DisruptionBudget, Expression, Service, ServicePort

# Of the objects that share a selector and have the same effect on a Pod, this many stand for all.
# Otherwise a thousand of them and a thousand workloads would be a million pairs.
_ENOUGH = 10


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


def expressions_in(selector: object) -> tuple[Expression, ...]:
    return tuple(
        (
            dig_text(item, "key"),
            dig_text(item, "operator"),
            tuple(value for value in dig_list(item, "values") if isinstance(value, str)),
        )
        for item in dig_list(selector, "matchExpressions")
    )


def matches(selector: object, labels: Mapping[str, str]) -> bool:
    """Whether a LabelSelector selects these labels."""
    wanted = frozenset(dig_texts(selector, "matchLabels").items())
    return _Selector("", wanted, expressions_in(selector)).selects(labels)


def _holds(expression: Expression, labels: Mapping[str, str]) -> bool:
    key, operator, values = expression
    if operator in ("In", "NotIn"):
        return (labels.get(key) in values) == (operator == "In")
    return (key in labels) == (operator == "Exists")


_Selecting = TypeVar("_Selecting", Service, DisruptionBudget)


class BySelector(Generic[_Selecting]):
    """Files each selector under its rarest label, so that a look-up does not scan them all."""

    def __init__(
        self, objects: list[_Selecting], choice: Callable[[list[_Selecting]], Choice[_Selecting]]
    ) -> None:
        sharing: dict[_Selector, list[_Selecting]] = defaultdict(list)
        for item in objects:
            expressions = item.expressions if isinstance(item, DisruptionBudget) else ()
            sharing[
                _Selector(item.namespace, frozenset(item.selector.items()), expressions)
            ].append(item)
        uses = Counter(label for selector in sharing for way in selector.ways() for label in way)
        self._filed: dict[object, list[tuple[_Selector, Nearby[_Selecting]]]] = defaultdict(list)
        for selector, items in sharing.items():
            rarest = min(selector.ways(), key=lambda way: sum(uses[x] for x in way), default=[None])
            entry = selector, Nearby(items, choice)
            for label in rarest:
                self._filed[selector.namespace, label].append(entry)

    def selecting(self, workload: Workload) -> list[Nearby[_Selecting]]:
        if not self._filed:
            return []
        namespace = workload.namespace or "default"
        labels: Mapping[str, str] = workload.pod.labels
        return [
            nearby
            for label in (None, *labels, *labels.items())
            for selector, nearby in self._filed.get((namespace, label), ())
            if selector.selects(labels)
        ]


def choice_of_services(
    services: list[Service], traits: Callable[[Service], object]
) -> Choice[Service]:
    """Where there are dozens, a Pod gets only the Services and ports that can make a difference."""
    if sum(1 + len(service.ports) for service in services) <= 4 * _ENOUGH:
        return lambda pod: services

    # By a Service's traits and what its port is for, then by target: where both stand.
    routes: dict[object, dict[object, list[tuple[int, int]]]] = defaultdict(dict)
    for at, service in enumerate(services):
        own = traits(service)
        for index, port in enumerate(service.ports):
            alike = routes[own, is_side_port(port.name), port.grpc].setdefault(port.target, [])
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


def choice_of_budgets(budgets: list[DisruptionBudget]) -> Choice[DisruptionBudget]:
    """The strictest of each form, since if any budget blocks an eviction, one of those does."""
    by_form = defaultdict(list)
    for at, budget in enumerate(budgets):
        for sign, limit in (-1, budget.min_available), (1, budget.max_unavailable):
            share = share_of(limit, 100, rounds_up=True)
            by_form[sign, type(limit), share is None].append((sign * abs(share or 0), at))
    strictest = {at for ranked in by_form.values() for _, at in sorted(ranked)[:_ENOUGH]}
    kept = [budgets[at] for at in sorted(strictest)]
    return lambda pod: kept
