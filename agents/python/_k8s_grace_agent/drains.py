"""An app's own k8s_grace_drain.Drain, which would wait its delay again after the hook's."""

from __future__ import annotations

import asyncio
import functools
import weakref
from time import monotonic
from typing import Any

from .log import Guard
from .orders import Order

# Each Drain, and the delay that the app's code gave it. The hook reads K8S_GRACE_DELAY itself.
_own_delays: weakref.WeakKeyDictionary[Any, float] = weakref.WeakKeyDictionary()


def patch(package: Any, directory: str) -> None:
    construct = package.Drain.__init__

    @functools.wraps(construct)
    def construct_and_note(drain: Any, *args: Any, **kwargs: Any) -> None:
        construct(drain, *args, **kwargs)
        with Guard():
            _own_delays[drain] = 0 if kwargs.get("delay") is None else drain._plan.delay

    package.Drain.__init__ = construct_and_note


class Endings:
    """The shutting down of the Drains that run on one event loop."""

    def __init__(self) -> None:
        self._began: float | None = None
        self._tasks: dict[tuple[Any, bool], asyncio.Task[None]] = {}

    def follow(self, order: Order) -> bool:
        loop, now = asyncio.get_running_loop(), monotonic()
        self._began = self._began or now
        for drain, own_delay in list(_own_delays.items()):
            # Told again when the delay ends: a worker that joined late has restarted its clock.
            call = (drain, order.state == "leaving")
            # One that serves nothing has no life, and shut_down would give it one.
            if call not in self._tasks and drain._life and drain._life.loop is loop:
                delay = max(order.seconds, self._began + own_delay - now)
                self._tasks[call] = loop.create_task(_end(drain, delay))
        return not all(task.done() for task in self._tasks.values())


async def _end(drain: Any, delay: float) -> None:
    with Guard():
        await drain.shut_down(delay=delay)
