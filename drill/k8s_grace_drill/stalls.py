"""The time in which the drill itself did not run, and so could not read an answer."""

import asyncio
import time
from math import inf

_BEAT = 0.01
_SLACK = 0.002  # timers are this coarse


class Stalls:
    def __init__(self) -> None:
        self._earlier, self._due = 0.0, inf

    def until(self, now: float) -> float:
        """In seconds. After a stall, an answer may be read before the next beat has noticed it."""
        return self._earlier + max(now - self._due, 0)

    async def watch(self) -> None:
        try:
            while True:
                now = time.monotonic()
                self._earlier, self._due = self.until(now), now + _BEAT + _SLACK
                await asyncio.sleep(_BEAT)
        finally:
            self._earlier, self._due = self.until(time.monotonic()), inf
