"""The agent's side of the directory that ../../README.md describes."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from .imports import sleep, start_new_thread
from .log import Guard, log

_WHILE_SERVING = 0.1
_WHILE_LEAVING = 0.02


class Order(NamedTuple):
    state: str
    seconds: float  # What is left of the delay.
    message: str


# By PID, since a fork copies this but not the thread.
_followers: dict[int, list[Callable[[Order], bool]]] = {}


def watch(directory: str, follow: Callable[[Order], bool]) -> None:
    """From the first order on, call `follow` on every look. It tells whether it is busy."""
    ours = [follow]
    followers = _followers.setdefault(os.getpid(), ours)
    if followers is ours:
        # A thread that `threading` does not know is never waited for, nor listed to the app.
        start_new_thread(_watch, (directory, _read(directory), followers))
    else:
        followers.append(follow)


def _watch(directory: str, left_over: str, followers: list[Callable[[Order], bool]]) -> None:
    busy_file = os.path.join(directory, f"busy.{os.getpid()}")
    with Guard():
        while (text := _read(directory)) in ("", left_over):
            sleep(_WHILE_SERVING)
        said, holding = "", True
        while True:
            order = _parse(text)
            busy = [follow(order) for follow in followers]
            if not said:
                open(busy_file, "wb").close()
            if order.state != said:
                _say_once(directory, order)
                said = order.state
            if holding and order.state != "leaving" and not any(busy):
                _remove(busy_file)
                holding = False
            sleep(_WHILE_LEAVING)
            text = _read(directory) or text
    _remove(busy_file)


def _read(directory: str) -> str:
    try:
        with open(os.path.join(directory, "order"), "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError as error:
        # An app that has used up its file descriptors may well recover.
        if error.errno in (errno.ENOENT, errno.EMFILE):
            return ""
        raise


def _parse(text: str) -> Order:
    match = re.fullmatch(r"(leaving|draining|stopped) ([0-9.]+) \S+ (.*)\n", text)
    if not match:
        raise ValueError(f"cannot read the order {text[:80]!r}")
    return Order(match[1], float(match[2]), match[3])


def _say_once(directory: str, order: Order) -> None:
    with suppress(FileExistsError), open(os.path.join(directory, f"said.{order.state}"), "xb"):
        log(order.message)


def _remove(path: str) -> None:
    with suppress(OSError):
        os.remove(path)
