"""Ends uvicorn's WebSockets and event streams. The app sees an ordinary disconnect."""

from __future__ import annotations

import asyncio
import functools
import sys
from contextlib import suppress
from time import monotonic
from typing import Any

from . import streams, uvicorn_http
from .drains import Endings
from .loops import spawn

_TO_END_ITSELF = 0.5  # Seconds for a stream that a Drain has given notice.

_patched: set[type] = set()
_handled: set[_WebSocket] = set()  # Those whose app has not returned, even if they have closed.


def patch(protocol_class: Any) -> None:
    """Every implementation calls `app` from `run_asgi`, so a socket is closed in ASGI's terms."""
    if not hasattr(protocol_class, "run_asgi") or protocol_class in _patched:
        return
    run_asgi = protocol_class.run_asgi

    @functools.wraps(run_asgi)
    def run_noted(connection: Any, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(connection, "k8s_grace_socket"):
            connection.app = connection.k8s_grace_socket = _WebSocket(connection)
        return run_asgi(connection, *args, **kwargs)

    protocol_class.run_asgi = run_noted
    _patched.add(protocol_class)


class _WebSocket:
    """The app, as one WebSocket calls it."""

    def __init__(self, connection: Any) -> None:
        self._app, self.server_connections = connection.app, connection.connections
        self._send: Any = None
        self.is_accepted = self.is_sent_away = False

    async def __call__(self, scope: Any, receive: Any, send: Any) -> Any:
        uvicorn_http.note_arrival(self, scope)
        self._send = send
        _handled.add(self)
        try:
            return await self._app(scope, receive, self.send)
        finally:
            _handled.discard(self)

    async def send(self, message: Any) -> None:
        if not self.is_sent_away:
            await self._send(message)
            self.is_accepted = self.is_accepted or message["type"] == "websocket.accept"
        elif message["type"] != "websocket.close":
            utils = sys.modules["uvicorn.protocols.utils"]
            raise getattr(utils, "ClientDisconnected", ConnectionError)()

    async def end(self) -> None:
        with suppress(Exception):  # The client or the app has closed it first.
            if streams.NOTICE:
                await self._send({"type": "websocket.send", "text": streams.NOTICE})
            self.is_sent_away = True
            await self._send({"type": "websocket.close", "code": 1012})


async def _end_event_stream(cycle: Any) -> None:
    if not cycle.response_complete:
        cycle.keep_alive = False
        with suppress(RuntimeError):  # The app ended it while we waited to write.
            await cycle.send({"type": "http.response.body", "body": b""})
        cycle.disconnected = True  # The app's further messages are dropped.


def _is_event_stream(cycle: Any) -> bool:
    if not cycle.response_started or cycle.response_complete:
        return False
    with suppress(Exception):
        pairs = cycle.k8s_grace_head["headers"]
        headers = {name.decode().lower(): value.decode("latin-1") for name, value in pairs}
        return streams.is_event_stream(cycle.scope["method"], headers)
    return False


class Farewells:
    def __init__(self) -> None:
        self._events: set[Any] = set()
        self._given_up_at: dict[Any, float] = {}

    def sweep(self, connections: set[Any], drains: Endings) -> tuple[int, int]:
        """What to add to the count of the server's tasks, and how many streams are left open.

        A stream counts until it has ended. Its task, which may never learn of that, does not.
        """
        cycles = filter(None, (getattr(each, "cycle", None) for each in connections))
        self._events.update(filter(_is_event_stream, cycles))
        self._events = set(filter(uvicorn_http.connection_of, self._events))
        endings = {cycle: functools.partial(_end_event_stream, cycle) for cycle in self._events}
        for socket in (getattr(each, "k8s_grace_socket", None) for each in connections):
            if socket and socket.is_accepted:
                endings[socket] = socket.end
        tasks = len(self._events) + sum(
            socket.is_accepted and socket.server_connections is connections
            for socket in _handled.copy()
        )
        if streams.KEEP:
            return -tasks, len(endings)
        if not drains.have_given_notice:
            return len(endings) - tasks, 0
        now = monotonic()
        for stream in endings.keys() - self._given_up_at.keys():
            pause = streams.random_pause()
            if drains.exist:
                # A Drain has its own farewell for a WebSocket, which it sends within a second.
                pause = (
                    streams.SPREAD if isinstance(stream, _WebSocket) else max(pause, _TO_END_ITSELF)
                )
            self._given_up_at[stream] = now + pause + streams.TO_END
            spawn(_after(pause, endings[stream]))
        return sum(now < self._given_up_at[stream] for stream in endings) - tasks, 0


async def _after(pause: float, end: Any) -> None:
    await asyncio.sleep(pause)
    await end()
