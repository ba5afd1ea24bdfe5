"""gunicorn's sync, gthread and gevent workers. Its uvicorn workers are in uvicorn_servers.py."""

from __future__ import annotations

import _socket
import functools
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from select import select
from typing import Any

from . import orders
from .idle import TO_ARRIVE, IdleClock, has_queued_bytes
from .log import Guard, Unknown

_KINDS = {
    "gunicorn.workers.sync.SyncWorker": "sync",
    "gunicorn.workers.gthread.ThreadWorker": "gthread",
    "gunicorn.workers.ggevent.GeventPyWSGIWorker": None,  # It serves with gevent's own server.
    "gunicorn.workers.ggevent.GeventWorker": "gevent",
}
_UNREAD_BODY_LIMIT = 1 << 16


def patch(base: Any, directory: str) -> None:
    construct, init_process = base.Worker.__init__, base.Worker.init_process

    @functools.wraps(construct)
    def construct_in_master(worker: Any, *args: Any, **kwargs: Any) -> None:
        construct(worker, *args, **kwargs)
        # Checked before the fork, so that an unknown worker is one line however many there are.
        with Guard():
            _kind(worker)

    @functools.wraps(init_process)
    def init_in_worker(worker: Any, *args: Any, **kwargs: Any) -> Any:
        with Guard():
            if kind := _kind(worker):
                orders.watch(directory, _Worker(worker, kind).follow)
        return init_process(worker, *args, **kwargs)

    base.Worker.__init__, base.Worker.init_process = construct_in_master, init_in_worker


def _kind(worker: Any) -> str | None:
    names = [f"{cls.__module__}.{cls.__name__}" for cls in type(worker).__mro__]
    if any(name.endswith(".UvicornWorker") for name in names):
        return None
    kind = next((_KINDS[name] for name in names if name in _KINDS), None)
    if not kind:
        raise Unknown(f"the gunicorn worker {names[0]}")
    response = getattr(sys.modules.get("gunicorn.http.wsgi"), "Response", None)
    needed = [(response, "default_headers"), (response, "force_close"), (response, "close")]
    needed += [(worker, "handle"), (worker, "handle_request")]
    if kind == "gthread":
        needed.append((sys.modules["gunicorn.workers.gthread"], "TConn"))
    if not all(hasattr(owner, name) for owner, name in needed):
        raise Unknown(f"gunicorn {sys.modules['gunicorn'].__version__}")
    return kind


class _Worker:
    """A request only notes its arguments. The watcher makes sense of them, once, at the end."""

    def __init__(self, worker: Any, kind: str) -> None:
        self._listeners = list(worker.sockets)
        self._leaving = False
        self._clock = IdleClock()
        self._requests = _note_calls(worker, "handle_request")
        self._sockets = _gthread_sockets() if kind == "gthread" else _handled_sockets(worker)
        # With HTTP/2 on, a connection with no HTTP/1 request on it need not be idle.
        if "h2" in getattr(worker.cfg, "http_protocols", ()):
            self._sockets = list

    def follow(self, order: orders.Order) -> bool:
        if not self._leaving:
            _retire_connections(sys.modules["gunicorn.http.wsgi"].Response)
            self._leaving = True
        if order.seconds > TO_ARRIVE:
            return True
        # In the order in which a request moves, so that none slips between two questions.
        waiting = _has_backlog(self._listeners)
        sockets = {sock for sock in self._sockets() if sock.fileno() >= 0}
        quiet = {sock for sock in sockets if not has_queued_bytes(sock)}
        requests = [_request_among(arguments) for arguments in list(self._requests.values())]
        in_use = {request.unreader.sock for request in requests}
        idle = self._clock.stayed_idle(quiet - in_use)
        if order.state != "leaving":
            for sock in idle:
                _end_input(sock)
        in_flight = not all(map(_is_websocket, requests))
        return waiting or in_flight or bool(sockets.difference(in_use, idle))


def _note_calls(worker: Any, name: str) -> dict[int, tuple[Any, ...]]:
    """The arguments of each call to this method that has not yet returned."""
    method = getattr(worker, name)
    calls: dict[int, tuple[Any, ...]] = {}

    def noted(*args: Any, **kwargs: Any) -> Any:
        key = id(args)
        calls[key] = args
        try:
            return method(*args, **kwargs)
        finally:
            calls.pop(key, None)

    setattr(worker, name, noted)
    return calls


def _handled_sockets(worker: Any) -> Callable[[], list[Any]]:
    calls = _note_calls(worker, "handle")
    return lambda: [client for _, client, *_ in list(calls.values())]


def _gthread_sockets() -> Callable[[], list[Any]]:
    connection_class = sys.modules["gunicorn.workers.gthread"].TConn
    construct = connection_class.__init__
    # Not a WeakSet, which cannot be copied while another thread adds to it.
    references: set[weakref.ref[Any]] = set()
    forget = references.discard

    def construct_and_note(connection: Any, *args: Any, **kwargs: Any) -> None:
        construct(connection, *args, **kwargs)
        references.add(weakref.ref(connection, forget))

    connection_class.__init__ = construct_and_note
    return lambda: [found.sock for reference in references.copy() if (found := reference())]


def _request_among(arguments: tuple[Any, ...]) -> Any:
    (request,) = (argument for argument in arguments if hasattr(argument, "unreader"))
    return request


def _is_websocket(request: Any) -> bool:
    return any(name == "UPGRADE" and text.lower() == "websocket" for name, text in request.headers)


def _has_backlog(listeners: list[Any]) -> bool:
    """Whether a connection waits to be accepted, as it does behind a busy sync worker."""
    try:
        return bool(select(listeners, [], [], 0)[0])
    except (OSError, TypeError, ValueError):  # The worker is exiting, and has closed them.
        return False


def _end_input(sock: Any) -> None:
    """gunicorn then reads the end of the stream, and closes the connection on its own thread."""
    # OpenSSL would answer that end with an alert, which the client takes for a fault.
    how = _socket.SHUT_RDWR if hasattr(sock, "cipher") else _socket.SHUT_RD
    # Past the TLS and gevent layers, which are not safe to use from here.
    with suppress(OSError, TypeError):
        _socket.socket.shutdown(getattr(sock, "_sock", sock), how)


def _retire_connections(response_class: Any) -> None:
    default_headers, close = response_class.default_headers, response_class.close

    def closing_headers(response: Any, *args: Any, **kwargs: Any) -> Any:
        # Here and no later: a client that was promised keep-alive may be about to use it.
        with Guard():
            if not (response.upgrade or response.should_close() or response.status.startswith("1")):
                response.force_close()
                response.k8s_grace_retired = True
        return default_headers(response, *args, **kwargs)

    def close_after_body(response: Any, *args: Any, **kwargs: Any) -> Any:
        result = close(response, *args, **kwargs)
        # Closing a socket with a body still unread resets it, which drops the response's tail.
        if hasattr(response, "k8s_grace_retired"):
            with suppress(Exception):
                response.req.body.read(_UNREAD_BODY_LIMIT)
        return result

    response_class.default_headers, response_class.close = closing_headers, close_after_body
