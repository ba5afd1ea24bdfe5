"""The requests of one gunicorn worker: retiring their connections, and counting them."""

from __future__ import annotations

import _socket
import sys
from contextlib import suppress
from select import select
from typing import Any

from . import orders
from .arrivals import Arrivals
from .gunicorn_connections import Connections, shut_down
from .gunicorn_stacks import Stacks
from .gunicorn_streams import EventStreams
from .idle import tcp_ports
from .log import Guard

_UPLOAD_SILENCE = 5  # Seconds after which a client that has its answer is taken to send no more.


def watch(worker: Any, kind: str, directory: str) -> None:
    orders.watch(directory, _Worker(worker, kind, directory).follow)


class _Worker:
    """Requests run as they would without the agent until the first order."""

    def __init__(self, worker: Any, kind: str, directory: str) -> None:
        self._worker = worker
        self._state = ""
        self._arrivals = Arrivals(directory)
        self._stacks = Stacks(worker, kind)
        self._connections = Connections(worker, kind)
        self._response_class = sys.modules["gunicorn.http.wsgi"].Response
        self._streams = EventStreams(self._response_class)

    def follow(self, state: str) -> orders.Report:
        is_first, self._state = not self._state, state
        if is_first:
            self._note_arrivals()
            self._retire_connections()
        ports = tcp_ports(self._worker.sockets)
        if state == "leaving":
            return orders.Report(ports)
        # In the order in which a request moves, so that none slips between two questions.
        busy = int(_has_backlog(self._worker.sockets))
        work = self._stacks.read()
        busy += self._connections.sweep(work) + work.http_2_requests + len(work.requests)
        kept, ended = self._streams.sweep(filter(None, work.requests.values()))
        # The app itself speaks on a WebSocket, so no frame of ours could be kept out of its own.
        kept += sum(map(_is_websocket, work.requests))
        return orders.Report(ports, busy - kept - ended, kept)

    def _note_arrivals(self) -> None:
        wsgi: Any = sys.modules["gunicorn.http.wsgi"]
        create = wsgi.create

        def create_noted(request: Any, *args: Any, **kwargs: Any) -> Any:
            with suppress(Exception):
                if self._state == "leaving" and request.req_number == 1:
                    user_agent = dict(request.headers).get("USER-AGENT", "")
                    self._arrivals.note(
                        request.path.encode("latin-1"), user_agent.encode("latin-1")
                    )
            return create(request, *args, **kwargs)

        wsgi.create = create_noted

    def _retire_connections(self) -> None:
        default_headers, close = self._response_class.default_headers, self._response_class.close

        def closing_headers(response: Any, *args: Any, **kwargs: Any) -> Any:
            # Here and no later: a client that was promised keep-alive may be about to use it.
            with Guard():
                is_last = response.upgrade or response.should_close() or response.status[0] == "1"
                if not is_last and not self._connections.is_followed(response.req):
                    response.force_close()
                    response.k8s_grace_retired = True
            return default_headers(response, *args, **kwargs)

        def close_after_upload(response: Any, *args: Any, **kwargs: Any) -> Any:
            result = close(response, *args, **kwargs)
            if hasattr(response, "k8s_grace_retired"):
                _await_upload(response.req)
                # Or gthread would wait for the client's own close, on the thread that accepts.
                shut_down(response.sock, _socket.SHUT_RD)
            return result

        self._response_class.default_headers = closing_headers
        self._response_class.close = close_after_upload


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
