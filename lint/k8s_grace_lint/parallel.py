"""Running a job of two phases on several cores."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_Share = TypeVar("_Share")
_Kept = TypeVar("_Kept")
_Told = TypeVar("_Told")
_Common = TypeVar("_Common")
_Result = TypeVar("_Result")

_MAX_PROCESSES = 8
# Below this, a process costs more than it saves.
_FILES_PER_PROCESS = 50


def usable_cores() -> int:
    if sys.platform == "win32":  # it has no fork
        return 1
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return min(cores or 1, _MAX_PROCESSES)


def processes_for(files: int) -> int:
    return max(min(usable_cores(), files // _FILES_PER_PROCESS), 1)


def in_two_phases(
    shares: Sequence[_Share],
    first: Callable[[_Share], tuple[_Kept, _Told]],
    between: Callable[[list[_Told]], _Common],
    second: Callable[[_Kept, _Common], _Result],
) -> list[_Result]:
    """The result for each share. This process takes the first, and forks a worker for each other.

    `first` gives what stays in its process, and what `between` is to be told. That is why this is
    no pool: parsed files would have to be pickled out of one task and into the next.

    Raises ChildProcessError if a worker ends before its work is done.
    """
    with _workers(shares[1:], first, second) as pipes:
        kept, told = first(shares[0])
        common = between([told, *map(_receive, pipes)])
        for pipe in pipes:
            with _worker_may_be_gone():
                pipe.send(common)
        return [second(kept, common), *map(_receive, pipes)]


def _work(
    pipe: "Connection",
    parents_pipes: list["Connection"],
    share: _Share,
    first: Callable[[_Share], tuple[_Kept, _Told]],
    second: Callable[[_Kept, _Common], _Result],
) -> None:
    for inherited in parents_pipes:
        inherited.close()  # or this process would not notice the parent's death
    # The parent has gone, or will say that this process has.
    with suppress(EOFError, ConnectionError, MemoryError):
        kept, told = first(share)
        pipe.send(told)
        pipe.send(second(kept, pipe.recv()))


@contextmanager
def _workers(shares: Sequence[object], *phases: object) -> Iterator[list["Connection"]]:
    """A pipe to each."""
    pipes: list[Connection] = []
    with ExitStack() as cleanup:
        for share in shares:
            import multiprocessing  # slow to load, so a run with no workers never does

            ours, theirs = multiprocessing.Pipe()
            pipes.append(cleanup.enter_context(ours))
            # A fork starts with our modules loaded, and needs none of its arguments pickled.
            worker = multiprocessing.get_context("fork").Process(
                target=_work, args=(theirs, pipes, share, *phases)
            )
            with theirs:
                worker.start()
            cleanup.callback(worker.kill)  # it has nothing more to give, finished or not
        yield pipes


def _receive(pipe: "Connection") -> Any:
    with _worker_may_be_gone():
        return pipe.recv()


@contextmanager
def _worker_may_be_gone() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError):
        cause = "a worker process ended early, perhaps for lack of memory, so there is no report"
        raise ChildProcessError(cause) from None
