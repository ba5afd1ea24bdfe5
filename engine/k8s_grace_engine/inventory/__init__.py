"""The other objects that bear on a workload: Services, routes, budgets, autoscalers and more."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import islice

from ..base.fields import is_placeholder
from ..model.workload import Workload
from .by_directory import Choice, Item, Nearby, Steps, shared_steps, steps_of
from .reading import NEIGHBOUR_KINDS, is_route, neighbours_in
from .records import (
    AUTOSCALER_OF,
    AWS,
    AWS_DEFAULTS,
    GKE,
    IP,
    NOWHERE,
    ROUTE_TO,
    DisruptionBudget,
    Key,
    Named,
    Neighbour,
    Origin,
    Reference,
    Service,
    moved,
)
from .selectors import BySelector, choice_of_budgets, choice_of_services, matches

__all__ = [
    "AWS",
    "EMPTY",
    "GKE",
    "NEIGHBOUR_KINDS",
    "Inventory",
    "Named",
    "Neighbour",
    "Origin",
    "Reference",
    "Service",
    "is_route",
    "matches",
    "moved",
    "neighbours_in",
]

# Of the objects of one name in one part of a repository, no more are weighed for one workload.
_MOST_ALIKE = 40


def _first_few(items: list[Item]) -> Choice[Item]:
    few = items[:_MOST_ALIKE]
    return lambda pod: few


def _choice_of_named(items: list[Named]) -> Choice[Named]:
    """First a route that may need the longest wait, or the autoscaler that raises fewest alarms."""

    def rank(item: Named) -> tuple[bool, ...]:
        return item.target_type != IP, not item.cloud, item.min_replicas is not None

    return _first_few(sorted(items, key=lambda item: (*rank(item), -(item.min_replicas or 0))))


class Inventory:
    """Matches by namespace, then name or selector. An object with no namespace is in `default`."""

    def __init__(self, neighbours: Iterable[Neighbour] = (), rendered: bool = False) -> None:
        self._rendered = rendered  # it is all that one chart or overlay makes
        self._file = ""
        self._beyond: Inventory | None = None
        self._named: dict[Key, list[Named]] = defaultdict(list)
        self._in_namespace: dict[str, list[Service]] = defaultdict(list)
        services, budgets = [], []
        for item in neighbours:
            if isinstance(item, Named):
                for key in item.keys:
                    self._named[key].append(item)
            elif isinstance(item, DisruptionBudget):
                budgets.append(item)
            elif item.selector:
                services.append(item)
                self._in_namespace[item.namespace].append(item)
        self._services = BySelector(services, partial(choice_of_services, traits=self._traits))
        self._budgets = BySelector(budgets, choice_of_budgets)
        # Filled as they are asked for, and shared by every view.
        self._nearby: dict[Key, Nearby[Named]] = {}
        self._directories: dict[Key, set[Steps]] = {}
        self._unselecting: dict[str, tuple[Nearby[Service], set[str], bool]] = {}

    def seen_from(self, file: str) -> "Inventory":
        """For a workload in `file`: the nearest objects count, and none of another environment."""
        return self._view(_file=file)

    def backed_by(self, beyond: "Inventory") -> "Inventory":
        """For a workload whose Services and routes may be deployed apart from it."""
        return self._view(_beyond=beyond)

    def _view(self, **changes: object) -> "Inventory":
        view = object.__new__(Inventory)
        view.__dict__ = self.__dict__ | changes
        return view

    def services(self, workload: Workload) -> list[Service]:
        found = self._selecting(workload)
        if self._beyond and not found:
            found = [x._replace(distant=True) for x in self._beyond._selecting(workload)]
        return [self._with_route(service, workload) for service in found]

    def _selecting(self, workload: Workload) -> list[Service]:
        """Of each name, the nearest."""
        if not self._in_namespace:
            return []
        found = [
            service
            for nearby in self._services.selecting(workload)
            for ring in self._rings(nearby, workload)
            for service in ring
        ]
        if len(found) > 1:
            nearest: dict[str, int] = {}
            for item in found:
                nearest[item.name] = max(nearest.get(item.name, 0), self._shared_directories(item))
            found = _once_each(x for x in found if self._shared_directories(x) == nearest[x.name])
        return found

    def lists_services(self, workload: Workload, reach: int | None = 2) -> bool:
        """Whether Services are kept within `reach` directories, so that its own would be seen."""
        namespace = workload.namespace or "default"
        if not (services := self._in_namespace.get(namespace)):
            return False
        if namespace not in self._unselecting:
            unfilled = any(is_placeholder(v) for item in services for v in item.selector.values())
            names = {item.name for item in services}
            self._unselecting[namespace] = Nearby(services, _first_few), names, unfilled
        nearby, names, unfilled = self._unselecting[namespace]
        # One of its own name was meant for it, and may select it once a tool has added labels.
        if unfilled or workload.name in names:
            return False
        return any(self._rings(nearby, workload, reach))

    def is_complete(self, workload: Workload) -> bool:
        """Whether a Service for it would be seen: a chart or an overlay brings its own."""
        if not self._rendered:
            return self.lists_services(workload, None)
        services = self._in_namespace.get(workload.namespace or "default", ())
        return not any(is_placeholder(v) for item in services for v in item.selector.values())

    def disruption_budgets(self, workload: Workload) -> list[DisruptionBudget]:
        """The nearest of those that select it."""
        found = [
            budget
            for nearby in self._budgets.selecting(workload)
            for ring in islice(self._rings(nearby, workload), 1)
            for budget in ring
        ]
        # Its own file is no nearer than its directory: a second budget there applies as well.
        nearest = min(
            max(map(self._shared_directories, found), default=0), len(steps_of(self._file)) - 1
        )
        return _once_each(budget for budget in found if self._shared_directories(budget) >= nearest)

    def autoscaler(self, workload: Workload) -> Named | None:
        key = workload.namespace or "default", AUTOSCALER_OF + workload.kind, workload.name
        return next(iter(self._find(workload, key)), None)

    def fewest_replicas(self, workload: Workload) -> int | None:
        """How few replicas it may run with; None when that is unknown or does not apply."""
        autoscaler = self.autoscaler(workload)
        return autoscaler.min_replicas if autoscaler else workload.replicas

    def config_map(self, workload: Workload, name: str) -> Mapping[str, str] | None:
        """Its data; None if it is not in the set."""
        found = self._find(workload, (workload.namespace or "default", "ConfigMap", name))
        return found[0].data if found else None

    def namespace_of(self, workload: Workload) -> Named | None:
        key = "", "Namespace", workload.namespace or "default"
        return next(iter(self._find(workload, key)), None) if self._has(key) else None

    def _with_route(self, service: Service, workload: Workload) -> Service:
        if service.cloud and service.target_type == IP:
            service = service._replace(balancer=service.cloud)
        elif service.cloud == AWS and not service.target_type:
            for defaults in self._find(workload, AWS_DEFAULTS)[:1]:
                service = service._replace(balancer=AWS, route=(defaults.reference,))
        key = service.namespace, ROUTE_TO, service.name
        if service.balancer or not self._has(key):
            return service
        from .routes import with_route

        routes = [route for ring in self._named_rings(workload, key) for route in ring]
        # A nearer copy of a route stands for those further off.
        nearest = {route.reference[:2]: route for route in reversed(routes)}
        routes = [route for route in routes if nearest[route.reference[:2]] is route]
        return with_route(service, routes, partial(self._find, workload)) if routes else service

    def _traits(self, service: Service) -> object:
        """All but its ports that tells what a Service means for a Pod."""
        routes = self._named.get((service.namespace, ROUTE_TO, service.name), [])[:_MOST_ALIKE]
        ways = frozenset((route.cloud, route.target_type, route.parents) for route in routes)
        return service._replace(name="", origin=NOWHERE, ports=())[4:], ways

    def _find(self, workload: Workload, key: Key) -> list[Named]:
        return next(self._named_rings(workload, key), []) if self._has(key) else []

    def _has(self, key: Key) -> bool:
        return key in self._named or (self._beyond is not None and self._beyond._has(key))

    def _named_rings(self, workload: Workload, key: Key) -> Iterator[list[Named]]:
        if key in self._named:
            if key not in self._nearby:
                self._nearby[key] = Nearby(self._named[key], _choice_of_named)
            yield from self._rings(self._nearby[key], workload)
        if self._beyond:
            yield from self._beyond._named_rings(workload, key)

    def _rings(
        self, nearby: Nearby[Item], workload: Workload, reach: int | None = None
    ) -> Iterator[list[Item]]:
        return nearby.rings(workload.pod, self._file, partial(self._copies, workload), reach)

    def _copies(self, workload: Workload) -> set[Steps]:
        """The directories in or below which a workload of this name is written."""
        key = workload.namespace or "default", workload.kind, workload.name
        if key not in self._directories:
            files = [steps_of(copy.origin.file) for copy in self._named.get(key, ())]
            self._directories[key] = {file[:depth] for file in files for depth in range(len(file))}
        return self._directories[key]

    def _shared_directories(self, item: Service | DisruptionBudget) -> int:
        return shared_steps(self._file, item.origin.file)


def _once_each(items: Iterable[Item]) -> list[Item]:
    """Copies of one object, as in a directory for each release, count once."""
    first: dict[str, Item] = {}
    for item in items:
        first.setdefault(repr((item[:2], item[3:])), item)
    return list(first.values())


EMPTY = Inventory()
