"""The socket, and uvicorn set up for a caller such as the API server."""

import asyncio
import gc
import socket
import ssl
import sys

import uvicorn
from starlette.types import ASGIApp

from k8s_grace_engine.base.settings import SettingError

from .connections import accept

# The API server reuses a connection that has been idle for up to 90 s, and does not retry a
# review that meets one being closed.
KEEP_ALIVE_SECONDS = 120
_GOODBYE_SECONDS = 0.5
# How long a busy thread may keep the interpreter from the event loop, each time that asks for it.
_SWITCH_SECONDS = 0.0005


def listen(host: str, port: int) -> socket.socket:
    try:
        if host == "*":
            both = socket.has_dualstack_ipv6()
            family = socket.AF_INET6 if both else socket.AF_INET
            return socket.create_server(("", port), family=family, dualstack_ipv6=both)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise SettingError(f"cannot listen on {host} port {port}: {cause}") from None


class _Server(uvicorn.Server):
    """Accepts for itself: uvicorn would take any number of connections, before any is counted."""

    def __init__(self, options: uvicorn.Config, listener: socket.socket) -> None:
        super().__init__(options)
        self._listener = listener

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        self._accepting = asyncio.create_task(
            accept(self._listener, self.config, self.server_state, self.lifespan.state)
        )

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._accepting.cancel()
        await asyncio.wait([self._accepting])
        # Drain has seen every request out. TLS would now wait for idle clients to say goodbye.
        asyncio.get_running_loop().call_later(_GOODBYE_SECONDS, self._hang_up)
        await super().shutdown([self._listener])

    def _hang_up(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def run(app: ASGIApp, listener: socket.socket, tls: ssl.SSLContext) -> None:
    options = uvicorn.Config(
        app,
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        workers=1,
    )
    options.load()
    options.ssl = tls
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # so that no collection walks the imported modules again
    _Server(options, listener).run()
