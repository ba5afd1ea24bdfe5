"""Keeping the registries in step with the instance's state."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from .._calls import call_within
from .._log import describe, log
from .._state import Listed
from .protocol import CALL_LIMIT, Registry

_RETRY = 1


class _Entry:
    """Our entry in one registry. Calls never overlap, so no beat can follow a deregistration."""

    def __init__(self, registry: Registry, listed: Listed) -> None:
        self.listed = listed
        self.wanted = False
        self.changed = asyncio.Event()
        self._registry = registry
        self._name = type(registry).__name__

    async def keep(self) -> None:
        reported = None
        while True:
            self.changed.clear()
            try:
                pause, reported = await self._step(), None
            except Exception as error:
                self.listed, pause = "unsure", min(_RETRY, self._registry.interval)
                if describe(error) != reported:
                    reported = describe(error)
                    log.warning("%s failed, and will be tried again: %s", self._name, reported)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self.changed.wait()

    async def _step(self) -> float | None:
        """Make one call, and return the seconds until the next."""
        registry = self._registry
        if self.wanted and self.listed == "in":
            if await call_within(CALL_LIMIT, registry.heartbeat) is False:
                log.warning("%s has forgotten this instance: registering again", self._name)
                self.listed = "unsure"
                return 0
        elif self.wanted:
            self.listed = "unsure"
            await call_within(CALL_LIMIT, registry.register)
            self.listed = "in"
            log.info("Registered with %s", self._name)
        elif self.listed != "out":
            self.listed = "unsure"
            await call_within(CALL_LIMIT, registry.deregister)
            self.listed = "out"
            log.info("Deregistered from %s", self._name)
        return registry.interval if self.wanted else None


class Registrar:
    """Held by one worker at a time. Each registry has a task, so a slow one delays no other."""

    def __init__(self, registries: Sequence[Registry], inherited: Listed) -> None:
        listed: Listed = "out" if inherited == "out" else "unsure"
        self._entries = [_Entry(registry, listed) for registry in registries]
        self._tasks = [asyncio.create_task(entry.keep()) for entry in self._entries]

    def want(self, wanted: bool) -> Listed:
        """Say whether we should be listed, and learn how far that has come."""
        for entry in self._entries:
            if entry.wanted != wanted:
                entry.wanted = wanted
                entry.changed.set()
        goal: Listed = "in" if wanted else "out"
        return goal if all(entry.listed == goal for entry in self._entries) else "unsure"

    def resign(self) -> None:
        for task in self._tasks:
            task.cancel()
