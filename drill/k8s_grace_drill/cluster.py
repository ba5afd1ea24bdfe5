"""All that the drill asks of the API server."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from k8s_grace_engine.base.fields import Object, dig, dig_list, dig_text, dig_texts
from k8s_grace_kube.access import Access
from k8s_grace_kube.clients import json_client
from k8s_grace_kube.errors import ClusterError, asking
from k8s_grace_kube.listing import Listed, Selection, as_it_is, check, get, list_all
from k8s_grace_kube.watching import Changed, Failed, follow

from .errors import DrillError
from .pods import Timeline
from .workload import API_VERSIONS, Workload

_POLL_SECONDS = 0.5
_MERGE_PATCH, _JSON_PATCH = "application/merge-patch+json", "application/json-patch+json"


class Rejected(DrillError):
    """The answer was no, and so nothing has changed."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Missing(Rejected):
    """The API server has no such object."""


@contextmanager
def _as_drill_errors() -> Iterator[None]:
    try:
        yield
    except ClusterError as error:
        if not 400 <= error.status < 500:
            raise DrillError(str(error)) from None
        raise (Missing if error.status == 404 else Rejected)(str(error), error.status) from None


class Cluster:
    """One workload and its Pods, kept current while `follow` runs."""

    workload: Workload

    def __init__(self, access: Access, kind: str, name: str) -> None:
        self.access = access
        self._http = json_client(access)
        self._kind, self._name = kind, name
        self._path = f"{self._all(API_VERSIONS[kind], kind.lower() + 's').path}/{name}"
        # Finer than kubectl's seconds: the same value twice would restart nothing.
        self.timeline = Timeline(datetime.now(UTC).isoformat())
        self.problem = ""  # why the view of the Pods was broken for a time, if it was
        self.lost = ""  # that the workload is gone, if it is

    async def close(self) -> None:
        await self._http.aclose()

    async def refresh(self) -> None:
        where = f"in namespace {self.access.namespace} of {self.access.server}"
        with _as_drill_errors():
            self._keep(
                await get(self._http, self._path, f"{self._kind.lower()}/{self._name} {where}")
            )

    async def patch(self, verb: str, patch: Object, dry_run: bool = False) -> None:
        what = f"{verb} {self.workload.title}"
        found = await self._write(what, "PATCH", self._path, _MERGE_PATCH, patch, dry_run)
        if not dry_run:
            self._keep(found)

    async def scale(self, current: int, wanted: int, dry_run: bool = False) -> None:
        """Refused unless the count is `current`: somebody else's is never overwritten."""
        patch = [
            {"op": "test", "path": "/spec/replicas", "value": current},
            {"op": "replace", "path": "/spec/replicas", "value": wanted},
        ]
        what = f"scale {self.workload.title} from {current} to {wanted}"
        await self._write(what, "PATCH", f"{self._path}/scale", _JSON_PATCH, patch, dry_run)

    async def evict(self, name: str, uid: str, dry_run: bool = False) -> None:
        # A StatefulSet's next Pod has the same name.
        options = {"preconditions": {"uid": uid}, "dryRun": ["All"] * dry_run}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"{self._all('v1', 'pods').path}/{name}/eviction"
        body = {**eviction, "deleteOptions": options}
        await self._write(f"evict Pod {name}", "POST", path, "application/json", body, dry_run)

    async def _write(
        self, what: str, method: str, path: str, media_type: str, body: object, dry_run: bool
    ) -> Object:
        query = {"fieldManager": "k8s-grace-drill"} | ({"dryRun": "All"} if dry_run else {})
        with _as_drill_errors(), asking(what):
            response = await self._http.request(
                method, path, params=query, headers={"Content-Type": media_type}, json=body
            )
            await check(response)
            return dict(response.json())

    def _keep(self, document: Object) -> None:
        workload = Workload(self._kind, document)
        # An answer from before the restart may arrive after it, and would say "rolled out".
        if not hasattr(self, "workload") or workload.generation >= self.workload.generation:
            self.workload = workload

    def _all(self, api_version: str, plural: str) -> Selection:
        return Selection(api_version, plural, self.access.namespace)

    @property
    def _pods(self) -> Selection:
        labels = ",".join(f"{key}={value}" for key, value in self.workload.match_labels.items())
        return self._all("v1", "pods")._replace(labels=labels)

    async def pods(self) -> list[Object]:
        with _as_drill_errors():
            listed = await list_all(self._http, self._pods, as_it_is)
        return [*filter(self.workload.owns, listed.items)]

    async def others(self, api_version: str, plural: str) -> list[Object]:
        """All of one kind in the namespace."""
        with _as_drill_errors():
            return (await list_all(self._http, self._all(api_version, plural), as_it_is)).items

    async def follow(self) -> None:
        await asyncio.gather(self._watch_pods(), self._poll_workload())

    async def _watch_pods(self) -> None:
        async for event in follow(self._http, self._pods, as_it_is):
            match event:
                case Listed(pods):
                    self.timeline.replace(filter(self.workload.owns, pods), time.monotonic())
                case Changed(pod, deleted) if self.workload.owns(pod):
                    self.timeline.update(pod, time.monotonic(), deleted)
                case Failed(error):
                    self.problem = str(error)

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
        # Not the template's labels: Argo adds its hash to a Service's selector, and to the Pods.
        labels = [life.labels.items() for life in self.timeline.lives]
        hosts = {}
        with suppress(DrillError):  # a permission that we can do without
            for service in await self.others("v1", "services"):
                short = dig_text(service, "metadata", "name")
                name = f"{short}.{self.access.namespace}"
                balancers = dig_list(service, "status", "loadBalancer", "ingress")
                addresses = [name, f"{name}.svc", f"{name}.svc.cluster.local"]
                # A bare name resolves only in a Pod of the same namespace.
                addresses += [short] * (self.access.own_namespace == self.access.namespace)
                addresses += dig_list(service, "spec", "clusterIPs")
                addresses += [dig(x, "ip") or dig(x, "hostname") for x in balancers]
                if selector := dig_texts(service, "spec", "selector"):
                    ours = any(selector.items() <= x for x in labels)
                    hosts.update(dict.fromkeys(addresses, ours))
        return hosts
