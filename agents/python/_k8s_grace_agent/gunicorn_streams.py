"""Ends gunicorn's event streams as whole responses.

A WSGI app learns of a disconnect only when it next writes, and so it does here. A stream that has
nothing to say is ended from the watcher's thread, unless it is under TLS, which that cannot speak.
"""

from __future__ import annotations

import _socket
import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from time import monotonic
from typing import Any

from . import streams
from .gunicorn_connections import is_tls, shut_down
from .idle import IdleClock
from .imports import allocate_lock

_LAST_CHUNK = b"0\r\n\r\n"


class _Ending:
    def __init__(self) -> None:
        self.due = monotonic() + streams.random_pause()
        # Held during a write, and for good once the stream has ended. Nobody waits for it.
        self.turn = allocate_lock()
        self.is_over = False


class EventStreams:
    def __init__(self, response_class: Any) -> None:
        self._class = response_class
        self._endings: dict[Any, _Ending] = {}
        self._clock = IdleClock()
        self._is_patched = False

    def sweep(self, responses: Iterable[Any]) -> tuple[int, int]:
        """How many of these responses are streams that stay open, and streams that have ended."""
        found = list(filter(_is_event_stream, responses))
        if streams.KEEP or not found:
            return len(found), 0
        self._patch()
        self._endings = {each: self._endings.get(each) or _Ending() for each in found}
        # With nothing queued for a while, no write from before the patch can still be under way.
        quiet = self._clock.stayed_idle((each, each.sock) for each in found)
        now, kept, ended = monotonic(), 0, 0
        for response, ending in self._endings.items():
            if now >= ending.due and response in quiet and not is_tls(response.sock):
                _end_from_outside(response, ending)
            if now >= ending.due + streams.TO_END:
                ended += ending.is_over
                kept += not ending.is_over
        return kept, ended

    def _patch(self) -> None:
        if self._is_patched:
            return
        write, close = self._class.write, self._class.close

        def write_or_end(response: Any, data: bytes) -> None:
            if not (ending := self._endings.get(response)):
                write(response, data)
                return
            if not ending.turn.acquire(False):
                raise _disconnect()
            try:
                write(response, data)
                if monotonic() >= ending.due:
                    ending.is_over = True
                    close(response)
                    raise _disconnect()
            finally:
                if not ending.is_over:
                    ending.turn.release()

        def close_once(response: Any) -> None:
            ending = self._endings.get(response)
            if not ending or ending.turn.acquire(False):
                close(response)

        self._class.write, self._class.close = write_or_end, close_once
        self._is_patched = True


def _is_event_stream(response: Any) -> bool:
    headers = {name.lower(): value for name, value in response.headers}
    return bool(response.headers_sent) and streams.is_event_stream(response.req.method, headers)


def _end_from_outside(response: Any, ending: _Ending) -> None:
    if ending.turn.acquire(False):
        ending.is_over = True
        if response.chunked:
            with suppress(OSError):
                sock = getattr(response.sock, "_sock", response.sock)
                _socket.socket.send(sock, _LAST_CHUNK, _socket.MSG_DONTWAIT)
        shut_down(response.sock, _socket.SHUT_WR)


def _disconnect() -> OSError:
    return BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))
