"""A PodDisruptionBudget allows no eviction at all.

## Why

A node drain waits for ever on such a budget, and whoever loses patience deletes the Pods by
force, with no grace. With an autoscaler, its minimum counts.

## Bad

```yaml
kind: Deployment
spec:
  replicas: 2
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  minAvailable: 2
  selector:
    matchLabels: {app: web}
```

## Good

```yaml
kind: Deployment
spec:
  replicas: 2
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: web}
```
"""

from collections.abc import Iterator

from ..model.workload import share_of
from ..planning.assessment import Assessment
from .findings import Finding, Pointer, scaled_by


def check(subject: Assessment) -> Iterator[Finding]:
    workload = subject.workload
    replicas = subject.inventory.fewest_replicas(workload)
    if not workload.replicas_path or not replicas or workload.partial:
        return
    for budget in subject.inventory.disruption_budgets(workload):
        # The disruption controller rounds both kinds of percentage up.
        kept = share_of(budget.min_available, replicas, rounds_up=True)
        if (kept or 0) >= replicas or share_of(budget.max_unavailable, replicas, True) == 0:
            yield Finding(
                f"PodDisruptionBudget {budget.name} lets none of its Pods be evicted, "
                "so a node drain hangs",
                Pointer(workload.replicas_path, f"as few as {replicas}"),
                "give the budget maxUnavailable: 1, or run more replicas",
                rests_on=(budget.reference, *scaled_by(subject)),
            )
