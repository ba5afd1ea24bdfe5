"""Eureka, through its REST API."""

import math

from .endpoint import Endpoint, segment
from .protocol import Instance, timing


class Eureka:
    """A lease. `url` is the base, such as http://user:password@eureka:8761/eureka."""

    def __init__(
        self,
        instance: Instance,
        url: str,
        *,
        interval: float = 30,
        lag: float = 95,  # The server's cache 30, the client's fetch 30, Spring's cache 35.
    ) -> None:
        self.interval, self.lag = timing(interval, lag)
        self._instance = instance
        self._server = Endpoint(url)
        self._app = f"/apps/{segment(instance.service.upper())}"
        self._lease = f"{self._app}/{segment(instance.id)}"

    async def register(self) -> None:
        instance = self._instance
        described = {
            "instanceId": instance.id,
            "app": instance.service.upper(),
            "hostName": instance.host,
            "ipAddr": instance.host,
            "vipAddress": instance.service,  # What Spring's callers look a service up by.
            "status": "UP",
            "port": {"$": instance.port, "@enabled": "true"},
            "dataCenterInfo": {
                "@class": "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo",
                "name": "MyOwn",
            },
            "leaseInfo": {
                "renewalIntervalInSecs": math.ceil(self.interval),
                "durationInSecs": math.ceil(3 * self.interval),
            },
            "metadata": dict(instance.metadata),
        }
        await self._server.request("POST", self._app, {204}, json={"instance": described})

    async def heartbeat(self) -> bool:
        return (await self._server.request("PUT", self._lease, {200, 404})).status_code == 200

    async def deregister(self) -> None:
        # Not OUT_OF_SERVICE: that would outlast us, and hide the next run at this address.
        await self._server.request("DELETE", self._lease, {200, 404})
