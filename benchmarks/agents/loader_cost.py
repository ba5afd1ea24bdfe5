"""What the loader adds to the start of a process that is no runtime."""

import os
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from support.agents import Volume

STARTS = 1000
PROGRAMS = (["/bin/true"], ["/bin/sh", "-c", "true"])  # In a shell it also reads the script.


def _milliseconds(command: list[str], env: dict[str, str]) -> float:
    began = time.perf_counter()
    os.waitpid(os.posix_spawn(command[0], command, env), 0)
    return (time.perf_counter() - began) * 1000


def added_ms() -> float:
    """The more of the two programs' medians, over starts with and without it in turn."""
    with TemporaryDirectory() as directory:
        loaded = Volume(Path(directory), "auto").env
        return max(
            median(_milliseconds(x, loaded) - _milliseconds(x, {}) for _ in range(STARTS))
            for x in PROGRAMS
        )
