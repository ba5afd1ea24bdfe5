"""An update may take every replica down at once.

## Why

With the Recreate strategy, or a `maxUnavailable` that covers all the replicas, there is a moment
with no Pod to answer, and no hook can bridge it. With an autoscaler, its minimum counts.

A percentage is rounded as the controller does it: down, except for a DaemonSet, and for a CloneSet
with no surge. With no surge, a Deployment or a CloneSet takes down even its only Pod.

A single replica with Recreate and a volume claim is not reported: two such Pods often cannot run
side by side.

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

from ..model.workload import share_of
from ..planning.assessment import Assessment
from .findings import Finding, Pointer, callers, scaled_by


def check(subject: Assessment) -> Iterator[Finding]:
    workload, rollout = subject.workload, subject.workload.rollout
    if rollout is None or not subject.traffic.served:
        return
    replicas = subject.inventory.fewest_replicas(workload)
    if replicas == 0:
        return
    if rollout.recreate:
        if not (replicas == 1 and subject.pod.has_volume_claim):
            yield Finding(
                "Recreate stops every Pod before it starts a new one, so requests fail meanwhile",
                Pointer(rollout.path, "no overlap"),
                "use RollingUpdate, if two versions can run side by side",
                rests_on=callers(subject),
            )
        return
    down = share_of(rollout.max_unavailable, replicas, rollout.rounds_up) if replicas else None
    # One Pod of a StatefulSet has to go before its successor comes, whatever the setting.
    avoidable = workload.family != "stateful" or replicas != 1
    if avoidable and (rollout.max_unavailable == "100%" or (replicas and (down or 0) >= replicas)):
        yield Finding(
            "an update may take every replica down at once, so requests fail meanwhile",
            Pointer(rollout.path, f"of {replicas}" if replicas else "all of them"),
            "lower maxUnavailable; for a Deployment or a CloneSet, 0 with maxSurge: 1 is safest",
            rests_on=(*scaled_by(subject), *callers(subject)),
        )
