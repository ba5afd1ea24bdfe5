"""Consul, through the local agent's HTTP API."""

import os

from .._settings import secret
from .endpoint import Endpoint, segment
from .protocol import Instance, timing


class Consul:
    """A service with a TTL check. `token` defaults to CONSUL_HTTP_TOKEN."""

    def __init__(
        self,
        instance: Instance,
        url: str = "http://127.0.0.1:8500",
        *,
        token: str | None = None,
        interval: float = 5,
        lag: float = 35,  # Spring's cache. Callers that watch for changes need 1.
    ) -> None:
        self.interval, self.lag = timing(interval, lag)
        self._instance = instance
        self._agent = Endpoint(url)
        if token is None:
            token = os.environ.get("CONSUL_HTTP_TOKEN", "")
        token = secret(token, "Consul's token")
        self._headers = {"X-Consul-Token": token} if token else {}

    async def register(self) -> None:
        instance = self._instance
        service = {
            "ID": instance.id,
            "Name": instance.service,
            "Address": instance.host,
            "Port": instance.port,
            "Meta": dict(instance.metadata),
            "Check": {
                "TTL": f"{3 * self.interval:g}s",
                "Status": "passing",  # Otherwise it is critical until the first beat.
                "DeregisterCriticalServiceAfter": "1m",
            },
        }
        await self._put("service/register", {200}, service)

    async def heartbeat(self) -> bool:
        # An unknown check is a 500 on old agents, and a 404 on new ones.
        path = f"check/pass/service:{segment(self._instance.id)}"
        return await self._put(path, {200, 404, 500}) == 200

    async def deregister(self) -> None:
        # Not maintenance mode: that would outlast us, and hide the next run at this address.
        await self._put(f"service/deregister/{segment(self._instance.id)}", {200, 404})

    async def _put(self, path: str, expect: set[int], body: object = None) -> int:
        response = await self._agent.request(
            "PUT", f"/v1/agent/{path}", expect, headers=self._headers, json=body
        )
        return response.status_code
