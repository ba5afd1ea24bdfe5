"""A rolling restart, as `kubectl rollout restart` or `kubectl argo rollouts restart` begins."""

from datetime import UTC, datetime, timedelta

from k8s_grace_engine.base.fields import Object

from ..workload import RESTARTED_AT, ROLLOUT
from .event import Event


class Restart(Event):
    participle, phase = "restarted", "rolling"

    async def check(self) -> None:
        await self.cluster.patch("restart", self._patch(), dry_run=True)

    def obstacle(self) -> str:
        return self.cluster.workload.obstacle

    @property
    def intent(self) -> str:
        workload = self.cluster.workload
        return f"restart {workload.title} (Pods: {workload.replicas})"

    @property
    def cautions(self) -> list[str]:
        outage = "It stops every Pod before it starts one: expect an outage."
        return [outage] if self.cluster.workload.goes_down else []

    async def begin(self) -> None:
        if self._is_argo:  # whose new Pods are just like the old
            self.cluster.timeline.seal()
        await self.cluster.patch("restart", self._patch())

    def derailed(self) -> str:
        if self.cluster.workload.paused:
            return "somebody paused the rollout"
        return "the rollout passed its progress deadline" if self.cluster.workload.stalled else ""

    def recovered(self) -> bool:
        # Argo calls a restart done as it asks for the last eviction.
        return self.cluster.workload.rolled_out and (not self._is_argo or super().recovered())

    @property
    def _is_argo(self) -> bool:
        return self.cluster.workload.kind == ROLLOUT

    def _patch(self) -> Object:
        timeline = self.cluster.timeline
        if not self._is_argo:
            annotations = {RESTARTED_AT: timeline.stamp}
            return {"spec": {"template": {"metadata": {"annotations": annotations}}}}
        # Argo evicts the Pods that are older than this, to the second. Our clock may be behind.
        births = [datetime.fromisoformat(life.born) for life in timeline.old if life.born]
        moment = max([datetime.now(UTC), *(birth + timedelta(seconds=1) for birth in births)])
        return {"spec": {"restartAt": f"{moment:%Y-%m-%dT%H:%M:%SZ}"}}
