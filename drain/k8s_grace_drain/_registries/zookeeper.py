"""ZooKeeper, through kazoo."""

import importlib.util
import json
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from .._calls import in_thread
from .protocol import CALL_LIMIT, Instance, RegistryError, timing

T = TypeVar("T")

_WAIT = CALL_LIMIT - 0.5  # So that kazoo gives up, with its reason, before Drain does.


class ZooKeeper:
    """An ephemeral node: by default /services/SERVICE/ID, holding Curator's JSON.

    `hosts` is kazoo's "zk1:2181,zk2:2181". `client_options` go to KazooClient, for auth and TLS.
    """

    def __init__(
        self,
        instance: Instance,
        hosts: str = "127.0.0.1:2181",
        *,
        path: str | None = None,
        payload: bytes | None = None,
        client_options: Mapping[str, Any] | None = None,
        interval: float = 5,
        lag: float = 35,  # Spring's cache. Callers that watch for changes need 1.
    ) -> None:
        if importlib.util.find_spec("kazoo") is None:
            raise ImportError("ZooKeeper needs kazoo: install k8s-grace with its [zookeeper] extra")
        self.interval, self.lag = timing(interval, lag)
        self._options = {"hosts": hosts, **(client_options or {})}
        self._path = path or f"/services/{instance.service}/{instance.id}"
        self._payload = _curator_payload(instance) if payload is None else payload
        self._client: Any = None
        # A thread cannot be cancelled, so a call that Drain gave up on may still be running.
        self._turn = threading.Lock()

    async def register(self) -> None:
        await self._run(self._create)

    async def heartbeat(self) -> bool:
        # kazoo keeps the session alive. What can go missing is the node.
        return await self._run(self._is_ours)

    async def deregister(self) -> None:
        await self._run(self._delete)

    async def _run(self, step: Callable[[Any], T]) -> T:
        def in_turn() -> T:
            if not self._turn.acquire(timeout=_WAIT):
                raise RegistryError("an earlier call is still waiting for ZooKeeper")
            try:
                return step(self._connected())
            finally:
                self._turn.release()

        return await in_thread(in_turn)

    def _connected(self) -> Any:
        from kazoo.client import KazooClient

        if self._client is None:
            client = KazooClient(**self._options)
            client.start(timeout=_WAIT)
            self._client = client
        if not self._client.connected:  # kazoo would queue the call, and run it who knows when.
            raise RegistryError("not connected to ZooKeeper")
        return self._client

    def _create(self, client: Any) -> None:
        node = client.exists_async(self._path).get(timeout=_WAIT)
        if node is None:
            created = client.create_async(self._path, self._payload, ephemeral=True, makepath=True)
            created.get(timeout=_WAIT)
        elif node.ephemeralOwner != client.client_id[0]:
            # A dead process's node would vanish with its session. Swap it, leaving no gap.
            swap = client.transaction()
            swap.delete(self._path)
            swap.create(self._path, self._payload, ephemeral=True)
            results = swap.commit_async().get(timeout=_WAIT)
            if any(isinstance(result, Exception) for result in results):
                raise RegistryError(f"could not take over {self._path}: {results}")

    def _is_ours(self, client: Any) -> bool:
        node = client.exists_async(self._path).get(timeout=_WAIT)
        return node is not None and node.ephemeralOwner == client.client_id[0]

    def _delete(self, client: Any) -> None:
        from kazoo.exceptions import NoNodeError

        with suppress(NoNodeError):
            client.delete_async(self._path).get(timeout=_WAIT)
        self._client = None
        client.stop()
        client.close()


def _curator_payload(instance: Instance) -> bytes:
    host = f"[{instance.host}]" if ":" in instance.host else instance.host
    described = {
        "name": instance.service,
        "id": instance.id,
        "address": instance.host,
        "port": instance.port,
        "sslPort": None,
        "payload": None,
        "registrationTimeUTC": int(time.time() * 1000),
        "serviceType": "DYNAMIC",
        # Spring Cloud's getUri() comes from this alone. Curator's {address} would not bracket IPv6.
        "uriSpec": {"parts": [{"value": f"http://{host}:{instance.port}", "variable": False}]},
    }
    return json.dumps(described).encode()
