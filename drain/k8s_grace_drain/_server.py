"""The ASGI server around us: its signal handlers and, where it is uvicorn, its connections.

ASGI has no way to ask for any of this. uvicorn's handler is a method of its Server, so we reach
the Server through it. Every use is optional: without it the drain still runs, only less gently.
"""

import asyncio
import contextvars
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from ._log import log


class Server:
    def __init__(self) -> None:
        self._theirs: dict[int, Callable[[int, FrameType | None], object]] = {}
        self._ours: object = None
        self._uvicorn: Any = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
        self._config: Any = getattr(self._uvicorn, "config", None)

    def hook(self, on_signal: Callable[[int, float], None]) -> None:
        """Take SIGTERM and SIGINT from the server, or warn that we cannot."""
        if obstacle := _obstacle():
            log.warning(
                "Cannot hook SIGTERM, because %s. The server will stop with no delay, so keep a "
                "preStop hook. Drain can hook uvicorn 0.29 or later, alone or as gunicorn's worker",
                obstacle,
            )
            return
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()

        def ours(number: int, frame: FrameType | None) -> None:
            if loop.is_closed():
                self.pass_on(number)
            else:
                loop.call_soon_threadsafe(on_signal, number, time.monotonic(), context=context)

        self._ours = ours
        for number in (signal.SIGTERM, signal.SIGINT):
            if callable(theirs := signal.getsignal(number)):
                self._theirs[number] = theirs
                signal.signal(number, ours)

    def unhook(self) -> None:
        for number, theirs in self._theirs.items():
            if signal.getsignal(number) is self._ours:
                signal.signal(number, theirs)

    def pass_on(self, number: int) -> None:
        self.unhook()
        self._theirs[number](number, None)

    @property
    def hooked(self) -> bool:
        return bool(self._theirs)

    @property
    def listening(self) -> bool:
        """uvicorn binds its port after lifespan start-up, and may fail to."""
        return bool(getattr(self._uvicorn, "started", True))

    @property
    def exiting(self) -> bool:
        return bool(getattr(self._uvicorn, "should_exit", False))

    @property
    def reloads_on_edit(self) -> bool:
        return bool(getattr(self._config, "should_reload", False))

    @property
    def is_worker(self) -> bool:
        if os.environ.get("SERVER_SOFTWARE", "").startswith("gunicorn"):
            return "gunicorn.arbiter" in sys.modules
        # Two servers that one script starts with multiprocessing are two instances.
        spawned = multiprocessing.parent_process() is not None
        return spawned and getattr(self._config, "workers", 2) > 1

    @property
    def killed_after(self) -> float | None:
        """gunicorn's --graceful-timeout."""
        worker = getattr(getattr(self._config, "callback_notify", None), "__self__", None)
        return getattr(getattr(worker, "cfg", None), "graceful_timeout", None)

    def lift_request_limit(self) -> None:
        """At --max-requests uvicorn would close its listener, and no new worker would follow."""
        for holder in (self._config, self._uvicorn):  # Newer releases keep a copy with the jitter.
            if hasattr(holder, "limit_max_requests"):
                holder.limit_max_requests = None

    def stop_accepting(self) -> None:
        for listener in getattr(self._uvicorn, "servers", ()):
            listener.close()

    def retire_connections(self) -> None:
        """Close idle HTTP/1 connections now, and busy ones after their response.

        One that was silent through the whole delay never saw `Connection: close`. Left open, it
        would carry its next request to the closed gate.
        """
        state = getattr(self._uvicorn, "server_state", None)
        for connection in list(getattr(state, "connections", ())):
            if hasattr(connection, "cycle"):  # A WebSocket has none, and still awaits its notice.
                connection.shutdown()

    def limit_waiting(self, seconds: float) -> None:
        """Keep the server's own shutdown inside our budget, so that the app's lifespan ends too.

        By default uvicorn waits for ever for a client that has stopped reading, and for a request
        that ignored its cancellation. Its lame-duck time would all be spent behind our gate.
        """
        if hasattr(self._config, "timeout_graceful_shutdown"):
            theirs = self._config.timeout_graceful_shutdown
            self._config.timeout_graceful_shutdown = min(theirs or seconds, seconds)
            self._config.timeout_lame_duck = 0


def _obstacle() -> str | None:
    if threading.current_thread() is not threading.main_thread():
        return "the app is not on the main thread"
    handler = signal.getsignal(signal.SIGTERM)
    if not callable(handler):
        return "the server has no handler for it"
    # asyncio and uvloop install a placeholder by this name, and hear the signal through a pipe.
    if "sighandler" in getattr(handler, "__name__", ""):
        return "the server handles it on the event loop"
    return None


def exit_by_force(after: float) -> threading.Timer:
    """End the process unless cancelled: what we abandoned may hold the server or Python open."""

    def end() -> None:
        log.error("Exiting by force: the budget is spent, and abandoned work is still running")
        os._exit(1)

    timer = threading.Timer(after, end)
    timer.daemon = True
    timer.start()
    return timer
