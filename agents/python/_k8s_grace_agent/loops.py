"""Following orders for a server that may be touched only from its own event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from .log import Guard
from .orders import Follower, Report

_tasks: set[asyncio.Task[None]] = set()  # The loop keeps only weak references.


def spawn(work: Coroutine[Any, Any, object]) -> asyncio.Task[None]:
    async def guarded() -> None:
        with Guard():
            await work

    task = asyncio.get_running_loop().create_task(guarded())
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


class OnLoop:
    """Called on the watcher's thread. It has the loop call `follow`, and gives the last answer."""

    def __init__(self, follow: Follower, first: Report) -> None:
        self._loop = asyncio.get_running_loop()
        self._follow = follow
        self._answer = "", first
        self._is_asked = False

    def __call__(self, state: str) -> Report:
        if not self._loop.is_running():
            return Report()
        answered_state, report = self._answer
        is_blocked = self._is_asked
        if not is_blocked:
            self._is_asked = True
            with suppress(RuntimeError):  # The loop has just been closed.
                self._loop.call_soon_threadsafe(self._look, state)
        # A loop that does not answer is at work on something, as in a handler that never awaits.
        if is_blocked or answered_state != state:
            return report._replace(busy=max(report.busy, 1))
        return report

    def _look(self, state: str) -> None:
        report = Report()
        with Guard():
            report = self._follow(state)
        self._answer, self._is_asked = (state, report), False
