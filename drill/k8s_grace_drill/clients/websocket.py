"""WebSockets, through aiohttp. A request is a ping, after the user's message if there is one."""

import asyncio
import time
from contextlib import suppress

import aiohttp
from aiohttp import WSMsgType

from ..plan import Plan
from ..tally import Failure, Tally
from .addresses import OneAddress
from .http1 import ERRORS, failure_of, session
from .outcome import Outcome

# RFC 6455 keeps two codes for what is never sent: a close frame with no code, and no frame.
_NO_CODE, _NO_FRAME = 1005, 1006
_LEAVING = (1001, 1012)
_FAULTS = (1002, 1003, _NO_FRAME, 1007, 1008, 1009, 1010, 1011, 1014)
_TO_CLOSE = 1
_LARGEST_MESSAGE = 2**26


class _NotUpgraded(Exception):
    """Holds the status."""


async def _upgraded(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Also keeps aiohttp from following a redirect, for which ws_connect has no switch."""
    response = await handler(request)
    if response.status != 101:
        response.close()
        raise _NotUpgraded(response.status)
    return response


class _Socket:
    """Read for as long as it is open, so that its end is counted when it comes."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse, tally: Tally) -> None:
        self.is_open = True
        self._socket, self._tally = socket, tally
        self._has_answered = False
        self._waiting: asyncio.Future[str] | None = None  # for the failure's kind, or ""
        self._ping = b""
        self._reading = asyncio.create_task(self._read())

    async def exchange(self, message: str | bytes | None) -> str:
        self._waiting = asyncio.get_running_loop().create_future()
        self._ping = b"%d" % time.monotonic_ns()
        with suppress(*ERRORS):  # a close frame may still be there to read
            if isinstance(message, str):
                await self._socket.send_str(message)
            elif message is not None:
                await self._socket.send_bytes(message)
            await self._socket.ping(self._ping)
        return await self._waiting

    async def _read(self) -> None:
        while True:
            message = await self._socket.receive()
            if message.type is WSMsgType.PING:
                with suppress(*ERRORS):
                    await self._socket.pong(message.data)
            elif message.type is WSMsgType.PONG:
                if message.data == self._ping:
                    self._has_answered = True
                    self._answer("")
            elif message.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                break
        # Not aiohttp's close_code, which is 1000 for a connection that simply ended.
        self._end((message.data or _NO_CODE) if message.type is WSMsgType.CLOSE else _NO_FRAME)
        await self._say_goodbye()

    def _end(self, code: int) -> None:
        self.is_open = False
        self._tally.closes[code] += 1
        # A server that closes a socket before its first pong has refused it, unless it is leaving.
        if code in _FAULTS or not (self._has_answered or code in _LEAVING):
            if not self._answer(f"ws-{code}"):
                now = time.monotonic()
                self._tally.failures.append(
                    Failure(self._tally.stream, f"ws-{code}", now, now, reused=True)
                )
        else:
            self._answer("")

    def _answer(self, failure: str) -> bool:
        """False if no request is waiting."""
        if self._waiting is None or self._waiting.done():
            return False
        self._waiting.set_result(failure)
        return True

    def give_up(self) -> None:
        """The server has gone silent. To a client that too is an end with no close frame."""
        if self.is_open:
            self._tally.closes[_NO_FRAME] += 1

    def stop_reading(self) -> None:
        """How a socket ends that the drill is done with says nothing of the server."""
        if self.is_open:
            self.is_open = False
            self._reading.cancel()

    async def close(self) -> None:
        await asyncio.wait([self._reading])
        if not self._reading.cancelled():
            self._reading.result()
        await self._say_goodbye()

    async def _say_goodbye(self) -> None:
        with suppress(*ERRORS):
            async with asyncio.timeout(_TO_CLOSE):
                await self._socket.close()


class WebSocketCaller:
    def __init__(self, plan: Plan, tally: Tally, resolver: OneAddress) -> None:
        self._plan, self._tally, self._stream = plan, tally, tally.stream
        self._session = session(plan, resolver, _upgraded)
        self._headers = [field for field in plan.headers if field[0].lower() != "content-type"]
        self._message: str | bytes | None = plan.body
        with suppress(UnicodeDecodeError):
            self._message = None if plan.body is None else plan.body.decode()
        self._kept: _Socket | None = None
        self._closing: set[asyncio.Task[None]] = set()

    async def send(self) -> Outcome:
        socket, self._kept = self._kept, None
        if socket and not socket.is_open:
            self._discard(socket)
            socket = None
        reused = socket is not None
        try:
            async with asyncio.timeout(self._plan.timeout):
                socket = socket or await self._open()
                failure = await socket.exchange(self._message)
            if self._stream.connection == "kept-alive":
                self._kept, socket = socket, None
        except _NotUpgraded as error:
            failure = str(error)
        except ERRORS as error:
            failure = failure_of(error)
            if socket:
                socket.give_up()
        finally:
            if socket:
                self._discard(socket)
        return Outcome(failure, reused)

    async def _open(self) -> _Socket:
        socket = await self._session.ws_connect(
            self._stream.url,
            headers=self._headers,
            server_hostname=self._plan.tls_name(self._stream),
            autoping=False,
            autoclose=False,
            max_msg_size=_LARGEST_MESSAGE,
        )
        return _Socket(socket, self._tally)

    def _discard(self, socket: _Socket) -> None:
        """In the background, so that the closing handshake is no part of a request's time."""
        socket.stop_reading()
        self._closing.add(task := asyncio.create_task(socket.close()))
        task.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        if self._kept:
            self._discard(self._kept)
        await asyncio.gather(*self._closing)
        await self._session.close()
