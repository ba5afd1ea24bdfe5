"""The k8s-grace-lint process: flags in, signals, and an exit status out."""

import argparse
import gc
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn, TextIO

from k8s_grace_engine.base.settings import SettingError

from .config import policy_from
from .flags import parse_flags
from .pipeline import lint
from .terminal import say

_SIGNALLED = 128  # plus the signal's number, as a shell has it
_CLOSED_PIPE = _SIGNALLED + 13


class _Stopped(SystemExit):
    """By a signal, with this exit status. As a SystemExit, it also ends a worker quietly."""


def run() -> NoReturn:
    # A run makes many objects and next to no cycles, so collecting is all cost. So is freeing
    # them one by one at the end.
    gc.disable()
    status = 2  # whatever goes wrong: Python's own 1 would read as "findings"
    try:
        _unwind_on_signals()
        sys.stdout, sys.stderr = _buffered(sys.stdout), _buffered(sys.stderr)
        outcome = main()
        sys.stdout.flush()
        sys.stderr.flush()
        status = outcome
    except BrokenPipeError:
        status = _CLOSED_PIPE
    except _Stopped as stop:
        status = stop.args[0]
    except SystemExit as ending:  # argparse's
        sys.stdout.flush()
        status = 2 if ending.code else 0
    except OSError as error:  # such as a full disk under the report
        say(f"k8s-grace-lint: {error}")
    except MemoryError:
        say("k8s-grace-lint: out of memory")
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        with suppress(OSError):
            sys.stderr.flush()
        os._exit(status)


def _unwind_on_signals() -> None:
    """So that temporary files are removed, and helm and the workers are ended."""

    def stop(number: int, frame: object) -> NoReturn:
        raise _Stopped(_SIGNALLED + number)

    for number in signal.Signals:
        wanted = number.name in ("SIGINT", "SIGTERM", "SIGHUP")
        if wanted and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)


def _buffered(stream: TextIO) -> TextIO:
    """Under PYTHONUNBUFFERED, Python takes a write that a full disk cut short for a whole one."""
    return open(
        stream.fileno(), "w", encoding=stream.encoding, errors="backslashreplace", closefd=False
    )


def main(argv: list[str] | None = None) -> int:
    flags = parse_flags(argv)
    try:
        if flags.version or flags.list_rules or flags.explain is not None:
            sys.stdout.write(_information(flags))
            return 0
        return lint(policy_from(flags))
    except SettingError as error:
        say(f"k8s-grace-lint: {error}")
        return 2


def _information(flags: argparse.Namespace) -> str:
    from .manual import explanation, rule_list
    from .version import version

    if flags.version:
        return f"k8s-grace-lint {version()}\n"
    return rule_list() if flags.list_rules else explanation(flags.explain)
