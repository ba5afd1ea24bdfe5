"""Nacos, through its HTTP naming API."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from typing import Literal
from urllib.parse import urlsplit

from .._settings import secret
from .endpoint import Endpoint
from .protocol import CALL_LIMIT, Instance, RegistryError, timing

_PATHS = {"v1": "/v1/ns/instance", "v2": "/v2/ns/instance", "v3": "/v3/client/ns/instance"}
_LOGINS = {"v1": "/v1/auth/login", "v2": "/v1/auth/login", "v3": "/v3/auth/user/login"}
_BAD_LOGIN = (401, 403, 500)  # Nacos 3.0 answers a wrong password with 500.
_NO_SUCH_API = (404, 410, 501)
# A cluster forwards only v1 calls to the node that owns an instance. Any other call is repeated on
# new connections, to reach that node by chance: of three nodes, 24 calls miss it once in 17,000.
_BEAT_COPIES = 12  # The owner waits for three beats.
_CHANGE_COPIES = 24
_AT_ONCE = 4
_TO_COPY = CALL_LIMIT / 2  # Seconds. Short of CPU, send fewer rather than fail every time.
# Codes in the body. The HTTP status is 200 for all of them.
_FINE = (0, 10200)
_UNKNOWN_INSTANCE = (20404, 21003)


class Nacos:
    """An ephemeral instance. It uses the v1 API where the server has it, and else `api`."""

    def __init__(
        self,
        instance: Instance,
        url: str,
        *,
        api: Literal["v1", "v2", "v3"] = "v3",
        namespace: str = "public",
        group: str = "DEFAULT_GROUP",
        cluster: str = "DEFAULT",
        username: str | None = None,
        password: str | None = None,
        interval: float = 5,
        lag: float = 45,  # The client's cache 10, Spring's cache 35.
    ) -> None:
        if api not in _PATHS:
            raise ValueError(f"api must be v1, v2 or v3, not {api!r}")
        if bool(username) != bool(password):
            raise ValueError("Nacos needs both a username and a password, or neither")
        self.interval, self.lag = timing(interval, lag)
        self._server = Endpoint(
            url if urlsplit(url).path.strip("/") else url.rstrip("/") + "/nacos"
        )
        self._apis = list(dict.fromkeys(["v1", api]))
        self._metadata = json.dumps(dict(instance.metadata))
        # The same in every call: a deregistration that matches nothing is still answered "ok".
        self._identity = {
            "serviceName": instance.service,
            "ip": instance.host,
            "port": str(instance.port),
            "namespaceId": namespace,
            "groupName": group,
            "clusterName": cluster,
            "ephemeral": "true",
        }
        self._credentials = {"username": username, "password": password} if username else None
        self._token, self._token_good_until = "", 0.0

    async def register(self) -> None:
        await self._reach_owner(
            lambda api: self._call(api, "POST", metadata=self._metadata), _CHANGE_COPIES
        )

    async def heartbeat(self) -> bool:
        codes = await self._reach_owner(self._beat, _BEAT_COPIES)
        return all(code in _FINE for code in codes)

    async def deregister(self) -> None:
        # Not enabled=false: that is an admin call in 3.x, and outlasts the instance by a minute.
        await self._reach_owner(lambda api: self._call(api, "DELETE"), _CHANGE_COPIES)

    async def _beat(self, api: str) -> int:
        if api == "v3":
            return await self._call(api, "POST", tolerate=_UNKNOWN_INSTANCE, heartBeat="true")
        # With no `beat` parameter, or one that arrived late would register us again.
        # v2's beat reads no groupName, and refuses a name that does not carry its group.
        name = "{groupName}@@{serviceName}".format_map(self._identity)
        return await self._call(api, "PUT", "/beat", tolerate=_UNKNOWN_INSTANCE, serviceName=name)

    async def _reach_owner(self, call: Callable[[str], Awaitable[int]], copies: int) -> list[int]:
        """Make the call by the first API that the server takes. Gives the code of each answer."""
        refusals, deadline = [], time.monotonic() + _TO_COPY
        for api in self._apis:
            try:
                codes = [await call(api)]
                break
            except RegistryError as refusal:  # No one status means that an API is gone.
                refusals.append(str(refusal))
        else:
            raise RegistryError("; ".join(refusals))
        if api == "v1":
            return codes
        for sent in range(1, copies, _AT_ONCE):
            if time.monotonic() >= deadline:
                break
            batch = (call(api) for _ in range(min(copies - sent, _AT_ONCE)))
            # All of them end first, so that no registration lands after a later deregistration.
            outcomes = await asyncio.gather(*batch, return_exceptions=True)
            # With one node down, some copy would fail each time. Its instances get a new owner.
            codes += [code for code in outcomes if isinstance(code, int)]
        return codes

    async def _call(
        self, api: str, method: str, suffix: str = "", tolerate: tuple[int, ...] = (), **extra: str
    ) -> int:
        path = _PATHS[api] + suffix
        response = await self._server.request(
            method,
            path,
            {200, 401, 403, *_NO_SUCH_API},
            params=self._identity | extra,
            headers=await self._authorization(api),
        )
        answered = f"{method} {path} answered {response.status_code}"
        if response.status_code in (401, 403):
            self._token_good_until = 0  # The next call logs in afresh.
            raise RegistryError(f"{answered}: check the username, password and permissions")
        if response.status_code != 200:
            raise RegistryError(f"{answered}: does this server have the {api} API?")
        code: int = 0 if response.text == "ok" else response.json()["code"]
        if code not in _FINE + tolerate:
            raise RegistryError(f"{answered}, with code {code}")
        return code

    async def _authorization(self, api: str) -> dict[str, str]:
        if not self._credentials:
            return {}
        if time.monotonic() >= self._token_good_until:
            response = await self._server.request(
                "POST", _LOGINS[api], {200, *_BAD_LOGIN, *_NO_SUCH_API}, data=self._credentials
            )
            if (status := response.status_code) != 200:
                hint = ": check the username and password" if status in _BAD_LOGIN else ""
                raise RegistryError(f"POST {_LOGINS[api]} answered {status}{hint}")
            grant = response.json()
            self._token = secret(grant["accessToken"], "Nacos's token")
            self._token_good_until = time.monotonic() + 0.9 * grant.get("tokenTtl", 18000)
        return {"Authorization": f"Bearer {self._token}"}
