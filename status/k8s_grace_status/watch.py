"""`status --watch`: keeping the view current, and telling of each Pod that stops."""

import asyncio
import signal
import time
from collections import defaultdict, deque
from collections.abc import Coroutine
from contextlib import aclosing
from datetime import UTC, datetime
from typing import Any, TypeVar

import orjson
from httpx2 import AsyncClient

from k8s_grace_engine.base.wording import printable
from k8s_grace_engine.reading.statuses import HookReport
from k8s_grace_kube.errors import ClusterError
from k8s_grace_kube.listing import Listed, Selection
from k8s_grace_kube.watching import Changed, Failed, follow

from .installation import find_installations
from .metrics import Metrics
from .outcomes import Outcome, Stop, outcome_of, read_hook_failure
from .owners import Owner, Reference, WorkloadName, chain
from .pods import LivePod
from .report import heading, say
from .stops import Stops
from .tables import Key, Table
from .view import View, connect, name_of
from .workloads import summarize

T = TypeVar("T")
_TICK = 0.25
# The Event of a failed hook comes by another way than the Pod's end, and may come after it.
_EVENT_LAG, _LONGEST_WAIT_FOR_EVENTS = 2, 30
_POLL_SECONDS = 30
_REFUSED = (403, 404)


class Watcher:
    def __init__(self, http: AsyncClient, view: View, metrics: Metrics | None, json: bool) -> None:
        self._http, self._view, self._metrics, self._json = http, view, metrics, json
        events = Selection("v1", "events", view.scope.namespace, fields="reason=FailedPreStopHook")
        self._events = Table(events, read_hook_failure)
        self._events_broken_at = 0.0
        self._stops = Stops()
        self._untold: deque[tuple[float, Stop]] = deque()
        # A deleted Deployment is gone before its Pods are, and they should still bear its name.
        self._departed: dict[tuple[tuple[str, str], Key], Owner] = {}
        self._followed: list[Table[Any]] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._stale = self._interrupted = False
        self._next_review = 0.0

    async def run(self) -> None:
        """Until SIGINT or SIGTERM. Raises ClusterError if it cannot begin."""
        await connect(self._http, self._view)
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, self._interrupt)
        try:
            await self._begin()
            while await self._tick():
                self._tell(self._due())
                if self._stale and time.monotonic() >= self._next_review:
                    await self._review()
            self._tell([stop for _, stop in self._untold])
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def _interrupt(self, *_: object) -> None:
        self._interrupted = True

    async def _tick(self) -> bool:
        await asyncio.sleep(_TICK)
        for task in self._tasks:
            if task.done():
                task.result()  # a watcher that has gone blind must not look alive
        return not self._interrupted

    async def _begin(self) -> None:
        view = self._view
        tables: list[Table[Any]] = [view.pods, self._events]
        if self._metrics:
            view.installations = await find_installations(self._http)
            tables += await view.add_neighbours(self._http)
            tables += [view.namespaces] * (not view.scope.namespace)
            self._start(self._poll())
        for table in tables:
            self._follow(table)
        while await self._tick():
            if view.pods.error:
                raise view.pods.error
            if not await self._follow_new_owners() and self._has_listed():
                break
        if self._metrics:
            await self._review()
            for line in [*heading(view), f"Serving metrics on port {self._metrics.port}"]:
                say(line)
        say(f"Watching for Pods that stop in {view.scope}")

    def _has_listed(self) -> bool:
        return all(table.listed or table.error for table in self._followed)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.append(asyncio.create_task(work))

    def _follow(self, table: Table[T]) -> None:
        self._followed.append(table)
        self._start(self._keep_current(table))

    async def _follow_new_owners(self) -> bool:
        references = self._view.unread_owners()
        for reference in references:
            if table := await self._view.add_owners(self._http, reference):
                self._follow(table)
        return bool(references)

    async def _poll(self) -> None:
        """What is seldom changed, and takes several kinds or rights to read."""
        view = self._view
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if view.pods.error:
                continue  # with the API server away, the webhook would seem to be unknown
            view.installations = await find_installations(self._http)
            if view.scope.namespace:
                await view.read_own_namespace(self._http)
            for kind, table in list(view.owners.items()):
                if table.error and all(table is not x for x in self._followed):
                    del view.owners[kind]  # its discovery failed, and is tried again
            self._stale = True

    async def _keep_current(self, table: Table[T]) -> None:
        async with aclosing(follow(self._http, table.selection, table.keep)) as news:
            async for item in news:
                match item:
                    case Listed(rows):
                        self._replace(table, dict(rows))
                    case Changed((key, row), deleted):
                        self._change(table, key, row, deleted)
                    case Failed(error):
                        self._note(table, error)
                    case _:
                        self._note(table, None)
                self._stale = True

    def _replace(self, table: Table[Any], rows: dict[Key, Any]) -> None:
        for key in table.rows.keys() - rows.keys():
            self._depart(table, key)
        table.rows, table.listed = rows, True
        if table is self._view.pods:
            self._queue(self._stops.listed(rows.values()))

    def _change(self, table: Table[Any], key: Key, row: Any, deleted: bool) -> None:
        table.rows[key] = row
        if deleted:
            self._depart(table, key)
        if table is self._view.pods:
            self._queue(self._stops.changed(row, deleted))

    def _depart(self, table: Table[Any], key: Key) -> None:
        if isinstance(row := table.rows.pop(key), Owner):
            kind = next(kind for kind, x in self._view.owners.items() if x is table)
            self._departed[kind, key] = row

    def _note(self, table: Table[Any], error: ClusterError | None) -> None:
        """Each break is told once, and so is its end. Most are all kinds' at once."""
        before, table.error = table.error, error
        if table is self._events and (error or before):
            self._events_broken_at = time.monotonic()
        is_pods = table is self._view.pods
        if error and error.status != (before and before.status):
            if table.listed if is_pods else error.status in _REFUSED:
                say(f"{str(error).removesuffix('.')}; trying again")
        elif before and not error and (is_pods or before.status in _REFUSED):
            say(f"Watching {table.selection.plural} again")

    def _queue(self, stops: list[Stop]) -> None:
        self._untold.extend((time.monotonic(), stop) for stop in stops)

    def _due(self) -> list[Stop]:
        now, error, due = time.monotonic(), self._events.error, []
        catching_up = now < self._events_broken_at + _EVENT_LAG
        if error:
            catching_up = error.status not in _REFUSED
        wait = _LONGEST_WAIT_FOR_EVENTS if catching_up else _EVENT_LAG
        while self._untold and self._untold[0][0] + wait <= now:
            due.append(self._untold.popleft()[1])
        return due

    def _tell(self, stops: list[Stop]) -> None:
        failures = defaultdict(list)
        for failure in self._events.rows.values() if stops else ():
            failures[failure.pod_uid].append(failure)
        for stop in stops:
            own = failures[stop.pod.uid]
            outcome = outcome_of(stop, own if own or not self._events.error else None)
            name = name_of(stop.pod, self._owners_of(stop.pod))
            if self._metrics:
                self._metrics.count(name, outcome)
                self._stale = True
            print(_line(name, stop.pod, outcome, self._json), flush=True)

    def _owners_of(self, pod: LivePod) -> list[Owner]:
        def find(reference: Reference) -> Owner | None:
            key = reference.group_kind, (pod.namespace, reference.name)
            return self._view.find(pod.namespace, reference) or self._departed.get(key)

        return chain(pod.owner, find)

    async def _review(self) -> None:
        """The work that grows with the cluster. It gets a twentieth of the time at most."""
        await self._follow_new_owners()
        started, view, self._stale = time.monotonic(), self._view, False
        pods = [*view.pods.rows.values(), *(stop.pod for _, stop in self._untold)]
        chains = [(pod, self._owners_of(pod)) for pod in pods]
        if not view.pods.error:  # or Pods that we have yet to hear of may need them
            needed = {
                (owner.reference.group_kind, (pod.namespace, owner.reference.name))
                for pod, owners in chains
                for owner in owners
            }
            self._departed = {key: x for key, x in self._departed.items() if key in needed}
        if self._metrics:
            existing = {name_of(pod, owners) for pod, owners in chains}
            existing.update(
                WorkloadName(namespace, kind, name)
                for (_, kind), table in view.owners.items()
                for namespace, name in table.rows
            )
            self._metrics.update(summarize(view).rows, existing.__contains__)
            self._metrics.watches = {
                x.selection.plural: x.listed and not x.error for x in self._followed
            }
        self._next_review = time.monotonic() + 20 * (time.monotonic() - started)


def _line(name: WorkloadName, pod: LivePod, outcome: Outcome, json: bool) -> str:
    ended = max((x.at or time.time() for x in pod.exits), default=time.time())
    at = datetime.fromtimestamp(ended, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    if json:
        entry = {"time": at, **name._asdict(), "pod": pod.name, "outcome": outcome.name}
        hooks = [_hook_entry(x.container, x.report) for x in pod.exits if x.report]
        more = {"seconds": outcome.seconds, "message": outcome.message, "hooks": hooks}
        return orjson.dumps(entry | more).decode()
    took = "?" if outcome.seconds is None else f"{outcome.seconds}s"
    words = f"{outcome.name:13}  {took:>4}  {name.namespace}  {name.title}  {pod.name}"
    return printable(f"{at}  {words}  {outcome.message}".rstrip())


def _hook_entry(container: str, report: HookReport) -> dict[str, object]:
    return {
        "container": container,
        "runtime": report.runtime,
        "agent": report.agent or None,
        "waited": report.waited,
        "inFlight": report.in_flight,
        "lastRequest": report.last_request,
    }
