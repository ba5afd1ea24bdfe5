"""Which connections have stayed idle."""

from __future__ import annotations

import fcntl
import termios
from collections.abc import Hashable, Iterable
from time import monotonic
from typing import Any

# Seconds for the request on a connection that was accepted, or answered, a moment ago.
TO_ARRIVE = 0.25


class IdleClock:
    def __init__(self) -> None:
        self._since: dict[Hashable, float] = {}

    def stayed_idle(self, idle_now: Iterable[Hashable]) -> list[Any]:
        """Those of these connections that were also idle at every look for a while."""
        now = monotonic()
        self._since = {connection: self._since.get(connection, now) for connection in idle_now}
        return [connection for connection, since in self._since.items() if now - since >= TO_ARRIVE]


def has_queued_bytes(sock: Any) -> bool:
    """Whether the kernel holds a request that nobody has read, or an undelivered response."""
    try:
        counts = [fcntl.ioctl(sock, ask, bytes(4)) for ask in (termios.FIONREAD, termios.TIOCOUTQ)]
    except (OSError, ValueError):  # It has just been closed.
        return False
    return any(map(any, counts))
