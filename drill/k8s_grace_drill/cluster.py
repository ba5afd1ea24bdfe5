"""All that the drill asks of the API server."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from lightkube.resources.apps_v1 import DaemonSet, Deployment, StatefulSet
from lightkube.resources.core_v1 import Pod, Service

from k8s_grace_engine.fields import dig, dig_list, dig_text, dig_texts
from k8s_grace_kube.access import Access
from k8s_grace_kube.clients import async_client
from k8s_grace_kube.errors import ClusterError, asking

from .errors import DrillError
from .pods import Timeline
from .workload import RESTARTED_AT, Workload

_RESOURCES: dict[str, Any] = {x.__name__: x for x in (Deployment, StatefulSet, DaemonSet)}
_POLL_SECONDS = 0.5


class Rejected(DrillError):
    """The API server answered, and said no."""


class Missing(Rejected):
    """It has no such object."""


@contextmanager
def _asking(what: str) -> Iterator[None]:
    try:
        with asking(what):
            yield
    except ClusterError as error:
        refused = 400 <= error.status < 500
        problem = Missing if error.status == 404 else Rejected if refused else DrillError
        raise problem(str(error)) from None


class Cluster:
    """One workload and its Pods, kept current while `follow` runs."""

    workload: Workload

    def __init__(self, access: Access, kind: str, name: str) -> None:
        self.access = access
        self._client = async_client(access, manager="k8s-grace-drill")
        self._kind, self._name = kind, name
        # Finer than kubectl's seconds: the same value twice would restart nothing.
        self._stamp = datetime.now(UTC).isoformat()
        self._version: str | None = None
        self.timeline = Timeline(self._stamp)
        self.problem = ""  # why the view of the Pods was broken for a time, if it was
        self.lost = ""  # that the workload is gone, if it is

    async def close(self) -> None:
        await self._client.close()

    async def refresh(self) -> None:
        where = f"in namespace {self.access.namespace} of {self.access.server}"
        with _asking(f"read {self._kind.lower()}/{self._name} {where}"):
            found = await self._client.get(_RESOURCES[self._kind], self._name)
        self._keep(Workload(self._kind, found.to_dict()))

    async def restart(self, dry_run: bool = False) -> None:
        """What `kubectl rollout restart` does."""
        patch = {"spec": {"template": {"metadata": {"annotations": {RESTARTED_AT: self._stamp}}}}}
        resource = _RESOURCES[self._kind]
        with _asking(f"restart {self.workload.title}"):
            found = await self._client.patch(resource, self._name, patch, dry_run=dry_run)
        if not dry_run:
            self._keep(Workload(self._kind, found.to_dict()))

    def _keep(self, workload: Workload) -> None:
        # An answer from before the restart may arrive after it, and would say "rolled out".
        if not hasattr(self, "workload") or not workload.precedes(self.workload):
            self.workload = workload

    async def list_pods(self) -> None:
        with _asking("list Pods"):
            listing = self._client.list(Pod, labels={**self.workload.match_labels})
            pods = [pod.to_dict() async for pod in listing]
        self._version = listing.resourceVersion
        self.timeline.replace(filter(self.workload.owns, pods), time.monotonic())

    async def follow(self) -> None:
        await asyncio.gather(self._watch_pods(), self._poll_workload())

    async def _watch_pods(self) -> None:
        while True:
            try:
                if self._version is None:
                    await self.list_pods()
                with _asking("watch Pods"):
                    async for change, found in self._client.watch(
                        Pod, labels={**self.workload.match_labels}, resource_version=self._version
                    ):
                        if self.workload.owns(pod := found.to_dict()):
                            self.timeline.update(pod, time.monotonic(), change == "DELETED")
            except DrillError as error:
                self.problem, self._version = str(error), None
                await asyncio.sleep(_POLL_SECONDS)

    async def _poll_workload(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self.refresh()
            except Missing:
                self.lost = f"{self.workload.title} was deleted"
            except DrillError:
                pass  # the drill then goes on to its time limit, and says so

    async def service_hosts(self) -> dict[str, bool]:
        """Each address of a Service in the namespace, and whether it selects our Pods."""
        labels = dig_texts(self.workload.template, "metadata", "labels").items()
        hosts = {}
        with suppress(DrillError), _asking("list Services"):  # a permission that we can do without
            async for found in self._client.list(Service):
                service = found.to_dict()
                short = dig_text(service, "metadata", "name")
                name = f"{short}.{self.access.namespace}"
                balancers = dig_list(service, "status", "loadBalancer", "ingress")
                addresses = [name, f"{name}.svc", f"{name}.svc.cluster.local"]
                # A bare name resolves only in a Pod of the same namespace.
                addresses += [short] * (self.access.own_namespace == self.access.namespace)
                addresses += dig_list(service, "spec", "clusterIPs")
                addresses += [dig(x, "ip") or dig(x, "hostname") for x in balancers]
                if selector := dig_texts(service, "spec", "selector"):
                    hosts.update(dict.fromkeys(addresses, selector.items() <= labels))
        return hosts
