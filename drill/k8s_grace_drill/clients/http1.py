"""HTTP/1.1, through aiohttp."""

import asyncio
import socket
from collections.abc import Callable

import aiohttp

from ..plan import Plan, Stream
from .addresses import OneAddress
from .outcome import UNSENT, Outcome, kind_of


class NotRetried(Exception):
    """Carries an error past aiohttp's retry loop."""


ERRORS = (NotRetried, aiohttp.ClientError, OSError)


async def _only_once(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    # After these two errors aiohttp sends a GET, PUT or DELETE again, which would hide the very
    # failure that we count. Its switch for that is private; a middleware runs inside the loop.
    try:
        return await handler(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise NotRetried from error


def session(
    plan: Plan,
    resolver: OneAddress,
    *middlewares: aiohttp.ClientMiddlewareType,
    force_close: bool = False,
    dial: Callable[[aiohttp.AddrInfoType], socket.socket] | None = None,
) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0,
            force_close=force_close,
            resolver=resolver,
            use_dns_cache=False,
            ssl=plan.trust.context("http/1.1"),
            socket_factory=dial,
        ),
        cookie_jar=aiohttp.DummyCookieJar(),  # a sticky session would spare all Pods but one
        timeout=aiohttp.ClientTimeout(total=None),
        auto_decompress=False,
        middlewares=(*middlewares, _only_once),
    )


class Http1Caller:
    def __init__(self, plan: Plan, stream: Stream, resolver: OneAddress) -> None:
        self._plan, self._url = plan, stream.url
        self._keeps = stream.connection == "kept-alive"
        self._dialled = False
        self._left_open = False
        self._tls_name = plan.tls_name(stream)
        self._session = session(plan, resolver, force_close=not self._keeps, dial=self._dial)

    def _dial(self, address: aiohttp.AddrInfoType) -> socket.socket:
        self._dialled = True
        return socket.socket(*address[:3])

    async def send(self) -> Outcome:
        was_open, self._left_open, self._dialled = self._left_open, False, False
        cached = False
        try:
            async with (
                asyncio.timeout(self._plan.timeout),
                self._session.request(
                    self._plan.method,
                    self._url,
                    headers=self._plan.headers,
                    data=self._plan.body,
                    allow_redirects=False,
                    server_hostname=self._tls_name,
                ) as response,
            ):
                while await response.content.readany():
                    pass
            failure = "" if response.status in self._plan.expected else str(response.status)
            self._left_open = self._keeps and _stays_open(response)
            cached = response.headers.get("Age", "0") != "0"  # some caches say 0 for a miss
        except ERRORS as error:
            failure = failure_of(error)
        return Outcome(failure, was_open and not self._dialled, was_open and self._dialled, cached)

    async def close(self) -> None:
        await self._session.close()


def _stays_open(response: aiohttp.ClientResponse) -> bool:
    said = response.headers.get("Connection", "").lower()
    return "keep-alive" in said if response.version == (1, 0) else "close" not in said


def failure_of(error: BaseException | None) -> str:
    if isinstance(error, NotRetried):
        error = error.__cause__
    if isinstance(error, aiohttp.ClientSSLError):
        return "tls"
    if isinstance(error, aiohttp.ClientResponseError):
        return "not-http"
    kind = kind_of(error)
    return "dns" if isinstance(error, aiohttp.ClientConnectorDNSError) and kind != UNSENT else kind
