"""The agent's lines on standard error."""

from __future__ import annotations

import os

_failures: set[str] = set()


def log(message: str) -> None:
    # Not sys.stderr: apps replace it, and a lock held in its buffer would outlive a fork.
    try:  # noqa: SIM105 (importing contextlib would slow every process's start)
        os.write(2, f"k8s-grace: {message}\n".encode(errors="replace"))
    except OSError:
        pass


class Unknown(Exception):
    """A server, or a version of one, that the agent leaves alone."""


class Guard:
    """A block whose failure is one line in the log, and nothing to the app."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        cause = f"it does not know {error}" if isinstance(error, Unknown) else repr(error)
        if cause not in _failures:
            _failures.add(cause)
            log(f"the agent is off: {cause}")
        return True
