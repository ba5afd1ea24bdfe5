"""One run of the app in one process, and the order in which it ends."""

import asyncio
import math
import signal
import time
from collections.abc import Callable

from ._asgi import Scope
from ._calls import awaited_by, run_in_order
from ._log import log
from ._member import Member
from ._plan import Plan
from ._server import Server, exit_by_force
from ._settings import MARGIN
from ._state import State

# Seconds that may be spent past `drain`. Together they stay under the margin before SIGKILL.
_TO_DEREGISTER = 1  # When the delay is shorter than this, or skipped.
_TO_UNWIND = 0.5  # For cancelled requests to roll back.
_TO_CLOSE = 2  # For the on_drained callbacks.
_TO_FLUSH = 0.1  # For the server to send what it still holds.

_TO_ARRIVE = 0.25  # For the request on a connection that was accepted a moment ago.
_TO_WARM = 20  # gunicorn kills a worker that has been silent for 30 s.
_CUTS_NAMED = 20


class Life:
    def __init__(self, plan: Plan, server: Server) -> None:
        self.loop = asyncio.get_running_loop()
        self.notice = asyncio.Event()
        self.in_flight: dict[object, Scope] = {}  # By the app's coroutine.
        self.has_cut = False
        self._plan = plan
        self._server = server
        self.member = Member(plan, self._server)
        self._gate_closes_by = math.inf
        self._ending: asyncio.Task[None] | None = None
        self._signals: list[int] = []
        self._server.hook(self._on_signal)
        plan.warn_if_too_short(self._server.killed_after)
        if self._server.exiting:  # It was signalled during the app's own start-up.
            self.member.begin_ending(time.monotonic())
        self.member.sync()

    @property
    def state(self) -> State:
        if not self.notice.is_set():
            return self.member.state
        return State.STOPPED if self._ending and self._ending.done() else State.DRAINING

    async def catch_up(self) -> None:
        """A worker that joins a ready instance warms up before it takes any of its traffic."""
        member = self.member
        if member.record.warmed_up:
            await member.until(lambda: member.warm or member.ending_since is not None, _TO_WARM)

    def end(
        self, delay: float, since: float | None = None, longest: float = 0
    ) -> asyncio.Task[None]:
        """Begin the ending, or shorten the delay of one that has begun.

        `longest` replaces a shorter delay if the whole instance leaves after it has served.
        """
        since = since or time.monotonic()
        longest = max(delay, longest)
        if self._ending is None:
            self._server.lift_request_limit()
            self.member.begin_ending(since)
            self._ending = self.loop.create_task(self._leave_and_drain(since, delay, longest))
        else:
            self._gate_closes_by = min(self._gate_closes_by, since + longest)
        return self._ending

    async def close(self) -> None:
        """Lifespan shutdown. If no signal came first, the server has stopped by its own choice."""
        server = self._server
        if self._ending is None and server.hooked and server.is_worker:
            # As after --max-requests. A replacement is coming, so the instance stays registered.
            self.member.quit()
            self._ending = self.loop.create_task(self._drain(time.monotonic() + self._plan.drain))
        await self.end(0)
        server.unhook()

    def _on_signal(self, number: int, at: float) -> None:
        hurry = number == signal.SIGINT or self._server.reloads_on_edit
        longest = self._plan.longest_delay(self._server.killed_after)
        ending = self.end(0, at) if hurry else self.end(self._plan.delay, at, longest)
        # A repeated SIGTERM changes nothing: systemd and a supervisor may each send one.
        if not self._signals:
            ending.add_done_callback(lambda _: self._server.pass_on(number))
        self._signals.append(number)

    async def _leave_and_drain(self, since: float, delay: float, longest: float) -> None:
        member = self.member

        def delay_ends() -> float:
            record = member.record
            # No registry was left if other workers stay, or if the instance never served.
            wait = longest if record.left_at and record.warmed_up else delay
            # From when the instance left, which may be long before this signal.
            return min((record.left_at or since) + wait, self._gate_closes_by)

        await _until(lambda: time.monotonic() >= delay_ends())
        deadline = max(since, delay_ends()) + self._plan.drain
        member.sync()
        if member.record.warm:  # Other workers stay, so new connections are theirs to take.
            self._server.stop_accepting()
            await asyncio.sleep(_TO_ARRIVE)
        await member.until(member.registries_agree, since + _TO_DEREGISTER - time.monotonic())
        await self._drain(deadline)

    async def _drain(self, deadline: float) -> None:
        backstop = None
        if self._signals:  # Never for a drain that shut_down began.
            backstop = exit_by_force(deadline + MARGIN - 1 - time.monotonic())
        self.notice.set()
        self._server.retire_connections()
        log.info("Now draining, with %d in flight", len(self.in_flight))
        await _until(
            lambda: (
                not self.in_flight
                or time.monotonic() >= deadline
                or self._signals.count(signal.SIGINT) > 1
            )
        )
        if self.in_flight:
            await self._cut()
        closed_by = max(deadline, time.monotonic() + _TO_CLOSE)
        closed = await run_in_order(self._plan.on_drained, closed_by)
        self._server.limit_waiting(max(deadline - time.monotonic(), _TO_FLUSH))
        member = self.member
        deregistered = member.sync() is not State.LEAVING or member.registries_agree()
        if not deregistered and member.keeps_registries:
            log.warning("Could not deregister: the entry stays until the registry expires it")
        member.quit()
        if backstop and closed and deregistered and member.warm and not self.has_cut:
            backstop.cancel()
        log.info("Now stopped")

    async def _cut(self) -> None:
        self.has_cut = True
        cut = list(self.in_flight.values())
        # The path alone, and quoted: a query may hold a secret, and a path a line break.
        names = [f"{scope.get('method', 'WebSocket')} {scope['path']!r}" for scope in cut]
        more = ", ..." if len(names) > _CUTS_NAMED else ""
        log.warning("Cut %d still in flight: %s%s", len(cut), ", ".join(names[:_CUTS_NAMED]), more)
        # Found only now: asking for each request's task would be a third of what Drain costs.
        for task in asyncio.all_tasks():
            if any(work in self.in_flight for work in awaited_by(task)):
                task.cancel()
        unwound_by = time.monotonic() + _TO_UNWIND
        await _until(lambda: not self.in_flight or time.monotonic() >= unwound_by)


async def _until(condition: Callable[[], bool]) -> None:
    # Polling here, once in a lifetime, spares every request from signalling its end.
    while not condition():
        await asyncio.sleep(0.01)
