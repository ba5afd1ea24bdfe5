"""The first requests of new connections, from which the hook learns that callers still come."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from time import monotonic, time

_LINES_A_SECOND = 50
_LONGEST = 200  # bytes


class Arrivals:
    def __init__(self, directory: str) -> None:
        self._path = os.path.join(directory, "arrivals")
        self._second_ends = 0.0
        self._noted: set[bytes] = set()

    def note(self, path: bytes, user_agent: bytes) -> None:
        if (now := monotonic()) >= self._second_ends:
            self._second_ends, self._noted = now + 1, set()
        path = re.sub(rb"[\x00-\x20\x7f]", b"", path[:_LONGEST]) or b"/"
        caller = path + b" " + re.sub(rb"[\x00-\x1f\x7f]", b"", user_agent[:_LONGEST])
        if caller in self._noted or len(self._noted) >= _LINES_A_SECOND:
            return
        self._noted.add(caller)
        with suppress(OSError):
            descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(descriptor, b"%.3f %s\n" % (time(), caller))
            finally:
                os.close(descriptor)
