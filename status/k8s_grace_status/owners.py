"""From a Pod up to the object that an operator knows it by."""

from collections.abc import Callable
from typing import NamedTuple

from k8s_grace_engine.base.fields import Object, dig, dig_list, dig_text
from k8s_grace_engine.model.workload import Workload
from k8s_grace_engine.reading.kinds import workloads_in
from k8s_grace_engine.reading.known_kinds import KINDS, group_of


class Reference(NamedTuple):
    api_version: str
    kind: str
    name: str

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.api_version.rpartition("/")[0], self.kind


class Owner(NamedTuple):
    reference: Reference  # to itself
    above: Reference | None = None
    workload: Workload | None = None  # for a kind that the engine knows
    first: str = ""  # what must be done before a restart replaces all its Pods


class WorkloadName(NamedTuple):
    namespace: str
    kind: str
    name: str

    @property
    def title(self) -> str:
        return f"{self.kind.lower()}/{self.name}"


def controller_of(document: Object) -> Reference | None:
    for entry in dig_list(document, "metadata", "ownerReferences"):
        # A Node owns its mirror Pods, and is no workload.
        if dig(entry, "controller") is True and dig(entry, "kind") != "Node":
            return Reference(*(dig_text(entry, key) for key in ("apiVersion", "kind", "name")))
    return None


def read_owner(document: Object) -> Owner:
    version, kind = dig_text(document, "apiVersion"), dig_text(document, "kind")
    found = workloads_in(document) if (group_of(document), kind) in KINDS else []
    return Owner(
        Reference(version, kind, dig_text(document, "metadata", "name")),
        controller_of(document),
        found[0] if found else None,
        _before_a_restart(document.get("spec")),
    )


def _before_a_restart(spec: object) -> str:
    if dig(spec, "paused") is True:
        return "resume it"
    return (
        "set its partition to 0"
        if dig(spec, "updateStrategy", "rollingUpdate", "partition")
        else ""
    )


def chain(first: Reference | None, find: Callable[[Reference], Owner | None]) -> list[Owner]:
    """The owners that exist, lowest first."""
    found: dict[Reference, Owner] = {}
    while first and first not in found and (owner := find(first)):  # references may go in a ring
        found[first] = owner._replace(reference=first)
        first = owner.above
    return list(found.values())
