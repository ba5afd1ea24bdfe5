"""Whether another Pod is there to take the callers of one that stops."""

from ..inventory import Inventory
from ..model.workload import Workload


def recreates(workload: Workload) -> bool:
    return workload.rollout is not None and workload.rollout.recreate


def is_only_pod(workload: Workload, inventory: Inventory) -> bool:
    """With an autoscaler it may have peers, however low the minimum."""
    return workload.replicas == 1 and inventory.autoscaler(workload) is None


def leaves_a_gap(workload: Workload, inventory: Inventory) -> bool:
    """Its only Pod must be gone before the next may start, so no hook can save a request."""
    has_no_overlap = workload.family == "stateful" or recreates(workload)
    return has_no_overlap and is_only_pod(workload, inventory)
