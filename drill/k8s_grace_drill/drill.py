"""The drill itself: check, load, begin the event, and wait until the last old Pod is gone."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from datetime import UTC, datetime

from .cluster import Rejected
from .errors import DrillError
from .events import Event
from .load import Load
from .observation import Observation
from .plan import Plan, Stream
from .progress import Progress
from .protocols import first_aid

# By then the verdict is in. It also bounds the drill's memory.
MAX_FAILURES = 50_000
_STEP_SECONDS = 0.1


class Drill:
    def __init__(self, event: Event, plan: Plan, progress: Progress) -> None:
        self._event, self._cluster = event, event.cluster
        self._plan, self._progress = plan, progress
        self._load = Load(plan, event.cluster.workload.replicas)
        self._interrupted = False
        self._deadline = time.monotonic() + plan.max_time
        self._available: float | None = None
        self._finished: float | None = None

    def interrupt(self) -> None:
        """The first time, stop the load. The second, do not wait for requests in flight."""
        if self._interrupted:
            self._load.abandon()
        self._interrupted = True
        self._load.stop()

    async def run(self) -> Observation:
        """Raises DrillError only if it has stopped no Pod."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._load.close)
            self._following = asyncio.create_task(self._cluster.follow())
            stack.push_async_callback(asyncio.wait, [self._following])
            stack.callback(self._following.cancel)
            await self._list_pods()
            selects = await self._selects()
            await self._settle()
            if fault := await self._load.first_fault():
                raise DrillError(_unhealthy(*fault))
            return await self._measure(selects)

    async def _list_pods(self) -> None:
        cluster = self._cluster
        await self._until("listing", lambda: cluster.timeline.listed or bool(cluster.problem))
        self._refuse_if_stopped()
        self._refuse_if_blind()

    async def _selects(self) -> dict[str, bool]:
        """By URL, where its host is a Service: whether that selects the workload's Pods."""
        hosts = await self._cluster.service_hosts()
        selects = {x.label: hosts[x.url.host] for x in self._plan.streams if x.url.host in hosts}
        for label, ours in selects.items():
            if not (ours or self._plan.indirect):
                raise DrillError(
                    f"{label} is a Service for other Pods than those of "
                    f"{self._cluster.workload.title}; if they call these, give --indirect"
                )
        return selects

    async def _settle(self) -> None:
        """A pipeline starts us when `rollout status` returns, while old Pods still stop."""
        leftovers = self._cluster.timeline.leftovers
        until = time.monotonic() + max(leftovers.values(), default=0) + 5
        if leftovers:
            await self._until(
                "earlier Pods stop", lambda: not leftovers or time.monotonic() > until
            )
            await self._pause("earlier Pods stop", self._plan.cool_down)
        self._refuse_if_stopped()

    async def _measure(self, selects: dict[str, bool]) -> Observation:
        cluster, plan, load = self._cluster, self._plan, self._load
        began = time.monotonic()
        load.start()
        await self._until("warm-up", lambda: load.failed > 0 or _past(began + plan.warm_up))
        # A request that hangs shows only at its timeout, which may be longer than the warm-up.
        due = load.in_flight
        await self._until("warm-up", lambda: load.failed > 0 or due.isdisjoint(load.in_flight))
        self._refuse_if_unfit()

        date, restarted, replicas = datetime.now(UTC), time.monotonic(), cluster.workload.replicas
        try:
            cut_short = await self._disrupt()
        finally:
            load.stop()
            ended = time.monotonic()
            await self._event.finish()  # before the last answers, which may take minutes
        self._show("last answers")
        await load.land()
        return Observation(
            cluster.workload.title,
            cluster.access.namespace,
            cluster.access.context,
            replicas,
            plan,
            date,
            began,
            restarted,
            ended,
            self._available,
            self._finished,
            load.tallies,
            cluster.timeline.lives,
            cut_short,
            cluster.problem,
            selects,
            self._event.disruption,
        )

    async def _disrupt(self) -> str:
        """Begin the event and follow it to its end, or say why not."""
        try:
            await self._event.begin()
        except Rejected:
            raise
        except DrillError as error:  # the patch may have been stored, and only its answer lost
            return f"the {self._plan.event_name} may or may not have begun ({error})"
        proceeding = asyncio.create_task(self._event.proceed(self._plan.cool_down))
        try:
            return await self._see_through(proceeding)
        finally:
            proceeding.cancel()
            await asyncio.wait([proceeding])

    async def _see_through(self, proceeding: asyncio.Task[None]) -> str:
        cluster, event, revision = self._cluster, self._event, self._cluster.workload.revision

        def derailed() -> str:
            if cluster.lost:
                return cluster.lost
            if cluster.workload.revision != revision:
                return "somebody else changed the Pod template"
            error = proceeding.exception() if proceeding.done() else None
            return event.derailed() or (str(error) or repr(error) if error else "")

        def done() -> bool:
            if not event.recovered():
                return False
            self._available = self._available or time.monotonic()
            return all(life.gone is not None for life in cluster.timeline.old)

        await self._until("", lambda: bool(derailed()) or done())
        if reason := derailed() or self._stopped():
            return reason
        self._finished = finished = time.monotonic()
        # A proxy that is late goes on failing after the last Pod: how long is what we came for.
        quiet = self._plan.cool_down

        def calm() -> bool:
            return _past(max(finished, self._load.last_failure) + quiet)

        def warm() -> float:
            ready = (x.ready for x in cluster.timeline.lives if x.ready is not None)
            return max(ready, default=0) + self._plan.young

        await self._until("young Pods", lambda: _past(warm()))
        await self._until("cool-down", lambda: calm() and _past(warm() + quiet))
        # The count of failures is whole even if --max-time ends the wait for the Pods to warm.
        return "" if calm() and not self._interrupted else self._stopped()

    def _stopped(self) -> str:
        if self._interrupted:
            return "it was interrupted"
        if _past(self._deadline):
            return f"it reached --max-time ({self._plan.max_time:g} s)"
        return f"{MAX_FAILURES:,} requests had failed" if self._load.failed >= MAX_FAILURES else ""

    def _refuse_if_stopped(self) -> None:
        if reason := self._stopped():
            raise DrillError(f"the drill stopped early: {reason}")

    def _refuse_if_unfit(self) -> None:
        self._refuse_if_stopped()
        for tally in self._load.tallies:
            if tally.failures:
                fault = _unhealthy(tally.stream, tally.failures[0].kind)
                raise DrillError(f"at {self._plan.rate:g} requests/s and with no rollout, {fault}")
            if tally.cached:
                raise DrillError(
                    f"{tally.stream.label} is answered from a cache (see its Age header)"
                )
        self._refuse_if_blind()
        if refusal := self._event.refusal():  # time has passed since the user was asked
            raise DrillError(refusal)
        if not self._cluster.timeline.old:
            raise DrillError(f"found no Pod that belongs to {self._cluster.workload.title}")

    def _refuse_if_blind(self) -> None:
        if self._cluster.problem:
            raise DrillError(self._cluster.problem)

    async def _pause(self, phase: str, seconds: float) -> None:
        end = time.monotonic() + seconds
        await self._until(phase, lambda: _past(end))

    async def _until(self, phase: str, condition: Callable[[], bool]) -> None:
        while not (self._stopped() or condition()):
            self._load.check()
            if self._following.done():
                self._following.result()
            self._show(phase or self._event.phase)
            await asyncio.sleep(_STEP_SECONDS)

    def _show(self, phase: str) -> None:
        self._progress.show(phase, self._load.tallies, self._cluster.timeline.lives)


def _past(moment: float) -> bool:
    return time.monotonic() >= moment


def _unhealthy(stream: Stream, kind: str) -> str:
    hint = first_aid(stream, kind)
    what = f"answers {kind}" if kind.isdigit() else f"fails ({kind})"
    return f"{stream.label} {what} on a {stream.connection} connection" + (
        f"; {hint}" if hint else ""
    )
