"""/cost passes requests through this very server in memory, on one connection, and answers with
the microseconds of CPU time that one took."""

import asyncio
import functools
import gc
import time
from typing import Any

from uvicorn import Server

REQUESTS = 200


class Transport(asyncio.Transport):
    answers = 0

    def is_closing(self) -> bool:
        return False

    def close(self) -> None:
        pass

    def write(self, data: bytes) -> None:
        self.answers += data.endswith(b"done")


@functools.cache
def this_server() -> Server:
    return next(each for each in gc.get_objects() if isinstance(each, Server))


async def cost() -> bytes:
    server, transport = this_server(), Transport()
    protocol = server.config.http_protocol_class(server.config, server.server_state, {})
    protocol.connection_made(transport)
    began = time.process_time()
    for _ in range(REQUESTS):
        protocol.data_received(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        await asyncio.sleep(0)
    took = time.process_time() - began
    protocol.connection_lost(None)
    assert transport.answers == REQUESTS
    return str(took * 1e6 / REQUESTS).encode()


async def app(scope: dict[str, Any], receive: Any, send: Any) -> None:
    if scope["type"] == "http":
        body = await cost() if scope["path"] == "/cost" else b"done"
        headers = [(b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})
