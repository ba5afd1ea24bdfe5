"""Which connections have stayed idle, and what the kernel knows of them."""

from __future__ import annotations

import _socket
import fcntl
import sys
import termios
from collections.abc import Hashable, Iterable
from contextlib import suppress
from time import monotonic
from typing import Any

# Seconds for the request on a connection that was accepted, or answered, a moment ago.
TO_ARRIVE = 0.25

_BYTES_RECEIVED = slice(128, 136)  # In Linux's struct tcp_info.


class IdleClock:
    def __init__(self) -> None:
        self._since: dict[tuple[Hashable, int], float] = {}

    def stayed_idle(self, unused: Iterable[tuple[Hashable, Any]]) -> set[Any]:
        """Of the connections that a server has no use for now, each given with its socket, those
        that have had nothing queued and received no byte for a while."""
        now = monotonic()
        quiet = [
            (connection, bytes_received(sock))
            for connection, sock in unused
            if not unread(sock) and not unsent(sock)
        ]
        self._since = {key: self._since.get(key, now) for key in quiet}
        return {key[0] for key, since in self._since.items() if now - since >= TO_ARRIVE}


def unread(sock: Any) -> int:
    return _queued(sock, termios.FIONREAD)


def unsent(sock: Any) -> int:
    return _queued(sock, termios.TIOCOUTQ)


def _queued(sock: Any, question: int) -> int:
    try:
        return int.from_bytes(fcntl.ioctl(sock, question, bytes(4)), sys.byteorder)
    except (OSError, TypeError, ValueError):  # It has just been closed.
        return 0


def bytes_received(sock: Any) -> int:
    """Since it was opened. A Unix socket does not tell, and gives 0."""
    try:
        info = sock.getsockopt(_socket.IPPROTO_TCP, _socket.TCP_INFO, _BYTES_RECEIVED.stop)
    except (OSError, AttributeError):
        return 0
    return int.from_bytes(info[_BYTES_RECEIVED], sys.byteorder)


def tcp_ports(listeners: Iterable[Any]) -> set[int]:
    ports = set()
    for listener in listeners:
        with suppress(OSError, AttributeError):  # The server is exiting, and has closed it.
            if isinstance(address := listener.getsockname(), tuple):
                ports.add(address[1])
    return ports
