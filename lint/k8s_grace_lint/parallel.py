"""Running one job on several cores, with one exchange between its halves.

multiprocessing takes longer to import than a hundred files take to check, hence the bare fork.
"""

import os
import pickle
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple, NoReturn, TypeVar

_Told = TypeVar("_Told")
# A job yields what the others need to know, is sent what all have yielded, and yields its result.
Job = Callable[[int], Generator[Any, list[_Told], None]]

_MAX_PROCESSES = 8


class _Child(NamedTuple):
    pid: int
    says: BinaryIO
    hears: BinaryIO


def usable_cores() -> int:
    if sys.platform == "win32":
        return 1
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return min(cores or 1, _MAX_PROCESSES)


@contextmanager
def shared_queue(length: int) -> Iterator[Iterator[int]]:
    """The numbers below `length`. After a fork, each goes to the one process that asks first."""
    batch = -(-length // 256)
    reading, writing = os.pipe()
    os.write(writing, bytes(range(-(-length // batch))))
    os.close(writing)
    tickets = iter(lambda: os.read(reading, 1), b"")
    try:
        yield (n for (at,) in tickets for n in range(length)[at * batch : (at + 1) * batch])
    finally:
        os.close(reading)


def in_step(job: Job[_Told], count: int) -> list[Any]:
    """The results of job(0) to job(count - 1). The first runs in this process.

    Raises ChildProcessError if another process ends before its work is done.
    """
    children: list[_Child] = []
    try:
        for number in range(1, count):
            children.append(_fork(job, number, children))
        own = job(0)
        told = [next(own), *(pickle.load(child.says) for child in children)]
        for child in children:
            pickle.dump(told, child.hears)
            child.hears.flush()
        return [own.send(told), *(pickle.load(child.says) for child in children)]
    except (EOFError, pickle.UnpicklingError, BrokenPipeError):
        cause = "a worker process ended early, perhaps for lack of memory, so there is no report"
        raise ChildProcessError(cause) from None
    finally:
        for child in children:
            os.kill(child.pid, 9)  # it has nothing more to give, finished or not
            child.says.close()
            with suppress(BrokenPipeError):
                child.hears.close()


def _fork(job: Job[_Told], number: int, elders: list[_Child]) -> _Child:
    (up_read, up_write), (down_read, down_write) = os.pipe(), os.pipe()
    pid = os.fork()
    if pid == 0:
        # With these closed, a child sees the end of its pipe if the parent dies.
        for descriptor in up_read, down_write, *(f.fileno() for elder in elders for f in elder[1:]):
            os.close(descriptor)
        _serve(job(number), os.fdopen(up_write, "wb"), os.fdopen(down_read, "rb"))
    os.close(up_write)
    os.close(down_read)
    return _Child(pid, os.fdopen(up_read, "rb"), os.fdopen(down_write, "wb"))


def _serve(job: Generator[Any, Any, None], says: BinaryIO, hears: BinaryIO) -> NoReturn:
    try:
        pickle.dump(next(job), says)
        says.flush()
        pickle.dump(job.send(pickle.load(hears)), says)
        says.flush()
    except (EOFError, pickle.UnpicklingError, BrokenPipeError, MemoryError):
        pass  # the parent has gone, or will say that this process has
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()
    finally:
        os._exit(0)  # on a signal too: the callers above are the parent's
