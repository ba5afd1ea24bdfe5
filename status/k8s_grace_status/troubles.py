"""Containers that keep a Pod from serving: an app that crashes, and our own init step."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from k8s_grace_engine.base.fields import Object, dig, dig_list, dig_text, whole
from k8s_grace_engine.model.annotations import AGENT, WARM_UP
from k8s_grace_engine.model.runtimes import INIT_CONTAINER, INSPECTOR
from k8s_grace_engine.model.workload import Pod
from k8s_grace_engine.reading.statuses import container_statuses, timestamp

_STARTING = ("", "PodInitializing", "ContainerCreating")
_PULLING = (
    *("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"),
    *("ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed"),
)
_MISCONFIGURED = "CreateContainerConfigError"  # such as a missing Secret, or root in the image
_LONGEST_QUOTE = 200
_LONGEST_INIT_STEP = 60
_BACK_OFF_RESET = 600  # after a run of this length, the kubelet too takes a container for sound


class Trouble(NamedTuple):
    name: str
    message: str
    since: float = -inf
    until: float = inf
    counts: bool = True  # False: the Pod would be as stuck without our step, and is only named


def troubles_of(document: Object, pod: Pod) -> tuple[Trouble, ...]:
    statuses = container_statuses(document.get("status"))
    if dig_text(document, "status", "phase") == "Running":
        names = [item.name for item in (*pod.containers, *pod.sidecars)]
        return tuple(x for name in names if name in statuses for x in _crash(name, statuses[name]))
    way_out = f"or go without the step by annotating the Pods {AGENT}: none"
    asking = [key for key in pod.annotations if key == WARM_UP or key.startswith(f"{AGENT}.")]
    way_out += f" and removing {', '.join(asking)}" * bool(asking)
    return tuple(
        trouble
        for step in dig_list(document, "spec", "initContainers")
        if (name := dig_text(step, "name")) == INIT_CONTAINER or name.startswith(INSPECTOR)
        for trouble in _stuck(name, dig_text(step, "image"), statuses.get(name), way_out)
    )


def _crash(name: str, status: object) -> Iterator[Trouble]:
    last = dig(status, "state", "terminated") or dig(status, "lastState", "terminated")
    waiting = dig_text(status, "state", "waiting", "reason")
    how = "ran out of memory" if dig(last, "reason") == "OOMKilled" else "exited"
    code = whole(dig(last, "exitCode"))
    crashing = Trouble(
        "crashing",
        f"container {name} is crashing (it last {how}, with {code}): see kubectl logs --previous"
        if code is not None
        else f"container {name} does not start ({waiting}): see kubectl describe pod",
    )
    if dig(status, "state", "terminated") or waiting not in _STARTING:
        yield crashing
    elif (whole(dig(status, "restartCount")) or 0) > 1:
        # Between two crashes it runs, and may be ready. It has recovered once it has run for
        # twice as long as the last time.
        began, ended = timestamp(last, "startedAt"), timestamp(last, "finishedAt")
        started = timestamp(status, "state", "running", "startedAt")
        if began and ended and started and ended - began < _BACK_OFF_RESET:
            yield crashing._replace(until=started + max(2 * (ended - began), 10))


def _stuck(name: str, image: str, status: object, way_out: str) -> Iterator[Trouble]:
    waiting, ours = dig_text(status, "state", "waiting", "reason"), name == INIT_CONTAINER
    stuck = f"it is stuck in the init container {name}"
    if waiting in _PULLING and ours:
        advice = f"let the node pull it, {way_out}"
        yield Trouble(
            "stuck-in-init", f"{stuck}: the agents' image {image} cannot be pulled: {advice}"
        )
    elif waiting in _PULLING:
        message = f"{stuck}, which is only the first to need the app's own image: {image}"
        yield Trouble("app-image-not-pulled", f"{message} cannot be pulled", counts=False)
    elif waiting == _MISCONFIGURED and not ours:
        why = dig_text(status, "state", "waiting", "message")[:_LONGEST_QUOTE] or waiting
        message = f"{stuck}, which is only the first to use the app's own envFrom and user"
        yield Trouble(
            "app-misconfigured", f"{message}: {why.partition(' (pod: ')[0]}", counts=False
        )
    elif waiting not in _STARTING or dig(status, "state", "terminated", "exitCode"):
        why = waiting if waiting not in ("", "CrashLoopBackOff") else "it fails"
        yield Trouble("stuck-in-init", f"{stuck} ({why}): see kubectl describe pod, {way_out}")
    elif started := timestamp(status, "state", "running", "startedAt"):
        message = f"{stuck}, which has run for over a minute: see its log, {way_out}"
        yield Trouble("stuck-in-init", message, since=started + _LONGEST_INIT_STEP)
