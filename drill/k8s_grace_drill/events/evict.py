"""Evicting the workload's Pods on one node, as `kubectl drain` would. The node is not cordoned."""

import asyncio
from collections import Counter
from contextlib import suppress

from k8s_grace_engine.inventory import Inventory, neighbours_in
from k8s_grace_engine.reading.kinds import workloads_in

from ..cluster import Cluster, Rejected
from ..errors import DrillError
from ..pods import Life, Timeline
from .event import Event

_RETRY_SECONDS = 1
_HELD = 429  # by a budget
_GONE_OR_REPLACED = (404, 409)


class Evict(Event):
    participle, phase = "evicted", "evicting"

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._count = 0
        self._pending: list[Life] = []
        self._why_pending = ""

    async def check(self) -> None:
        """It takes the node with the most of the Pods, whose drain is the worst."""
        pods, timeline = await self.cluster.pods(), Timeline("")
        timeline.replace(pods, 0)
        nodes = Counter(life.node for life in timeline.old if life.node)
        if not nodes:
            raise DrillError(f"found no Pod of {self.cluster.workload.title} on any node")
        node = self.disruption.node = max(sorted(nodes), key=nodes.__getitem__)
        self._pending = [life for life in timeline.old if life.node == node]
        self._count = len(self._pending)

        names = {life.name for life in self._pending}
        with suppress(DrillError):  # a permission that we can do without
            found = await self.cluster.others("policy/v1", "poddisruptionbudgets")
            inventory = Inventory(x for item in found for x in neighbours_in(item))
            there = [x for pod in pods for x in workloads_in(pod) if x.name in names]
            budgets = {x.name for pod in there for x in inventory.disruption_budgets(pod)}
            self.disruption.budgets = sorted(budgets)
        # An eviction under two budgets fails with a 500, which would look like a passing fault.
        for error in await self._evict(dry_run=True):
            if not (isinstance(error, Rejected) and error.status in (_HELD, *_GONE_OR_REPLACED)):
                raise error

    def obstacle(self) -> str:
        if self.cluster.workload.kind == "DaemonSet":
            return "is not evicted by a drain: use --event restart"
        return self.cluster.workload.unsteadiness

    @property
    def intent(self) -> str:
        workload = self.cluster.workload
        return (
            f"evict {self._count} of the {workload.replicas} Pods of {workload.title}, "
            f"those on node {self.disruption.node},"
        )

    @property
    def cautions(self) -> list[str]:
        budgets = self.disruption.budgets
        outage = ": expect an outage." if self._count >= self.cluster.workload.replicas else "."
        if self.disruption.held:
            return ["A budget allows no eviction now. The drill will wait, as a drain would."]
        if budgets is None:
            return [f"It cannot see PodDisruptionBudgets. Without one, they all go at once{outage}"]
        if not budgets:
            return [f"No PodDisruptionBudget covers them, so they all go at once{outage}"]
        end = outage if self.cluster.workload.replicas == 1 else "."
        return [f"They go as fast as PodDisruptionBudget {', '.join(budgets)} allows{end}"]

    async def begin(self) -> None:
        timeline, node = self.cluster.timeline, self.disruption.node
        self._pending = [x for x in timeline.old if x.node == node and x.deleted is None]
        if not 0 < (count := len(self._pending)) <= self._count:
            raise Rejected(f"node {node} now has {count} of the Pods, not {self._count}")
        timeline.seal(spare=lambda life: life.node != node)
        errors = await self._evict()
        if len(errors) == count and all(map(_is_final, errors)):
            raise errors[0]

    async def proceed(self, hold: float) -> None:
        while self._pending:
            await asyncio.sleep(_RETRY_SECONDS)
            for error in filter(_is_final, await self._evict()):
                raise error

    async def finish(self) -> None:
        if left := sum(life.deleted is None for life in self._pending):
            self.disruption.unfinished = f"Pods that were not evicted: {left}. {self._why_pending}"

    def recovered(self) -> bool:
        return not self._pending and super().recovered()

    async def _evict(self, dry_run: bool = False) -> list[DrillError]:
        """Ask for all that are pending, at once. Gives the error of each that did not go."""
        errors = []

        async def evict(life: Life) -> None:
            try:
                await self.cluster.evict(life.name, life.uid, dry_run)
            except DrillError as error:
                errors.append(error)
                self._why_pending = f"The last answer: {error}"
                if isinstance(error, Rejected) and error.status == _HELD:
                    self._note_held()
            else:
                if not dry_run:
                    self._pending.remove(life)

        self._pending = [life for life in self._pending if life.deleted is None]
        await asyncio.gather(*map(evict, self._pending))
        return errors

    def _note_held(self) -> None:
        # An API server that is too busy answers 429 too.
        if self.disruption.budgets != []:
            self.disruption.held = True
            budget = ", ".join(self.disruption.budgets or ["of these Pods"])
            self._why_pending = (
                f"PodDisruptionBudget {budget} held them back, and a node drain would wait too. It "
                "must allow one eviction while all Pods are ready, as maxUnavailable: 1 does."
            )


def _is_final(error: DrillError) -> bool:
    return isinstance(error, Rejected) and error.status not in (_HELD, *_GONE_OR_REPLACED)
