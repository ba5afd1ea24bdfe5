<<<<<<< Updated upstream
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


=======
"""Sending one request, exactly once, and naming how it failed."""

import asyncio
import errno
import re
import socket
import ssl
import time
from collections import deque
from typing import NamedTuple

import aiohttp
from aiohttp.abc import ResolveResult

from .plan import Plan, Stream

# The drill's own machine ran out of something, which says nothing of the workload.
UNSENT = "unsent"
_OUR_ERRNOS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS, errno.ENOMEM)
_DNS_SECONDS = 5


class Outcome(NamedTuple):
    failure: str  # its kind; "" if the request succeeded
    reused: bool  # it went out on a connection that had served another
    after_silent_close: bool  # the server had closed the one before, and not said that it would
    cached: bool


class _NotRetried(Exception):
    """Carries an error past aiohttp's retry loop."""


>>>>>>> Stashed changes
async def _only_once(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    # After these two errors aiohttp sends a GET, PUT or DELETE again, which would hide the very
    # failure that we count. Its switch for that is private; a middleware runs inside the loop.
    try:
        return await handler(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
<<<<<<< Updated upstream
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
=======
        raise _NotRetried from error


class OneAddress(aiohttp.ThreadedResolver):
    """Gives a name's addresses in turn. Given them all, aiohttp tries the next after a refusal."""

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


class Caller:
    """Sends on new connections, any number at once; or, one at a time, on one that it keeps."""

>>>>>>> Stashed changes
    def __init__(self, plan: Plan, stream: Stream, resolver: OneAddress) -> None:
        self._plan, self._url = plan, stream.url
        self._keeps = stream.connection == "kept-alive"
        self._dialled = False
        self._left_open = False
<<<<<<< Updated upstream
        self._tls_name = plan.tls_name(stream)
        self._session = session(plan, resolver, force_close=not self._keeps, dial=self._dial)
=======
        self._tls_name = _tls_name(plan) if stream.url.scheme == "https" else None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0,
                force_close=not self._keeps,
                resolver=resolver,
                use_dns_cache=False,
                ssl=plan.tls,
                socket_factory=self._dial,
            ),
            headers=plan.headers,
            cookie_jar=aiohttp.DummyCookieJar(),  # a sticky session would spare all Pods but one
            timeout=aiohttp.ClientTimeout(total=None),
            auto_decompress=False,
            middlewares=(_only_once,),
        )
>>>>>>> Stashed changes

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
<<<<<<< Updated upstream
                    headers=self._plan.headers,
=======
>>>>>>> Stashed changes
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
<<<<<<< Updated upstream
        except ERRORS as error:
            failure = failure_of(error)
=======
        except _NotRetried as error:
            failure = _kind(error.__cause__)
        except (aiohttp.ClientError, OSError) as error:
            failure = _kind(error)
>>>>>>> Stashed changes
        return Outcome(failure, was_open and not self._dialled, was_open and self._dialled, cached)

    async def close(self) -> None:
        await self._session.close()


<<<<<<< Updated upstream
=======
def _tls_name(plan: Plan) -> str | None:
    """With a Host header, the user is calling an ingress by its address."""
    hosts = [value for name, value in plan.headers if name.lower() == "host"]
    return re.sub(r":[0-9]+$", "", hosts[0]).strip("[]") if hosts else None


>>>>>>> Stashed changes
def _stays_open(response: aiohttp.ClientResponse) -> bool:
    said = response.headers.get("Connection", "").lower()
    return "keep-alive" in said if response.version == (1, 0) else "close" not in said


<<<<<<< Updated upstream
def failure_of(error: BaseException | None) -> str:
    if isinstance(error, NotRetried):
        error = error.__cause__
    if isinstance(error, aiohttp.ClientSSLError):
        return "tls"
    if isinstance(error, aiohttp.ClientResponseError):
        return "not-http"
    kind = kind_of(error)
    return "dns" if isinstance(error, aiohttp.ClientConnectorDNSError) and kind != UNSENT else kind
=======
def _kind(error: BaseException | None) -> str:
    """A name, and never the error's own text, which may quote the URL."""
    number = getattr(error, "errno", None)
    if isinstance(error, aiohttp.ClientSSLError | ssl.SSLError):
        return "tls"
    if number in _OUR_ERRNOS:
        return UNSENT
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "dns"
    if isinstance(error, TimeoutError) or number == errno.ETIMEDOUT:
        return "timeout"
    if number == errno.ECONNREFUSED:
        return "refused"
    if number in (errno.EHOSTUNREACH, errno.ENETUNREACH, errno.EPERM):
        return "unreachable"
    if isinstance(error, aiohttp.ClientResponseError):
        return "not-http"
    return "reset"
>>>>>>> Stashed changes
