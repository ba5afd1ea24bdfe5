"""What status knows of the cluster, and reading it once."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from httpx2 import AsyncClient

from k8s_grace_engine.base.fields import Object, dig_texts
from k8s_grace_engine.base.settings import Settings, changed, kube_version
from k8s_grace_engine.inventory import Neighbour, neighbours_in
from k8s_grace_engine.reading.known_kinds import KINDS
from k8s_grace_engine.reading.pods import our_annotations
from k8s_grace_kube.errors import ClusterError
from k8s_grace_kube.listing import Selection, get

from .installation import Installation, find_installations
from .owners import Owner, Reference, WorkloadName, chain, read_owner
from .pods import LivePod, read_pod
from .tables import NEIGHBOURS, Api, Table, all_of_kind, discover

# A cluster has many of these, and their specs would add nothing.
_ONLY_LINKS = ("ReplicaSet", "Job", "CronJob")


class Scope(NamedTuple):
    namespace: str  # none: all of them
    labels: str

    def __str__(self) -> str:
        place = f"namespace {self.namespace}" if self.namespace else "all namespaces"
        return f"{place}, with labels {self.labels}" if self.labels else place


class Namespace(NamedTuple):
    labels: Mapping[str, str]
    annotations: Mapping[str, str]


def _read_namespace(document: Object) -> Namespace:
    metadata = document["metadata"]
    return Namespace(dig_texts(metadata, "labels"), our_annotations(metadata))


class View:
    def __init__(self, scope: Scope, overrides: Mapping[str, str]) -> None:
        self.scope = scope
        self.overrides = overrides  # the settings that our own flags give
        self.api = Api("", {})
        self.installations = [Installation()]
        self.pods = Table(Selection("v1", "pods", scope.namespace, scope.labels), read_pod)
        self.namespaces = Table(Selection("v1", "namespaces", metadata_only=True), _read_namespace)
        self.neighbours: dict[str, Table[list[Neighbour]]] = {}  # by kind
        self.owners: dict[tuple[str, str], Table[Owner]] = {}  # by group and kind

    def tables(self) -> list[Table[Any]]:
        return [self.pods, self.namespaces, *self.neighbours.values(), *self.owners.values()]

    def settings(self, installation: Installation) -> Settings:
        settings = installation.settings
        if settings.kube_version is None:
            with suppress(ValueError):
                settings = settings._replace(kube_version=kube_version(self.api.version))
        for name, value in self.overrides.items():
            settings = changed(settings, name, value, f"--{name}")
        return settings

    def find(self, namespace: str, reference: Reference) -> Owner | None:
        """An owner whose kind is out of sight is taken to exist."""
        table = self.owners.get(reference.group_kind)
        if table is None or not table.listed:
            return Owner(reference)
        return table.rows.get((namespace, reference.name)) or table.rows.get(("", reference.name))

    def owners_of(self, pod: LivePod) -> list[Owner]:
        return chain(pod.owner, lambda reference: self.find(pod.namespace, reference))

    def unread_owners(self) -> list[Reference]:
        """One reference to each kind of owner that has no table yet."""
        references = [pod.owner for pod in self.pods.rows.values()]
        references += [x.above for table in self.owners.values() for x in table.rows.values()]
        by_kind = {reference.group_kind: reference for reference in set(references) if reference}
        return [reference for kind, reference in by_kind.items() if kind not in self.owners]

    async def add_owners(self, http: AsyncClient, reference: Reference) -> Table[Owner] | None:
        """Make the table for its kind, and return it if there is anything to put in it."""
        group, kind = key = reference.group_kind
        table = self.owners[key] = Table(Selection("", kind), read_owner)
        if not await self._locate(http, table, group, kind, reference.api_version):
            return None
        if kind in _ONLY_LINKS or key not in KINDS:
            table.selection = table.selection._replace(metadata_only=True)
        return table

    async def add_neighbours(self, http: AsyncClient) -> list[Table[list[Neighbour]]]:
        """Make their tables, and return those of the kinds that the cluster has."""
        found = []
        for group, kinds in NEIGHBOURS.items():
            for kind in kinds:
                table = self.neighbours[kind] = Table(Selection("", kind), neighbours_in)
                found += [table] * await self._locate(http, table, group, kind)
        return found

    async def _locate(
        self, http: AsyncClient, table: Table[Any], group: str, kind: str, version: str = ""
    ) -> bool:
        try:
            found = await all_of_kind(http, self.api, group, kind, self.scope.namespace, version)
        except ClusterError as error:
            found, table.error = None, error
        table.selection = found or table.selection
        return found is not None

    async def read_own_namespace(self, http: AsyncClient) -> None:
        """Whoever has rights in one namespace may get it, but seldom list or watch it."""
        table, name = self.namespaces, self.scope.namespace
        try:
            document = await get(http, f"{table.selection.path}/{name}", f"namespace {name}")
        except ClusterError as error:
            table.error = error
        else:
            table.rows, table.listed, table.error = dict([table.keep(document)]), True, None


def name_of(pod: LivePod, owners: list[Owner]) -> WorkloadName:
    if not owners:
        return WorkloadName(pod.namespace, "Pod", pod.name)
    return WorkloadName(pod.namespace, *owners[-1].reference[1:])


async def connect(http: AsyncClient, view: View) -> None:
    """Raises ClusterError if there is no cluster to read, or no such namespace in it."""
    view.api = await discover(http)
    if view.scope.namespace:
        await view.read_own_namespace(http)
        # Or a slip in its name would pass for a namespace in which all is well.
        if (error := view.namespaces.error) and error.status == 404:
            raise error


async def read_once(http: AsyncClient, view: View) -> None:
    """Raises ClusterError if the Pods cannot be read. Any other table notes its error."""
    await connect(http, view)
    unfinished = "status.phase!=Succeeded,status.phase!=Failed"
    view.pods.selection = view.pods.selection._replace(fields=unfinished)
    tables: list[Table[Any]] = [view.pods, *await view.add_neighbours(http)]
    tables += [view.namespaces] * (not view.scope.namespace)
    view.installations, _ = await asyncio.gather(
        find_installations(http), asyncio.gather(*(table.fill(http) for table in tables))
    )
    if view.pods.error:
        raise view.pods.error
    # After the Pods, so that the owner of the newest is there.
    while references := view.unread_owners():
        added = [await view.add_owners(http, reference) for reference in references]
        await asyncio.gather(*(table.fill(http) for table in added if table))
