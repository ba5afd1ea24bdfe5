"""An update may take every replica down at once.

## Why

With the Recreate strategy, or a `maxUnavailable` that covers all the replicas, there is a moment
with no Pod to answer, and no hook can bridge it. With an autoscaler, its minimum counts.

A percentage is rounded as the controller does it: down, except for a DaemonSet, and for a CloneSet
with no surge. With no surge, a Deployment or a CloneSet takes down even its only Pod.

A workload with one replica often must not run twice. So if it has no autoscaler, and no route or
load balancer leads to it, the finding is a note. If it is a StatefulSet, or has Recreate, it is
down between its Pods whatever it does. It then always gets a note, and
[is asked for no hook and no probe](traffic.md#when-no-other-pod-can-take-over).

## Bad

```yaml
kind: Deployment
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 2}
```

## Good

```yaml
kind: Deployment
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
```
"""

from collections.abc import Iterator

from ..inventory import EMPTY
from ..model.workload import share_of
from ..planning.assessment import Assessment
from ..traffic.doubts import is_exposed
from ..traffic.overlap import is_only_pod, leaves_a_gap
from .findings import Finding, Pointer, callers, scaled_by

_ROLL = "use RollingUpdate, if two versions can run side by side"


def check(subject: Assessment) -> Iterator[Finding]:
    workload, rollout = subject.workload, subject.workload.rollout
    if not subject.traffic.served:
        return
    if leaves_a_gap(workload, subject.inventory):
        yield _gap(subject)
        return
    replicas = subject.inventory.fewest_replicas(workload)
    if rollout is None or replicas == 0:
        return
    if rollout.recreate:
        yield Finding(
            "Recreate stops every Pod before it starts a new one, so requests fail meanwhile",
            Pointer(rollout.path, "no overlap"),
            _ROLL,
            rests_on=callers(subject),
        )
        return
    down = share_of(rollout.max_unavailable, replicas, rollout.rounds_up) if replicas else None
    # One Pod of a StatefulSet has to go before its successor comes, whatever the setting.
    avoidable = workload.family != "stateful" or replicas != 1
    # The webhook sees no routes, and so cannot tell.
    is_internal = subject.inventory is not EMPTY and not is_exposed(subject.traffic)
    is_meant = is_internal and is_only_pod(workload, subject.inventory)
    if avoidable and (rollout.max_unavailable == "100%" or (replicas and (down or 0) >= replicas)):
        yield Finding(
            "an update may take every replica down at once, so requests fail meanwhile",
            Pointer(rollout.path, f"of {replicas}" if replicas else "all of them"),
            "lower maxUnavailable; for a Deployment or a CloneSet, 0 with maxSurge: 1 is safest",
            severity="note" if is_meant else None,
            rests_on=(*scaled_by(subject), *callers(subject)),
        )


def _gap(subject: Assessment) -> Finding:
    rollout, replicas_path = subject.workload.rollout, subject.workload.replicas_path
    if rollout and rollout.recreate:
        at, advice = Pointer(rollout.path, "no overlap"), _ROLL
    else:
        at = Pointer(replicas_path or subject.pod.path, "one replica")
        advice = "run at least 2 replicas, if they can share the work"
    return Finding(
        "its only Pod must be gone before the next one starts, so requests fail meanwhile",
        at,
        f"{advice}; no preStop hook can bridge the gap",
        severity="note",
        rests_on=callers(subject),
    )
