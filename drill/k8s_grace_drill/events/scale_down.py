"""Removing half of the replicas, and bringing them back."""

import asyncio
import shlex
from contextlib import suppress

from k8s_grace_engine.base.fields import dig, dig_list
from k8s_grace_kube.access import IN_CLUSTER

from ..cluster import Cluster, Missing, Rejected
from ..errors import DrillError
from .event import Event

# Within the 30 s that a drill in a Pod has after SIGTERM.
_RESTORE_SECONDS = 25
_STEP_SECONDS = 0.1
_RETRY_SECONDS = 1


class ScaleDown(Event):
    participle, phase = "scaled down", "scaling down"

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._full = cluster.workload.replicas
        self._fewer = self.disruption.scaled_to = (self._full + 1) // 2
        self._generation = 0  # of the workload, before we scaled it
        self._owes_count = False
        self._restoring = False

    async def check(self) -> None:
        cluster, workload = self.cluster, self.cluster.workload
        scalers = await cluster.others("autoscaling/v1", "horizontalpodautoscalers")
        # KEDA works through one of those, except while it is paused and holds the count itself.
        with suppress(DrillError):
            scalers = await cluster.others("keda.sh/v1alpha1", "scaledobjects") + scalers
        # An operator passes on the count that an autoscaler gives its own resource.
        owners = dig_list(workload.document, "metadata", "ownerReferences")
        ours = [(workload.kind, workload.name), *((x["kind"], x["name"]) for x in owners)]
        for scaler in scalers:
            target = dig(scaler, "spec", "scaleTargetRef")
            named = dig(target, "kind") or "Deployment", dig(target, "name")  # KEDA's default
            if named in ours:
                raise DrillError(
                    f"{scaler['kind']} {dig(scaler, 'metadata', 'name')} owns the replica count "
                    f"of {workload.title}, and would undo a scale-down: use --event evict"
                )
        await cluster.scale(self._full, self._fewer, dry_run=True)

    def obstacle(self) -> str:
        workload = self.cluster.workload
        retention = dig(workload.document, "spec", "persistentVolumeClaimRetentionPolicy")
        if workload.kind == "DaemonSet":
            return "has no replica count: use --event restart"
        if dig(retention, "whenScaled") == "Delete":
            return "has whenScaled: Delete, so a scale-down would delete its volumes"
        if workload.replicas != self._full:
            return f"now has {workload.replicas} replicas, not {self._full}"
        if workload.replicas == 1:
            return "has one replica, so a scale-down is certain to be an outage: run at least 2"
        return workload.unsteadiness

    @property
    def intent(self) -> str:
        title = self.cluster.workload.title
        return f"scale {title} from {self._full} replicas to {self._fewer}, and back,"

    @property
    def cautions(self) -> list[str]:
        return [f"If the drill is killed outright, run: {self._by_hand}"]

    async def begin(self) -> None:
        # The controller chooses which Pods go.
        self.cluster.timeline.seal(spare=lambda _: True)
        self._generation, self._owes_count = self.cluster.workload.generation, True
        try:
            await self.cluster.scale(self._full, self._fewer)
        except Rejected:
            self._owes_count = False
            raise

    async def proceed(self, hold: float) -> None:
        timeline = self.cluster.timeline
        while sum(life.gone is not None for life in timeline.old) < self._full - self._fewer:
            await asyncio.sleep(_STEP_SECONDS)
        await asyncio.sleep(hold)  # to see whether those that stay can carry the load
        self.phase = "scaling up"
        await self._restore()
        if self.disruption.unfinished:
            raise DrillError("it could not restore the count")

    async def finish(self) -> None:
        if self._owes_count:
            await self._restore()

    def derailed(self) -> str:
        workload = self.cluster.workload
        undone = workload.replicas == self._full and workload.generation > self._generation
        if workload.replicas not in (self._full, self._fewer) or (undone and not self._restoring):
            return f"somebody else set the replica count to {workload.replicas}"
        return ""

    def recovered(self) -> bool:
        restored = not self._owes_count and self.cluster.workload.replicas == self._full
        return restored and super().recovered()

    async def _restore(self) -> None:
        self._restoring, count = True, None
        problem = "the API server did not answer"
        with suppress(TimeoutError):
            async with asyncio.timeout(_RESTORE_SECONDS):
                while count is None:
                    try:
                        count = await self._try_to_restore()
                    except DrillError as error:
                        problem = str(error)
                        if isinstance(error, Missing):
                            break
                        await asyncio.sleep(_RETRY_SECONDS)
        self._owes_count, self.disruption.restored = False, count == self._full
        if count is None:
            self.disruption.unfinished = (
                f"The replica count was NOT restored ({problem}). Run: {self._by_hand}"
            )
        elif count != self._full:
            self.disruption.unfinished = (
                f"The replica count was {self._full}, and is left at somebody else's {count}."
            )

    async def _try_to_restore(self) -> int:
        """Gives the count that it then has."""
        try:
            await self.cluster.scale(self._fewer, self._full)
        except Rejected:
            await self.cluster.refresh()
            if self.cluster.workload.replicas == self._fewer:
                raise
            return self.cluster.workload.replicas
        return self._full

    @property
    def _by_hand(self) -> str:
        access, title = self.cluster.access, self.cluster.workload.title
        command = ["kubectl", "scale", title, f"--replicas={self._full}", "-n", access.namespace]
        context = [] if access.context == IN_CLUSTER else [f"--context={access.context}"]
        return shlex.join(command + context)
