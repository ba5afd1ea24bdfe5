"""The little that is kept of a Pod, so that tens of thousands fit in memory."""

from datetime import datetime
from typing import NamedTuple

from k8s_grace_engine.base.fields import Object, dig, dig_list, dig_text, whole
from k8s_grace_engine.model.workload import Workload
from k8s_grace_engine.reading.kinds import workloads_in

from .owners import Reference, controller_of


class Exit(NamedTuple):
    container: str
    code: int | None  # None: it has not ended, or the kubelet lost track of it
    reason: str = ""
    at: float | None = None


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

    @property
    def namespace(self) -> str:
        return self.workload.namespace

    @property
    def name(self) -> str:
        return self.workload.name

    @property
    def is_running(self) -> bool:
        return self.phase == "Running" and not self.deletion

    @property
    def is_finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


def timestamp(document: object, *path: str) -> float | None:
    try:
        seconds = datetime.fromisoformat(dig_text(document, *path)).timestamp()
    except ValueError:
        return None
    return seconds if seconds > 0 else None  # a runtime's "never" is 1970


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
    )
    return pod._replace(exits=_exits(workload, status)) if deadline or pod.is_finished else pod


def _exits(workload: Workload, status: object) -> tuple[Exit, ...]:
    ends = {
        dig_text(entry, "name"): dig(entry, "state", "terminated")
        for key in ("containerStatuses", "initContainerStatuses")
        for entry in dig_list(status, key)
    }
    containers = (*workload.pod.containers, *workload.pod.sidecars)
    return tuple(_exit(item.name, ends.get(item.name)) for item in containers)


def _exit(container: str, end: object) -> Exit:
    reason = dig_text(end, "reason")
    if reason == "ContainerStatusUnknown":  # for which the kubelet makes up the code 137
        return Exit(container, None, reason)
    return Exit(container, whole(dig(end, "exitCode")), reason, timestamp(end, "finishedAt"))
