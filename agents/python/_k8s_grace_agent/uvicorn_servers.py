"""uvicorn: alone, with --workers, as gunicorn's worker or started by the app."""

from __future__ import annotations

import functools
from typing import Any

from . import drains, orders, uvicorn_http, uvicorn_streams
from .arrivals import Arrivals
from .idle import IdleClock, tcp_ports
from .log import Guard
from .loops import OnLoop


def patch(module: Any, directory: str) -> None:
    startup = module.Server.startup

    @functools.wraps(startup)
    async def startup_and_watch(server: Any, *args: Any, **kwargs: Any) -> Any:
        follower = None
        with Guard():
            uvicorn_http.patch(server.config.http_protocol_class)
            uvicorn_streams.patch(server.config.ws_protocol_class)
            follower = _Server(server, directory)
            orders.watch(directory, follower.follow)
        try:
            return await startup(server, *args, **kwargs)
        finally:
            if follower:
                with Guard():
                    follower.note_ports()

    module.Server.startup = startup_and_watch


class _Server:
    def __init__(self, server: Any, directory: str) -> None:
        self._server = server
        self._connections = server.server_state.connections
        self._ports: set[int] = set()
        self._arrivals = Arrivals(directory)
        self._has_left = False
        self._clock = IdleClock()
        self._drains = drains.Endings()
        self._farewells = uvicorn_streams.Farewells()
        self._on_loop = OnLoop(self._look, orders.Report(self._ports))

    def note_ports(self) -> None:
        servers = getattr(self._server, "servers", ())
        self._ports |= tcp_ports(sock for each in servers for sock in each.sockets or ())

    def follow(self, state: str) -> orders.Report:
        uvicorn_http.leaving = True
        return self._on_loop(state)

    def _look(self, state: str) -> orders.Report:
        if not self._has_left:
            uvicorn_http.begin_noting_arrivals(self._connections)
            self._has_left = True
        uvicorn_http.arrivals = self._arrivals if state == "leaving" else None
        if state == "leaving":
            return orders.Report(self._ports, lag=self._drains.leave(self._server))
        arriving = self._sweep()
        # One task for each call of the app that has not returned, so background tasks count too.
        rest = len(self._server.server_state.tasks)
        # A Drain's gate would refuse a request that has only begun to arrive.
        if arriving and state == "draining":
            self._drains.leave(self._server)
        else:
            rest += self._drains.close_gates(self._server)
        more, kept = self._farewells.sweep(self._connections, self._drains)
        return orders.Report(self._ports, arriving + max(rest + more, 0), kept)

    def _sweep(self) -> int:
        """Close the connections that stayed idle, and count those that may yet bring a request."""
        unused, arriving = [], 0
        for connection in list(self._connections):
            if hasattr(connection, "go_away") and not connection.transport.is_closing():
                connection.go_away()  # HTTP/2. Streams that cross this GOAWAY are still served.
            if not hasattr(connection, "cycle") or _is_answering(connection):
                continue
            if uvicorn_http.is_receiving(connection):
                arriving += 1
            else:
                unused.append((connection, uvicorn_http.socket_of(connection)))
        idle = self._clock.stayed_idle(unused)
        for connection in idle:
            if not connection.transport.is_closing():
                connection.shutdown()
            elif uvicorn_http.socket_of(connection):
                # TLS waits for the client to answer the close, which one in a pool never does.
                connection.transport.abort()
        return arriving + len(unused) - len(idle)


def _is_answering(connection: Any) -> bool:
    return bool(connection.cycle and not connection.cycle.response_complete)
