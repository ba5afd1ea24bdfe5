"""The little that is kept of a Pod, so that tens of thousands fit in memory."""

from collections.abc import Mapping
from typing import NamedTuple

from k8s_grace_engine.base.fields import Object, dig, dig_list, dig_text
from k8s_grace_engine.model.workload import Workload
from k8s_grace_engine.reading.kinds import workloads_in
from k8s_grace_engine.reading.statuses import Exit, Inspection, exits_in, inspections_in, timestamp

from .owners import Reference, controller_of
from .troubles import Trouble, troubles_of


class Deletion(NamedTuple):
    deadline: float
    grace: int


class LivePod(NamedTuple):
    uid: str
    workload: Workload  # the Pod itself, as the engine reads it
    owner: Reference | None
    node: str
    created: float
    phase: str
    deletion: Deletion | None
    status_reason: str  # such as Evicted, when the kubelet has ended it
    exits: tuple[Exit, ...]  # one a container, once the Pod is deleted or has finished
    disruption: str  # the reason in its DisruptionTarget condition
    inspections: Mapping[str, Inspection]  # by container
    troubles: tuple[Trouble, ...]

    @property
    def namespace(self) -> str:
        return self.workload.namespace

    @property
    def name(self) -> str:
        return self.workload.name

    def troubles_at(self, now: float) -> list[Trouble]:
        return [trouble for trouble in self.troubles if trouble.since <= now < trouble.until]

    def is_shown(self, now: float) -> bool:
        """It runs, or is stuck in our init step."""
        is_stuck = self.phase == "Pending" and bool(self.troubles_at(now))
        return (self.phase == "Running" or is_stuck) and not self.deletion

    @property
    def is_finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


def read_pod(document: Object) -> LivePod:
    metadata, status = document["metadata"], document.get("status")
    (workload,) = workloads_in(document)
    workload = workload._replace(pod=workload.pod._replace(injected=True))  # past all admission
    deadline = timestamp(metadata, "deletionTimestamp")
    pod = LivePod(
        dig_text(metadata, "uid"),
        workload,
        controller_of(document),
        dig_text(document, "spec", "nodeName"),
        timestamp(metadata, "creationTimestamp") or 0,
        dig_text(status, "phase"),
        Deletion(deadline, metadata.get("deletionGracePeriodSeconds") or 0) if deadline else None,
        dig_text(status, "reason"),
        (),
        _disruption(status),
        inspections_in(document),
        troubles_of(document, workload.pod),
    )
    return pod._replace(exits=exits_in(document)) if deadline or pod.is_finished else pod


def _disruption(status: object) -> str:
    for condition in dig_list(status, "conditions"):
        if (dig(condition, "type"), dig(condition, "status")) == ("DisruptionTarget", "True"):
            return dig_text(condition, "reason")
    return ""
