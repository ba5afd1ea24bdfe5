"""Accepting connections, and no more than memory can hold. The rest wait in the kernel's queue."""

import asyncio
import socket
import time
from contextlib import suppress
from typing import Any

from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

# The API server opens one for each review under way, and by default has at most 200 writes.
MAX_CONNECTIONS = 256
# TLS keeps buffers as large as a connection's largest read, and the kernel's count against the
# container's limit too. This holds both to about 300 kB a connection.
_RECEIVE_BUFFER = 32 * 1024
_BACKLOG = 2048
_HANDSHAKE_SECONDS = 5
# When there is no room, a connection is closed once it has been silent for this long.
_BEFORE_FIRST_REQUEST = 10
_BETWEEN_REQUESTS = 1
_PAUSE_SECONDS = 0.01


class Connection(HttpToolsProtocol):
    spare_from = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.spare_from = time.monotonic() + _BEFORE_FIRST_REQUEST

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self.spare_from = time.monotonic() + _BETWEEN_REQUESTS

    def connection_lost(self, exc: Exception | None) -> None:
        # After an error uvicorn leaves the keep-alive timer running, and with it the TLS buffers.
        super().connection_lost(None)


async def accept(
    listener: socket.socket, options: Config, server: ServerState, app_state: dict[str, Any]
) -> None:
    loop = asyncio.get_running_loop()
    handshakes: set[asyncio.Task[None]] = set()

    async def shake_hands(client: socket.socket) -> None:
        with suppress(OSError):  # as when a probe only opens the port
            await loop.connect_accepted_socket(
                lambda: Connection(options, server, app_state),
                client,
                ssl=options.ssl,
                ssl_handshake_timeout=_HANDSHAKE_SECONDS,
            )

    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
    listener.setblocking(False)
    listener.listen(_BACKLOG)
    while True:
        try:
            client, _ = await loop.sock_accept(listener)
        except OSError:  # out of descriptors, or the client has already left
            await asyncio.sleep(_PAUSE_SECONDS)
            continue
        while len(server.connections) + len(handshakes) >= MAX_CONNECTIONS:
            await asyncio.sleep(0 if _close_the_idlest(server) else _PAUSE_SECONDS)
        task = loop.create_task(shake_hands(client))
        handshakes.add(task)
        task.add_done_callback(handshakes.discard)


def _close_the_idlest(server: ServerState) -> bool:
    idle = [
        connection
        for connection in server.connections
        if isinstance(connection, Connection)
        and (connection.cycle is None or connection.cycle.response_complete)
        and connection.spare_from < time.monotonic()
    ]
    if not idle:
        return False
    idlest = min(idle, key=lambda connection: connection.spare_from)
    server.connections.discard(idlest)
    idlest.transport.abort()
    return True
