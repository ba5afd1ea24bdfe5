"""A live cluster lists one workload several times: as itself, its ReplicaSets and their Pods."""

from collections.abc import Sequence
from typing import NamedTuple

from k8s_grace_engine.model.workload import Owner, Workload


class Ownership(NamedTuple):
    namespace: str
    kind: str
    name: str
    owner: Owner | None
    scaled_to_zero: bool  # as an old ReplicaSet is


def ownership_of(workload: Workload) -> Ownership:
    return Ownership(
        workload.namespace, workload.kind, workload.name, workload.owner, workload.replicas == 0
    )


def repeats(listed: Sequence[Ownership]) -> set[Ownership]:
    """What is owned by something listed, and all but one child of an owner that is not."""
    owned = [(child, child.owner) for child in listed if child.owner]
    seen = {(one.namespace, one.kind, one.name) for one in listed} if owned else set()
    repeated = set()
    for child, owner in sorted(owned, key=lambda pair: (pair[0].scaled_to_zero, pair[0].name)):
        parent = (child.namespace, owner.kind, owner.name)
        # A Deployment calls its ReplicaSets by its own name and a hash.
        above = (child.namespace, "Deployment", owner.name.rpartition("-")[0])
        if parent in seen or (owner.kind == "ReplicaSet" and above in seen):
            repeated.add(child)
        seen.add(parent)
    return repeated
