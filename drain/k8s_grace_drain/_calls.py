"""Calling users' code, which may be sync or async, and may fail or never return."""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import TypeVar

from ._log import describe, log

Callback = Callable[[], object]
T = TypeVar("T")

_RESERVED = 0.5  # Seconds held back for each later callback, should an earlier one hang.
_SLOW = 10  # Seconds after which a warm-up check is named in the log. It may still take its time.


class Overdue(TimeoutError):
    """We stopped waiting. Not a timeout that the callback itself raised."""


def callbacks(given: Iterable[Callback], argument: str) -> tuple[Callback, ...]:
    if not isinstance(given, Iterable):
        raise TypeError(f"{argument} takes a list of functions")
    found = tuple(given)
    for callback in found:
        if not callable(callback):
            raise TypeError(f"{argument} takes functions, not their results: got {callback!r}")
    return found


def _name(callback: Callback) -> str:
    # Never repr(): that of a partial shows its arguments, a password among them.
    return getattr(getattr(callback, "func", callback), "__qualname__", type(callback).__name__)


async def in_thread(function: Callable[[], T]) -> T:
    """Like asyncio.to_thread, but on a daemon thread: an executor's would block the exit."""
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function())
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=run, name="k8s-grace-call", daemon=True).start()
    return await asyncio.wrap_future(outcome)


async def call(callback: Callback) -> object:
    result = callback() if inspect.iscoroutinefunction(callback) else await in_thread(callback)
    return await result if inspect.isawaitable(result) else result


async def call_within(limit: float, callback: Callback) -> object:
    """Unlike wait_for, this does not wait for a callback that ignores its cancellation."""
    task = asyncio.create_task(call(callback))
    try:
        await asyncio.wait([task], timeout=limit)
        if not task.done():
            raise Overdue(f"no answer in {limit:.1f} s")
        if task.cancelled():
            raise RuntimeError("it was cancelled")
        return task.result()
    finally:
        task.cancel()


def awaited_by(task: asyncio.Task[object]) -> Iterator[object]:
    """The task's coroutine, then what that awaits, and so on inwards."""
    coroutine: object = task.get_coro()
    while coroutine is not None:
        yield coroutine
        coroutine = _behind_wait_for(coroutine) or getattr(coroutine, "cr_await", None)


def _behind_wait_for(coroutine: object) -> object:
    """Python 3.11's wait_for runs what it is given in a task of its own."""
    frame = getattr(coroutine, "cr_frame", None)
    is_wait_for = frame and frame.f_code is asyncio.wait_for.__code__
    inner = frame.f_locals.get("fut") if frame and is_wait_for else None
    return inner.get_coro() if isinstance(inner, asyncio.Task) else None


async def warm_up(checks: Sequence[Callback]) -> None:
    """Run each check in turn, again and again until it neither raises nor returns False."""
    for check in checks:
        pause, reported = 0.05, None
        while True:
            slow = asyncio.get_running_loop().call_later(
                _SLOW, log.warning, "Not ready: warm-up check %s is still running", _name(check)
            )
            try:
                if await call(check) is not False:
                    break
                reason = "it returned False"
            except Exception as error:
                reason = describe(error)
            finally:
                slow.cancel()
            if reason != reported:
                log.warning("Not ready: warm-up check %s failed (%s)", _name(check), reason)
                reported = reason
            await asyncio.sleep(pause)
            pause = min(pause * 2, 1)


async def run_in_order(on_drained: Sequence[Callback], deadline: float) -> bool:
    """Give every callback its turn before the deadline. False if one had to be abandoned."""
    all_returned = True
    for index, callback in enumerate(on_drained):
        left, later = deadline - time.monotonic(), len(on_drained) - index - 1
        try:
            await call_within(max(left - later * _RESERVED, left / (later + 1), 0.01), callback)
        except Overdue as error:
            log.warning("Abandoned on_drained callback %s: %s", _name(callback), error)
            all_returned = False
        except Exception:
            log.exception("on_drained callback %s failed", _name(callback))
    return all_returned
