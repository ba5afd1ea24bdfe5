"""No PodDisruptionBudget covers a workload with several replicas.

## Why

A node drain evicts Pods without regard to the rollout strategy. With no budget, it may evict
every replica at once.

## Bad

```yaml
kind: Deployment
spec:
  replicas: 3
```

## Good

```yaml
kind: Deployment
spec:
  replicas: 3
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

from ..planning.assessment import Assessment
from .findings import Finding, Pointer


def check(subject: Assessment) -> Iterator[Finding]:
    workload, inventory = subject.workload, subject.inventory
    if not workload.replicas_path or not subject.traffic.served:
        return
    if (inventory.fewest_replicas(workload) or 0) > 1 and not inventory.disruption_budgets(
        workload
    ):
        yield Finding(
            "no PodDisruptionBudget selects its Pods, so a node drain may evict them all at once",
            Pointer(workload.replicas_path, ""),
            "add a PodDisruptionBudget with maxUnavailable: 1",
        )
