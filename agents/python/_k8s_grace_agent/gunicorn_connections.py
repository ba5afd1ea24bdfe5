"""The connections of a gunicorn worker, and how far each has got with its next request."""

from __future__ import annotations

import _socket
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .gunicorn_stacks import Work
from .idle import IdleClock, bytes_received, unread


class Connections:
    def __init__(self, worker: Any, kind: str) -> None:
        self._clock = IdleClock()
        # These may be waiting in gthread's poller, and then are on no stack.
        self._threaded = _note_gthread_connections() if kind == "gthread" else set()
        # Early versions of gthread wait for the socket, though they hold the next request already.
        finish = getattr(getattr(worker, "finish_request", None), "__code__", None)
        self._forgets_read_ahead = bool(finish and "unreader" not in finish.co_names)

    def sweep(self, work: Work) -> int:
        """Close those that stayed idle, and count the rest of those that have no request."""
        # An HTTP/2 connection is left for gunicorn's own GOAWAY.
        skipped = work.http_2 | {request.unreader.sock for request in work.requests}
        begun = {
            sock: has_begun
            for sock, has_begun in self._progress(work)
            if sock.fileno() >= 0 and sock not in skipped
        }
        idle = self._clock.stayed_idle((sock, sock) for sock in begun if not begun[sock])
        for sock in idle:
            # gunicorn then reads the end of the stream, and closes it on its own thread. OpenSSL
            # would answer that end with an alert, which the client takes for a fault.
            shut_down(sock, _socket.SHUT_RDWR if is_tls(sock) else _socket.SHUT_RD)
        return len(begun) - len(idle)

    def is_followed(self, request: Any) -> bool:
        """Whether the client has sent another request behind this one, which gunicorn will run."""
        sock, to_come = request.unreader.sock, _bytes_to_come(request)
        if to_come is None or (to_come < 0 and self._forgets_read_ahead):
            return False
        if is_tls(sock):  # What the kernel holds is longer than its plain text.
            return to_come < sock.pending() or (to_come == 0 and unread(sock) > 0)
        return to_come < unread(sock)

    def _progress(self, work: Work) -> Iterator[tuple[Any, bool]]:
        """Each socket, and whether a request has begun on it. The last word on a socket counts."""
        for sock in work.handled:
            yield sock, bytes_received(sock) > 0
        for reference in self._threaded.copy():
            if connection := reference():
                last = getattr(connection.parser, "mesg", None)
                sock = connection.sock
                yield sock, _bytes_to_come(last) != 0 if last else bytes_received(sock) > 0
        for sock, has_begun in work.heads.items():
            yield sock, has_begun or _is_in_handshake(sock)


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


def _note_gthread_connections() -> set[weakref.ref[Any]]:
    connection_class = sys.modules["gunicorn.workers.gthread"].TConn
    construct = connection_class.__init__
    # Not a WeakSet, which cannot be copied while another thread adds to it.
    references: set[weakref.ref[Any]] = set()
    note, forget, refer = references.add, references.discard, weakref.ref

    def construct_and_note(connection: Any, *args: Any) -> None:
        construct(connection, *args)
        note(refer(connection, forget))

    connection_class.__init__ = construct_and_note
    return references
