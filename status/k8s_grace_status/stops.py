"""Noticing that a Pod has stopped, once."""

from collections.abc import Iterable

from .outcomes import Stop
from .pods import LivePod


class Stops:
    def __init__(self) -> None:
        self._running: dict[str, Stop] = {}  # by uid; those that are stopping too
        self._finished: set[str] = set()  # their objects are still there

    def changed(self, pod: LivePod, deleted: bool) -> list[Stop]:
        if pod.uid in self._finished:
            if deleted:
                self._finished.remove(pod.uid)
            return []
        known = self._running.pop(pod.uid, None)
        stop = known._replace(pod=pod) if known else Stop(pod, None)
        # The kubelet's last step is to delete it again with no grace, which moves the deadline.
        if pod.deletion and (grace := pod.deletion.grace):
            began = stop.began or pod.deletion.deadline - grace
            stop = stop._replace(began=began, grace=round(pod.deletion.deadline - began))
        if not (deleted or pod.is_finished):
            if known or pod.phase == "Running":
                self._running[pod.uid] = stop
            return []
        if not deleted:
            self._finished.add(pod.uid)
        # Otherwise it has run to completion, or only its labels have left the selector.
        was_stopped = pod.deletion or (pod.is_finished and (pod.status_reason or pod.disruption))
        return [stop] if known and was_stopped else []

    def listed(self, pods: Iterable[LivePod]) -> list[Stop]:
        """Take all that there are: at first, or after a break."""
        present = {pod.uid: pod for pod in pods}
        self._finished &= present.keys()
        gone = [self._running.pop(uid) for uid in list(self._running) if uid not in present]
        stops = [stop._replace(out_of_sight=True) for stop in gone]
        return stops + [stop for pod in present.values() for stop in self.changed(pod, False)]
