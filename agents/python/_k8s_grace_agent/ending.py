"""Whether PID 1 has nothing left to do, and its exit.

Only what is recognised counts as idle: every thread waits in a known server's loop for a caller,
no caller is connected, and there is no timer or child. Anything else might be work.
"""

from __future__ import annotations

import atexit
import os
import signal
import sys
from contextlib import suppress
from time import monotonic
from types import FrameType
from typing import Any

from .idle import TO_ARRIVE
from .imports import sleep

_BETWEEN_LOOKS = 0.05
_WAITING_MODULES = ("selectors", "threading", "grpc._common")
_WAITS_FOR_CALLERS = (
    ("socketserver", "serve_forever"),  # Flask's and Django's own servers, wsgiref, http.server
    ("waitress.wasyncore", "poll"),
    ("waitress.wasyncore", "poll2"),
    ("waitress.task", "handler_thread"),
    ("concurrent.futures.thread", "_worker"),
)
_OUR_WAIT = "wait_for_the_app"  # In place of gRPC's wait_for_termination.
_HOOK = os.path.normpath(os.path.join(__file__, "../../../hook"))
_LISTEN = "0A"
_FINISHED = ("05", "06")  # FIN_WAIT2 and TIME_WAIT: the client has all that we sent.


def wait_until_done() -> None:
    since, known = monotonic(), set[str]()
    while True:
        callers = _finished_callers() if _has_no_work() else None
        if callers is None or not callers <= known:
            since = monotonic()
            known = known if callers is None else callers
        elif monotonic() - since >= TO_ARRIVE:
            return
        sleep(_BETWEEN_LOOKS)


def exit_now(status: int) -> None:
    """SystemExit would not do: servers catch it, and Python would wait for their threads."""
    try:
        atexit._run_exitfuncs()
        for stream in sys.stdout, sys.stderr:
            stream.flush()
    finally:
        os._exit(status)


def _has_no_work() -> bool:
    return (
        all(map(_is_waiting, sys._current_frames().values()))
        and not signal.getitimer(signal.ITIMER_REAL)[0]
        and not _has_children()
    )


def _is_waiting(innermost: FrameType) -> bool:
    if _is_ours(innermost):
        return True
    frame = innermost
    while frame.f_globals.get("__name__") in _WAITING_MODULES and frame.f_back:
        frame = frame.f_back
    place = frame.f_globals.get("__name__"), frame.f_code.co_name
    if place == ("asyncio.base_events", "_run_once"):
        return frame is not innermost and _loop_is_waiting(frame.f_locals["self"])
    if place[0] == "threading":  # The thread runs no Python of its own.
        target = getattr(innermost.f_locals.get("self"), "_target", None)
        return getattr(target, "__name__", "") == "_poll_wrapper"  # grpc.aio's
    if place[1] == _OUR_WAIT:
        return frame.f_locals["timeout"] is None
    return place in _WAITS_FOR_CALLERS


def _is_ours(frame: FrameType) -> bool:
    """Whether the agent started this thread."""
    while frame.f_back:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).startswith(f"{__package__}.")


def _loop_is_waiting(loop: Any) -> bool:
    """Whether all that it does is await the end of a gRPC server."""
    tasks = sys.modules["asyncio"].all_tasks(loop)
    has_timers = any(not timer.cancelled() for timer in list(loop._scheduled))
    # One reader is the loop's own, and one is grpc.aio's.
    has_readers = len(loop._selector.get_map()) > 2
    return bool(tasks) and all(map(_awaits_the_app, tasks)) and not has_timers and not has_readers


def _awaits_the_app(task: Any) -> bool:
    coroutine = task.get_coro()
    while coroutine and getattr(coroutine, "__name__", "") != _OUR_WAIT:
        coroutine = getattr(coroutine, "cr_await", None)
    return bool(coroutine)


def _has_children() -> bool:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(FileNotFoundError, ProcessLookupError):
            state, parent, *_ = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
            # The hook may leave a process of its own behind, to keep the time.
            if parent == b"1" and state != b"Z" and not _is_the_hook(pid):
                return True
    return False


def _is_the_hook(pid: str) -> bool:
    return os.fsdecode(_read(f"/proc/{pid}/cmdline").partition(b"\0")[0]) == _HOOK


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _finished_callers() -> set[str] | None:
    """The recent connections to this process's ports, or None if any may still need it."""
    ours = _socket_inodes()
    # The kernel does not show who is connected to which Unix socket.
    if any(int(row[3], 16) and row[6] in ours for row in _table("unix")):
        return None
    rows = [*_table("tcp"), *_table("tcp6")]
    ports = {row[1][-4:] for row in rows if row[3] == _LISTEN and row[9] in ours}
    callers = [row for row in rows if row[1][-4:] in ports and row[3] != _LISTEN]
    if any(row[3] not in _FINISHED for row in callers):
        return None
    return {row[2] for row in callers}


def _socket_inodes() -> set[str]:
    links = set()
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(FileNotFoundError):
            links.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    return {link[8:-1] for link in links if link.startswith("socket:[")}


def _table(name: str) -> list[list[str]]:
    try:
        with open(f"/proc/self/net/{name}", encoding="latin-1", newline="\n") as file:
            return [line.split() for line in file][1:]
    except FileNotFoundError:
        if name != "tcp6":
            raise
        return []
