"""This process as one member of an instance: it reports itself, and follows the shared state."""

import asyncio
import os
import time
from collections.abc import Callable

from . import _calls
from ._board import Board, SharedBoard
from ._log import log
from ._plan import Plan
from ._registries.registrar import Registrar
from ._server import Server
from ._state import Order, Record, State

_TICK = 0.1  # How stale a worker's view may be. Requests read it with no system call.


class Member:
    def __init__(self, plan: Plan, server: Server) -> None:
        self.state = State.STARTING  # Of the instance. Draining is each worker's own affair.
        self.record = Record()
        self.steady = False  # True while a request needs nothing from us but to be counted.
        self.warm = not plan.warm_up
        self.ending_since: float | None = None
        self._plan, self._server = plan, server
        self._pid = str(os.getpid())
        self._board: Board | None = _open_board(plan, server)
        self._registrar: Registrar | None = None
        self._warming = asyncio.create_task(self._warm_up())
        self._following = asyncio.create_task(self._follow())

    def sync(self, order: Order | None = None) -> State:
        if self._board is None:
            return self.state
        with self._board.edit() as record:
            if self.ending_since is None:
                record.warm[self._pid] = self.warm and self._server.listening
            else:
                record.warm.pop(self._pid, None)
                record.ending[self._pid] = self.ending_since
            record.order = order or record.order
            state = record.settle(time.monotonic(), self._plan.wait_for_on)
            record.registrar = record.registrar or self._pid
            if record.registrar == self._pid:
                self._registrar = self._registrar or Registrar(self._plan.registries, record.listed)
                record.listed = self._registrar.want(state is State.SERVING)
        if state is not self.state:
            log.info("Now %s", state)
        self.state, self.record = state, record
        self.steady = state is not State.LEAVING and self.ending_since is None
        return state

    async def until(self, condition: Callable[[], bool], limit: float) -> bool:
        """Follow the state closely until the condition holds. False if time ran out first."""
        deadline = time.monotonic() + limit
        while True:
            self.sync()
            if (met := condition()) or time.monotonic() >= deadline:
                return met
            await asyncio.sleep(0.02)

    @property
    def keeps_registries(self) -> bool:
        return self._registrar is not None

    def registries_agree(self) -> bool:
        goal = "in" if self.state is State.SERVING else "out"
        return not self._plan.registries or self.record.listed == goal

    def begin_ending(self, since: float) -> None:
        self._warming.cancel()
        self.ending_since = since
        self.sync()

    def quit(self) -> None:
        """Leave the board. If we kept the registries, the next worker to look takes them over."""
        self.steady = False
        self._warming.cancel()
        self._following.cancel()
        if self._registrar:
            self._registrar.resign()
        if self._board:
            self._board.close()
            self._board = None

    async def _warm_up(self) -> None:
        await _calls.warm_up(self._plan.warm_up)
        self.warm = True
        self.sync()

    async def _follow(self) -> None:
        try:
            while True:
                await asyncio.sleep(_TICK)
                self.sync()
        finally:
            self.steady = False  # The loop is closing; a request on another must start afresh.


def _open_board(plan: Plan, server: Server) -> Board:
    if server.is_worker:
        try:
            return SharedBoard()
        except OSError as error:
            if plan.takes_orders or plan.registries:
                raise OSError(
                    f"Drain's workers need a directory to share their state in ({error}). "
                    "Set TMPDIR to a writable one, or run a single process"
                ) from None
    return Board()
