"""Choosing the one address that a connection goes to."""

import asyncio
import socket
import time
from collections import deque
from contextlib import suppress
from ipaddress import ip_address

import aiohttp
from aiohttp.abc import ResolveResult

from ..plan import Stream

_DNS_SECONDS = 5


class OneAddress(aiohttp.ThreadedResolver):
    """Gives a name's addresses in turn. Given them all, a client tries the next after a refusal."""

    def __init__(self) -> None:
        super().__init__()
        self._addresses: deque[ResolveResult] = deque()
        self._expires = 0.0
        self._lookup = asyncio.Lock()

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        async with self._lookup:
            if time.monotonic() >= self._expires:
                found = await super().resolve(host, port, family)
                # A name often has an IPv6 address that this machine has no route to.
                self._addresses = deque(
                    [x for x in found if x["family"] == socket.AF_INET] or found
                )
                self._expires = time.monotonic() + _DNS_SECONDS
        self._addresses.rotate()
        return [self._addresses[0]]

    async def next_for(self, stream: Stream) -> str:
        host = stream.url.raw_host or ""
        with suppress(ValueError):
            return str(ip_address(host))
        return (await self.resolve(host, stream.port, socket.AF_UNSPEC))[0]["host"]
