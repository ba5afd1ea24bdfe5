"""The connections of a gunicorn worker, and how far each has got with its next request."""

from __future__ import annotations

import _socket
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .idle import IdleClock, bytes_received, unread


class Connections:
    """A request only leaves notes. The watcher makes sense of them, at the end."""

    def __init__(self, worker: Any, kind: str) -> None:
        self._clock = IdleClock()
        self._awaiting = _note_heads()
        self._threaded = _note_gthread_connections() if kind == "gthread" else set()
        self._handled = {} if kind == "gthread" else _note_calls(worker, "handle")
        self._http_2 = _note_calls(worker, "handle_http2")
        self._http_2_streams = _note_calls(worker, "handle_http2_request")
        # Early versions of gthread wait for the socket, though they hold the next request already.
        finish = getattr(getattr(worker, "finish_request", None), "__code__", None)
        self._forgets_read_ahead = bool(finish and "unreader" not in finish.co_names)

    def sweep(self, in_use: set[Any]) -> int:
        """Close those that stayed idle, and count the rest, but for the sockets `in_use`."""
        # An HTTP/2 connection is left for gunicorn's own GOAWAY, and only its streams count.
        streams = list(self._http_2_streams.values())
        calls = [*self._http_2.values(), *streams]
        skipped = {id(getattr(argument, "sock", argument)) for call in calls for argument in call}
        begun = {
            sock: has_begun
            for sock, has_begun in self._progress()
            if sock.fileno() >= 0 and sock not in in_use and id(sock) not in skipped
        }
        idle = self._clock.stayed_idle((sock, sock) for sock in begun if not begun[sock])
        for sock in idle:
            # gunicorn then reads the end of the stream, and closes it on its own thread. OpenSSL
            # would answer that end with an alert, which the client takes for a fault.
            shut_down(sock, _socket.SHUT_RDWR if is_tls(sock) else _socket.SHUT_RD)
        return len(begun) - len(idle) + len(streams)

    def is_followed(self, request: Any) -> bool:
        """Whether the client has sent another request behind this one, which gunicorn will run."""
        sock, to_come = request.unreader.sock, _bytes_to_come(request)
        if to_come is None or (to_come < 0 and self._forgets_read_ahead):
            return False
        if is_tls(sock):  # What the kernel holds is longer than its plain text.
            return to_come < sock.pending() or (to_come == 0 and unread(sock) > 0)
        return to_come < unread(sock)

    def _progress(self) -> Iterator[tuple[Any, bool]]:
        """Each socket, and whether a request has begun on it. The last word on a socket counts."""
        for _, sock, *_ in list(self._handled.values()):
            yield sock, bytes_received(sock) > 0
        for reference in self._threaded.copy():
            if connection := reference():
                last = getattr(connection.parser, "mesg", None)
                sock = connection.sock
                yield sock, _bytes_to_come(last) != 0 if last else bytes_received(sock) > 0
        for unreader, has_begun in self._awaiting.copy().items():
            yield unreader.sock, has_begun or _is_in_handshake(unreader.sock)


def is_tls(sock: Any) -> bool:
    return hasattr(sock, "cipher")


def shut_down(sock: Any, how: int) -> None:
    # Past the TLS and gevent layers, which are not safe to use from the watcher's thread.
    with suppress(OSError, TypeError):
        _socket.socket.shutdown(getattr(sock, "_sock", sock), how)


def _bytes_to_come(request: Any) -> int | None:
    """How much of the body gunicorn has yet to receive: below 0 if it has received past the end,
    and None if only the end itself will tell."""
    reader, held = getattr(request.body, "reader", None), request.unreader.buf.getvalue()
    if getattr(reader, "parser", None):  # It is chunked, and the app has not read it all.
        return 0 if held.endswith(b"0\r\n\r\n") else None
    return getattr(reader, "length", 0) - len(held)


def _is_in_handshake(sock: Any) -> bool:
    return is_tls(sock) and not sock.version() and bytes_received(sock) > 0


def _note_heads() -> dict[Any, bool]:
    """The unreaders that wait for a request's head, and whether any of it has come."""
    parser_class = sys.modules["gunicorn.http.parser"].RequestParser
    unreader_class = sys.modules["gunicorn.http.unreader"].SocketUnreader
    parse, receive = parser_class.mesg_class, unreader_class.chunk
    awaiting: dict[Any, bool] = {}

    def parse_noted(cfg: Any, unreader: Any, *args: Any) -> Any:
        awaiting[unreader] = unreader.buf.tell() > 0
        try:
            return parse(cfg, unreader, *args)
        finally:
            del awaiting[unreader]

    def receive_noted(unreader: Any, *args: Any) -> Any:
        data = receive(unreader, *args)
        if unreader in awaiting:
            awaiting[unreader] = True
        return data

    parser_class.mesg_class, unreader_class.chunk = staticmethod(parse_noted), receive_noted
    return awaiting


def _note_calls(worker: Any, name: str) -> dict[int, tuple[Any, ...]]:
    """The arguments of each call to this method that has not yet returned."""
    calls: dict[int, tuple[Any, ...]] = {}

    def noted(*args: Any, **kwargs: Any) -> Any:
        key = id(args)
        calls[key] = args
        try:
            return method(*args, **kwargs)
        finally:
            del calls[key]

    method: Any = getattr(worker, name, None)
    if method:
        setattr(worker, name, noted)
    return calls


def _note_gthread_connections() -> set[weakref.ref[Any]]:
    connection_class = sys.modules["gunicorn.workers.gthread"].TConn
    construct = connection_class.__init__
    # Not a WeakSet, which cannot be copied while another thread adds to it.
    references: set[weakref.ref[Any]] = set()
    forget = references.discard

    def construct_and_note(connection: Any, *args: Any, **kwargs: Any) -> None:
        construct(connection, *args, **kwargs)
        references.add(weakref.ref(connection, forget))

    connection_class.__init__ = construct_and_note
    return references
