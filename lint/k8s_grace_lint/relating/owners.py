"""A live cluster lists one workload several times: as itself, its ReplicaSets and their Pods."""

from collections.abc import Sequence

from k8s_grace_engine.workload import Owner, Workload

# Namespace, kind, name, owner, and whether it is scaled to nothing, as an old ReplicaSet is.
Kin = tuple[str, str, str, Owner | None, bool]


def kin_of(workload: Workload) -> Kin:
    return workload.namespace, workload.kind, workload.name, workload.owner, workload.replicas == 0


def repeats(family: Sequence[Kin]) -> set[Kin]:
    """What is owned by something listed, and all but one child of an owner that is not."""
    owned = [kin for kin in family if kin[3]]
    seen = {kin[:3] for kin in family} if owned else set()
    repeated = set()
    for kin in sorted(owned, key=lambda kin: (kin[4], kin[2])):
        owner = (kin[0], *(kin[3] or ("", "")))
        # A Deployment calls its ReplicaSets by its own name and a hash.
        above = (kin[0], "Deployment", owner[2].rpartition("-")[0])
        if owner in seen or (owner[1] == "ReplicaSet" and above in seen):
            repeated.add(kin)
        seen.add(owner)
    return repeated
