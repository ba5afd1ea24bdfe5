"""uvicorn: alone, with --workers, as gunicorn's worker or started by the app."""

from __future__ import annotations

import asyncio
import functools
import sys
from contextlib import suppress
from typing import Any

from . import drains, orders
from .idle import TO_ARRIVE, IdleClock, has_queued_bytes
from .log import Guard, Unknown

_PROTOCOLS = "uvicorn.protocols.http."
_HTTP_1 = ("h11_impl", "httptools_impl", "zttp_impl")
_ONE_WRITE = 16 * 1024  # bytes: what a client's socket takes without waiting

_leaving = False
_patched: set[type] = set()
_running: set[object] = set()  # Requests whose app has not returned, so background tasks too.


def patch(module: Any, directory: str) -> None:
    startup = module.Server.startup

    @functools.wraps(startup)
    async def startup_and_watch(server: Any, *args: Any, **kwargs: Any) -> Any:
        with Guard():
            follower = _Server(server)
            _patch_cycles(server.config.http_protocol_class)
            orders.watch(directory, follower.follow)
        return await startup(server, *args, **kwargs)

    module.Server.startup = startup_and_watch


def _patch_cycles(protocol: Any) -> None:
    if not any(cls.__module__.startswith(_PROTOCOLS) for cls in getattr(protocol, "__mro__", ())):
        raise Unknown(f"the uvicorn protocol {protocol!r}")
    modules = filter(None, (sys.modules.get(_PROTOCOLS + name) for name in _HTTP_1))
    cycles = {getattr(module, "RequestResponseCycle", None) for module in modules}
    if not cycles or not all(hasattr(c, "send") and hasattr(c, "run_asgi") for c in cycles):
        raise Unknown(f"uvicorn {sys.modules['uvicorn'].__version__}")
    for cycle in cycles - _patched:
        _patch_cycle(cycle)


def _patch_cycle(cycle_class: Any) -> None:
    """Done from the start: an app keeps the `send` that it was called with."""
    send, run_asgi = cycle_class.send, cycle_class.run_asgi

    @functools.wraps(send)
    async def send_closing(cycle: Any, message: Any) -> Any:
        if _leaving:
            message = _closing(cycle, message)
        return await send(cycle, message)

    @functools.wraps(run_asgi)
    async def run_noted(cycle: Any, *args: Any, **kwargs: Any) -> Any:
        _running.add(cycle)
        try:
            return await run_asgi(cycle, *args, **kwargs)
        finally:
            _running.discard(cycle)

    cycle_class.send, cycle_class.run_asgi = send_closing, run_noted
    _patched.add(cycle_class)


def _closing(cycle: Any, message: Any) -> Any:
    with suppress(Exception):  # A malformed message is uvicorn's to refuse, in its own words.
        is_final = message["type"] == "http.response.start" and message["status"] >= 200
        if is_final and not _is_uploading(cycle):
            headers = [
                (name, value)
                for name, value in message.get("headers", ())
                if name.lower() not in (b"connection", b"keep-alive")
            ]
            cycle.keep_alive = False
            return {**message, "headers": [*headers, (b"connection", b"close")]}
    return message


def _is_uploading(cycle: Any) -> bool:
    """A close would reset a client that is still writing, and it would never read the answer."""
    length = dict(cycle.scope["headers"]).get(b"content-length")
    return bool(cycle.more_body) and (length is None or int(length) > _ONE_WRITE)


class _Server:
    def __init__(self, server: Any) -> None:
        self._server = server
        self._connections = server.server_state.connections
        self._loop = asyncio.get_running_loop()
        self._clock = IdleClock()
        self._drains = drains.Endings()
        self._busy, self._asked = True, False

    def follow(self, order: orders.Order) -> bool:
        """On the watcher's thread. While the loop is blocked, its last answer stands."""
        global _leaving
        _leaving = True
        if not self._loop.is_running():
            return False
        if not self._asked:
            self._asked = True
            with suppress(RuntimeError):  # The loop has just been closed.
                self._loop.call_soon_threadsafe(self._answer, order)
        return self._busy

    def _answer(self, order: orders.Order) -> None:
        busy = order.state == "leaving"
        with Guard():
            # Once started: the app's lifespan, and so its Drain's, has begun by then.
            busy |= self._server.started and self._drains.follow(order)
            busy |= order.seconds <= TO_ARRIVE and self._sweep(order)
        self._busy, self._asked = busy, False

    def _sweep(self, order: orders.Order) -> bool:
        """Close what stayed idle past the delay, and tell whether anything else is left."""
        # A WebSocket and an HTTP/2 connection have no cycle.
        http_1 = [each for each in list(self._connections) if hasattr(each, "cycle")]
        idle = self._clock.stayed_idle(filter(_is_idle, http_1))
        if order.state != "leaving":
            for connection in idle:
                if not connection.transport.is_closing():
                    connection.shutdown()
        return bool(_running) or len(idle) < len(http_1)


def _is_idle(connection: Any) -> bool:
    if connection.cycle and not connection.cycle.response_complete:
        return False
    # The kernel is asked, since a TLS transport does not count what lies in the one below it.
    with suppress(AttributeError):  # One that is closing may have let go of that already.
        return not has_queued_bytes(connection.transport.get_extra_info("socket").fileno())
    return True
