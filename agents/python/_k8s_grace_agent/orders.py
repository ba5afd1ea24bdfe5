"""The agent's side of the directory that ../../README.md describes."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from .imports import sleep, start_new_thread
from .log import Guard, log

_WHILE_SERVING = 0.1
_WHILE_LEAVING = 0.02


class Report(NamedTuple):
    """What one server tells the hook."""

    ports: Iterable[int] = ()
    busy: int = 0
    open: int = 0  # WebSockets and event streams that nobody waits for.
    lag: float = 0  # Seconds that the registry which the app has left needs.
    fixed: bool = False  # A longer delay would gain this server nothing.


Follower = Callable[[str], Report]

# By PID, since a fork copies this but not the thread.
_followers: dict[int, list[tuple[Follower, bool]]] = {}


def watch(directory: str, follow: Follower, is_last: bool = False) -> None:
    """From the first order on, call `follow` with the state on every look.

    A server that `is_last` stays in `leaving` while the process's others are busy, since their
    requests may call it.
    """
    ours = [(follow, is_last)]
    followers = _followers.setdefault(os.getpid(), ours)
    if followers is ours:
        # A thread that `threading` does not know is never waited for, nor listed to the app.
        start_new_thread(_watch, (directory, _read(directory), followers))
    else:
        followers += ours


def _watch(directory: str, left_over: str, followers: list[tuple[Follower, bool]]) -> None:
    report_file = os.path.join(directory, f"report.{os.getpid()}")
    with Guard():
        while (order := _read(directory)) in ("", left_over):
            sleep(_WHILE_SERVING)
        reported = said = ""
        while True:
            state, message = _parse(order)
            reports = [follow(state) for follow, is_last in followers if not is_last]
            for_last = "leaving" if any(report.busy for report in reports) else state
            reports += [follow(for_last) for follow, is_last in followers if is_last]
            report = _as_line(state, reports)
            # As when the app has used up its file descriptors. The next look tries again.
            with suppress(OSError):
                if report != reported:
                    _replace(report_file, report)
                    reported = report
                if state != said:
                    _say_once(directory, state, message)
                    said = state
            sleep(_WHILE_LEAVING)
            order = _read(directory) or order
    with suppress(OSError):
        os.remove(report_file)


def _read(directory: str) -> str:
    try:
        with open(os.path.join(directory, "order"), "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError as error:
        # An app that has used up its file descriptors may well recover.
        if error.errno in (errno.ENOENT, errno.EMFILE):
            return ""
        raise


def _parse(order: str) -> tuple[str, str]:
    match = re.fullmatch(r"(leaving|draining|stopped) \S+ \S+ (.*)\n", order)
    if not match:
        raise ValueError(f"cannot read the order {order[:80]!r}")
    return match[1], match[2]


def _as_line(state: str, reports: list[Report]) -> str:
    ports = sorted({port for report in reports for port in report.ports})
    optional = {
        "ports": ",".join(map(str, ports)),
        "open": sum(report.open for report in reports),
        "lag": round(max(report.lag for report in reports)),
        "fixed": int(any(report.fixed for report in reports)),
    }
    words = [f"state={state}", f"busy={sum(report.busy for report in reports)}"]
    words += [f"{name}={value}" for name, value in optional.items() if value]
    return " ".join(words) + "\n"


def _replace(path: str, text: str) -> None:
    with open(f"{path}.new", "wb") as file:
        file.write(text.encode())
    os.replace(f"{path}.new", path)


def _say_once(directory: str, state: str, message: str) -> None:
    with suppress(FileExistsError), open(os.path.join(directory, f"said.{state}"), "xb"):
        log(message)
