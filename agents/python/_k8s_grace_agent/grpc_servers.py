"""grpcio's threaded server. It sends a GOAWAY only as it stops, so it stops when the delay ends.

The app is not told: `wait_for_termination` waits on until the app stops the server itself. Else
the container would exit during its hook, and never run its handler of SIGTERM.
"""

from __future__ import annotations

import functools
import threading
import weakref
from time import monotonic
from typing import Any

from . import orders
from .grpc_ports import UNTIL_KILLED, note_ports, pauses_until_a_gap
from .imports import sleep
from .log import Guard


def patch(module: Any, directory: str) -> None:
    server_class = module._Server
    note_ports(server_class)
    start, stop, wait = server_class.start, server_class.stop, server_class.wait_for_termination

    @functools.wraps(start)
    def start_and_watch(server: Any) -> None:
        start(server)
        with Guard():
            if hasattr(server, "k8s_grace_ports"):
                server.k8s_grace = _Server(server, stop)
                orders.watch(directory, server.k8s_grace.follow, is_last=True)

    @functools.wraps(stop)
    def stop_for_the_app(server: Any, *args: Any, **kwargs: Any) -> Any:
        if ours := getattr(server, "k8s_grace", None):
            ours.stopped_by_app.set()
        return stop(server, *args, **kwargs)

    @functools.wraps(wait)
    def wait_for_the_app(server: Any, timeout: float | None = None) -> Any:
        began = monotonic()
        timed_out = wait(server, timeout)
        ours = getattr(server, "k8s_grace", None)
        if timed_out or not ours or not ours.has_begun:
            return timed_out
        event, left = ours.stopped_by_app, timeout and max(began + timeout - monotonic(), 0)
        # grpcio's own way to wait, which lets signal handlers run.
        return module._common.wait(event.wait, event.is_set, left)

    server_class.start, server_class.stop = start_and_watch, stop_for_the_app
    server_class.wait_for_termination = wait_for_the_app


class _Server:
    def __init__(self, server: Any, stop: Any) -> None:
        self._server = weakref.ref(server)  # grpcio stops one that the app has let go of.
        self._stop = stop
        self._stopped: threading.Event | None = None
        self.has_begun = False
        self.stopped_by_app = threading.Event()

    def follow(self, state: str) -> orders.Report:
        server = self._server()
        if not server or (self.stopped_by_app.is_set() and not server._state.rpc_states):
            return orders.Report()
        calls = server._state.rpc_states
        if state != "leaving" and not self.has_begun:
            for pause in pauses_until_a_gap(calls.copy):
                sleep(pause)
            self.has_begun = True
            self._stopped = self._stop(server, UNTIL_KILLED)
        is_stopping = bool(self._stopped and not self._stopped.is_set())
        return orders.Report(server.k8s_grace_ports, max(len(calls), is_stopping), fixed=True)
