"""Open-loop load: each request leaves when it is due, whatever became of those before it."""

import asyncio
import random
import time
from collections import deque
from itertools import count

from .clients import caller_for
from .clients.addresses import OneAddress
from .clients.outcome import UNSENT, Outcome
from .plan import Plan, Stream
from .stalls import Stalls
from .tally import Failure, Tally, tick

# A request later than this is counted as unsent. Catching up would send the workload a burst.
MAX_LATENESS = 0.5
MAX_IN_FLIGHT = 4000  # over all streams
# Connections land on Pods by chance. With this many a Pod, 95% of the Pods hold one.
_CONNECTIONS_PER_POD = 3


class _Sender:
    """One stream's connections and count."""

    def __init__(self, plan: Plan, stream: Stream, replicas: int) -> None:
        self.tally = Tally(stream)
        self._plan, self._stream, self._resolver = plan, stream, OneAddress()
        self._keeps = stream.connection == "kept-alive"
        # No more than are each used once a second, or they would meet the server's idle timeout.
        self._most_idle = max(int(stream.rate), 1)
        wanted = min(_CONNECTIONS_PER_POD * replicas, self._most_idle, 256) if self._keeps else 1
        self.callers = {caller_for(plan, self.tally, self._resolver) for _ in range(wanted)}
        self._idle = deque(self.callers)

    async def send(self) -> Outcome:
        if not self._keeps:
            return await self._idle[0].send()
        if self._idle:
            caller = self._idle.popleft()
        else:
            self.callers.add(caller := caller_for(self._plan, self.tally, self._resolver))
        outcome = await caller.send()
        if len(self._idle) < self._most_idle:
            self._idle.append(caller)
        else:  # left from a slow spell
            await caller.close()
            self.callers.remove(caller)
        return outcome

    async def send_and_count(self, stalls: Stalls) -> None:
        tally, sent = self.tally, time.monotonic()
        stalled = stalls.until(sent)
        try:
            outcome = await self.send()
        except asyncio.CancelledError:
            tally.abandoned += 1
            raise
        ended = time.monotonic()
        tally.cached += outcome.cached
        tally.resent += outcome.resent
        if outcome.after_silent_close:
            tally.silent_closes[tick(sent)] += 1
        if outcome.failure == UNSENT:
            tally.unsent[tick(sent)] += 1
        elif outcome.failure:
            tally.failures.append(
                Failure(self._stream, outcome.failure, sent, ended, outcome.reused)
            )
        else:
            tally.answered[tick(sent)] += 1
            if ended - sent > self._plan.timeout / 2:
                tally.slow[tick(sent)] += 1
            tally.durations[tick(sent)].add(ended - sent, stalls.until(ended) - stalled)


class Load:
    def __init__(self, plan: Plan, replicas: int) -> None:
        self._senders = [_Sender(plan, stream, replicas) for stream in plan.streams]
        self._pacers: list[asyncio.Task[None]] = []
        self._in_flight: set[asyncio.Task[None]] = set()
        self._stalls = Stalls()
        self._crash: BaseException | None = None
        self.tallies = [sender.tally for sender in self._senders]

    @property
    def failed(self) -> int:
        return sum(len(tally.failures) for tally in self.tallies)

    @property
    def last_failure(self) -> float:
        return max(
            (tally.failures[-1].ended for tally in self.tallies if tally.failures), default=0
        )

    @property
    def in_flight(self) -> frozenset[asyncio.Task[None]]:
        return frozenset(self._in_flight)

    async def first_fault(self) -> tuple[Stream, str] | None:
        """Try each stream with one request, which is not counted."""
        for sender in self._senders:
            if failure := (await sender.send()).failure:
                return sender.tally.stream, failure
        return None

    def start(self) -> None:
        now = time.monotonic()
        self._pacers = [asyncio.create_task(self._pace(sender, now)) for sender in self._senders]
        self._pacers.append(asyncio.create_task(self._stalls.watch()))

    async def _pace(self, sender: _Sender, start: float) -> None:
        for number in count():
            # Anywhere in its slot: in step with a round-robin proxy, a stream would miss some Pods.
            due = start + (number + random.random()) / sender.tally.stream.rate
            # No yielding when it is due already: at a high rate, several are due at each turn.
            if (early := due - time.monotonic()) > 0:
                await asyncio.sleep(early)
            if time.monotonic() - due > MAX_LATENESS or len(self._in_flight) >= MAX_IN_FLIGHT:
                sender.tally.unsent[tick(due)] += 1
                continue
            task = asyncio.create_task(sender.send_and_count(self._stalls))
            self._in_flight.add(task)
            task.add_done_callback(self._landed)

    def _landed(self, task: asyncio.Task[None]) -> None:
        self._in_flight.discard(task)
        if not task.cancelled():
            self._crash = self._crash or task.exception()

    def check(self) -> None:
        """A request that our own bug lost must not pass for one that never failed."""
        if self._crash:
            raise self._crash

    def stop(self) -> None:
        for pacer in self._pacers:
            pacer.cancel()

    async def land(self) -> None:
        """Wait for the requests in flight, which their timeout bounds."""
        if self._in_flight:
            await asyncio.wait(self._in_flight)
        self.check()

    def abandon(self) -> None:
        for task in self._in_flight:
            task.cancel()

    async def close(self) -> None:
        self.stop()
        self.abandon()
        await asyncio.gather(*self._pacers, *self._in_flight, return_exceptions=True)
        await asyncio.gather(*(x.close() for sender in self._senders for x in sender.callers))
