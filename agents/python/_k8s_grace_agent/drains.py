"""An app's own k8s_grace_drain.Drain, which would wait its delay again after the hook's."""

from __future__ import annotations

import asyncio
import functools
import weakref
from time import monotonic
from typing import Any

from .log import Guard
from .loops import spawn

_UNTIL_TOLD = 86400  # seconds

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
        self._left: set[Any] = set()
        self._closings: dict[Any, asyncio.Task[None]] = {}

    def leave(self, server: Any) -> float:
        """Have each leave and serve on. Gives the seconds that their registries need."""
        for drain in self._serving(server) - self._left:
            self._left.add(drain)
            spawn(drain.shut_down(delay=_UNTIL_TOLD))
        return max((getattr(drain._plan, "lag", 0) for drain in self._left), default=0)

    def close_gates(self, server: Any) -> bool:
        """End each one's delay, unless the app gave it a longer one. Tells whether any runs on."""
        for drain in self._serving(server) - self._closings.keys():
            self._left.add(drain)
            left = (self._began or 0) + _own_delays[drain] - monotonic()
            self._closings[drain] = spawn(drain.shut_down(delay=max(left, 0)))
        return not all(task.done() for task in self._closings.values())

    @property
    def exist(self) -> bool:
        return bool(self._left)

    @property
    def have_given_notice(self) -> bool:
        return all(drain._life.notice.is_set() for drain in self._left)

    def _serving(self, server: Any) -> set[Any]:
        self._began = self._began or monotonic()
        loop = asyncio.get_running_loop()
        # Once the server has started, so has the app's lifespan, and with it a Drain's life. One
        # that serves nothing has none, and shut_down would give it one.
        drains = list(_own_delays) if server.started else []
        return {drain for drain in drains if drain._life and drain._life.loop is loop}
