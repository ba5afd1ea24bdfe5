"""What a gunicorn worker is doing, read from its stacks, so that a request need leave no note."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any


class Work:
    def __init__(self) -> None:
        self.requests: dict[Any, Any] = {}  # With its response, once that has been made.
        self.handled: set[Any] = set()  # The sockets that a sync or gevent worker has accepted.
        self.heads: dict[Any, bool] = {}  # Sockets read for a head, and whether any of it has come.
        self.http_2: set[Any] = set()  # Sockets.
        self.http_2_requests = 0

    def add_stack(self, frame: FrameType | None) -> None:
        while frame:
            module, name = frame.f_globals.get("__name__"), frame.f_code.co_name
            if module == "gunicorn.http.message":
                self._add_parsing(frame.f_locals)
            elif str(module).startswith("gunicorn.workers.") and name.startswith("handle"):
                self._add_handling(name, frame.f_locals)
            frame = frame.f_back

    def _add_parsing(self, variables: dict[str, Any]) -> None:
        if unreader := variables.get("unreader"):
            # The innermost frame comes first. Only the read of a request's first byte has `stop`.
            self.heads.setdefault(unreader.sock, not variables.get("stop"))

    def _add_handling(self, name: str, variables: dict[str, Any]) -> None:
        sock = getattr(variables.get("conn"), "sock", None) or variables.get("client")
        if name == "handle_request" and "req" in variables:
            # gevent's method calls its base class's, which has the response.
            self.requests.setdefault(variables["req"], variables.get("resp"))
        elif name == "handle_http2_request":
            self.http_2_requests += 1
        elif name in ("handle_http2", "handle_h2c_upgrade"):
            self.http_2.add(sock)
        elif name == "handle" and "client" in variables:
            self.handled.add(sock)


class Stacks:
    def __init__(self, worker: Any, kind: str) -> None:
        self._greenlets = _note_greenlets(worker) if kind == "gevent" else {}

    def read(self) -> Work:
        work = Work()
        for greenlet, sock in self._greenlets.copy().items():
            work.handled.add(sock)  # It counts even if a switch hides its stack from this look.
            work.add_stack(greenlet.gr_frame)
        for frame in sys._current_frames().values():
            work.add_stack(frame)
        return work


def _note_greenlets(worker: Any) -> dict[Any, Any]:
    handle, current = worker.handle, sys.modules["greenlet"].getcurrent
    greenlets: dict[Any, Any] = {}

    def handle_noted(listener: Any, client: Any, address: Any) -> Any:
        greenlet = current()
        greenlets[greenlet] = client
        try:
            return handle(listener, client, address)
        finally:
            del greenlets[greenlet]

    worker.handle = handle_noted
    return greenlets
