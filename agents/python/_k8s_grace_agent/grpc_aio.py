"""grpcio's asyncio server, treated as grpc_servers.py treats the threaded one."""

from __future__ import annotations

import asyncio
import functools
import weakref
from time import monotonic
from typing import TYPE_CHECKING, Any

from .grpc_ports import UNTIL_KILLED, note_ports, pauses_until_a_gap
from .log import Guard

if TYPE_CHECKING:
    from .orders import Report


def patch(module: Any, directory: str) -> None:
    server_class = module.Server
    note_ports(server_class)
    start, stop, wait = server_class.start, server_class.stop, server_class.wait_for_termination

    @functools.wraps(start)
    async def start_and_watch(server: Any) -> None:
        await start(server)
        with Guard():
            if hasattr(server, "k8s_grace_ports") and not hasattr(server, "k8s_grace"):
                server.k8s_grace = _Server(server, stop, directory)

    @functools.wraps(stop)
    async def stop_for_the_app(server: Any, *args: Any, **kwargs: Any) -> None:
        try:
            await stop(server, *args, **kwargs)
        finally:
            if ours := getattr(server, "k8s_grace", None):
                ours.stopped_by_app.set()

    async def wait_for_the_app(server: Any, timeout: float | None = None) -> Any:
        began = monotonic()
        timed_out = await wait(server, timeout)
        ours = getattr(server, "k8s_grace", None)
        if timed_out or not ours or not ours.stopping or ours.stopped_by_app.is_set():
            return timed_out
        left = timeout and max(began + timeout - monotonic(), 0)
        try:
            await asyncio.wait_for(ours.stopped_by_app.wait(), left)
        except asyncio.TimeoutError:
            return True
        return False

    server_class.start, server_class.stop = start_and_watch, stop_for_the_app
    server_class.wait_for_termination = wait_for_the_app


class _Server:
    def __init__(self, server: Any, stop: Any, directory: str) -> None:
        from . import loops, orders  # Only now, since every client of gRPC loads this file.

        self._server = weakref.ref(server)  # grpcio stops one that the app has let go of.
        self._stop, self._spawn = stop, loops.spawn
        self._report = orders.Report(server.k8s_grace_ports, fixed=True)
        self.stopping: asyncio.Task[None] | None = None
        self.stopped_by_app = asyncio.Event()
        orders.watch(directory, loops.OnLoop(self._look, self._report), is_last=True)

    def _look(self, state: str) -> Report:
        server = self._server()
        if not server or self.stopped_by_app.is_set():
            return self._report._replace(ports=(), fixed=False)
        if state != "leaving" and not self.stopping:
            self.stopping = self._spawn(self._stop_in_a_gap(server))
        if not self.stopping or self.stopping.done():
            return self._report
        return self._report._replace(busy=max(len(_calls()), 1))

    async def _stop_in_a_gap(self, server: Any) -> None:
        for pause in pauses_until_a_gap(_calls):
            await asyncio.sleep(pause)
        await self._stop(server, UNTIL_KILLED)


def _calls() -> set[asyncio.Task[Any]]:
    tasks = asyncio.all_tasks()
    return {
        task for task in tasks if getattr(task.get_coro(), "__name__", "") == "_schedule_rpc_coro"
    }
