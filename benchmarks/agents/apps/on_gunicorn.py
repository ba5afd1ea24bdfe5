"""/cost passes requests through this very gthread worker in memory, each on a connection of its
own, and answers with the microseconds of CPU time that one took."""

import functools
import gc
import time
from collections.abc import Callable
from typing import Any

from gunicorn.http import RequestParser
from gunicorn.workers.gthread import TConn, ThreadWorker

REQUESTS = 200
ADDRESS = ("127.0.0.1", 80)


class Socket:
    written = 0

    def setblocking(self, flag: bool) -> None:
        pass

    def sendall(self, data: bytes) -> None:
        self.written += len(data)


@functools.cache
def this_worker() -> ThreadWorker:
    return next(each for each in gc.get_objects() if isinstance(each, ThreadWorker))


def cost() -> bytes:
    worker, sock = this_worker(), Socket()
    request = next(RequestParser(worker.cfg, [b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"], ADDRESS))
    began = time.process_time()
    for _ in range(REQUESTS):
        worker.handle_request(request, TConn(worker.cfg, sock, ADDRESS, ADDRESS))
    took = time.process_time() - began
    assert sock.written > REQUESTS
    return str(took * 1e6 / REQUESTS).encode()


def app(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    body = cost() if environ["PATH_INFO"] == "/cost" else b"done"
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
