"""The requests of one gunicorn worker: retiring their connections, and counting them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from select import select
from typing import Any

from . import orders
from .arrivals import Arrivals
from .gunicorn_connections import Connections
from .gunicorn_streams import EventStreams
from .idle import tcp_ports
from .log import Guard

_UPLOAD_SILENCE = 5  # Seconds after which a client that has its answer is taken to send no more.


def watch(worker: Any, kind: str, directory: str) -> None:
    orders.watch(directory, _Worker(worker, kind, directory).follow)


class _Worker:
    def __init__(self, worker: Any, kind: str, directory: str) -> None:
        response_class = sys.modules["gunicorn.http.wsgi"].Response
        self._worker = worker
        self._state = ""
        # Each request that is being handled, and its response once the head of that has gone out.
        self._requests: dict[Any, Any] = {}
        self._retired: set[Any] = set()
        self._arrivals = Arrivals(directory)
        self._connections = Connections(worker, kind)
        self._streams = EventStreams(response_class)
        worker.handle_request = self._handling(worker.handle_request, int(kind != "gthread"))
        response_class.default_headers = self._heading(response_class.default_headers)

    def follow(self, state: str) -> orders.Report:
        self._state = state
        ports = tcp_ports(self._worker.sockets)
        if state == "leaving":
            return orders.Report(ports, busy=len(self._requests))
        # In the order in which a request moves, so that none slips between two questions.
        busy = int(_has_backlog(self._worker.sockets))
        before = self._requests.copy()
        busy += self._connections.sweep({request.unreader.sock for request in before})
        requests = before | self._requests
        # The app itself speaks on a WebSocket, so no frame of ours could be kept out of its own.
        websockets = set(filter(_is_websocket, requests))
        kept, ended = self._streams.sweep(filter(None, requests.values()))
        left_open = len(websockets) + kept
        return orders.Report(ports, busy + len(requests) - left_open - ended, left_open)

    def _handling(self, handle: Callable[..., Any], position: int) -> Callable[..., Any]:
        requests = self._requests

        def handle_noted(*args: Any) -> Any:
            request = args[position]
            requests[request] = None
            if self._state == "leaving":
                self._note_arrival(request)
            try:
                return handle(*args)
            finally:
                try:
                    if self._state and request in self._retired:
                        self._retired.remove(request)
                        _await_upload(request)
                finally:
                    del requests[request]

        return handle_noted

    def _heading(self, default_headers: Callable[[Any], Any]) -> Callable[[Any], Any]:
        requests = self._requests

        def closing_headers(response: Any) -> Any:
            if response.req in requests:
                requests[response.req] = response
                # Here and no later: a client that was promised keep-alive may be about to use it.
                if self._state:
                    self._retire(response)
            return default_headers(response)

        return closing_headers

    def _note_arrival(self, request: Any) -> None:
        with Guard():
            if request.req_number == 1:
                user_agent = dict(request.headers).get("USER-AGENT", "")
                self._arrivals.note(
                    *(text.encode("latin-1") for text in (request.path, user_agent))
                )

    def _retire(self, response: Any) -> None:
        with Guard():
            is_last = response.upgrade or response.should_close() or response.status.startswith("1")
            if not is_last and not self._connections.is_followed(response.req):
                response.force_close()
                self._retired.add(response.req)


def _await_upload(request: Any) -> None:
    """Closing a socket while a body is unread resets it, and the client loses its answer."""
    with suppress(Exception):
        request.unreader.sock.settimeout(_UPLOAD_SILENCE)
        while request.body.read(1 << 16):
            pass


def _is_websocket(request: Any) -> bool:
    return any(name == "UPGRADE" and text.lower() == "websocket" for name, text in request.headers)


def _has_backlog(listeners: list[Any]) -> bool:
    """Whether a connection waits to be accepted, as it does behind a busy sync worker."""
    try:
        return bool(select(listeners, [], [], 0)[0])
    except (OSError, TypeError, ValueError):  # The worker is exiting, and has closed them.
        return False
