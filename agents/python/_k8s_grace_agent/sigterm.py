"""The kernel gives PID 1 no default action, so an app with no handler would wait for SIGKILL.

Our handler stands in for SIG_DFL, and is shown as SIG_DFL: libraries install their own only where
they find that, and call whatever else they find.
"""

from __future__ import annotations

import os
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

# `signal` calls this module's functions on each use, and is far slower to import.
_signal: Any = __import__("_signal")
_set_handler, _get_handler = _signal.signal, _signal.getsignal
_SIGTERM, _DEFAULT = _signal.SIGTERM, _signal.SIG_DFL
_masks: dict[int, set[int]] = {}


def exit_if_unhandled() -> None:
    if _get_handler(_SIGTERM) != _DEFAULT:
        return
    _set_handler(_SIGTERM, _exit)
    _signal.signal, _signal.getsignal = signal, getsignal
    os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_restore_default)


def signal(number: int, handler: object, /) -> object:
    if number == _SIGTERM and handler == _DEFAULT and os.getpid() == 1:
        handler = _exit
    return _shown(_set_handler(number, handler))


def getsignal(number: int, /) -> object:
    return _shown(_get_handler(number))


def _shown(handler: object) -> object:
    return _DEFAULT if handler is _exit else handler


def _exit(number: int, frame: FrameType | None) -> None:
    # uvicorn raises the signal again after its own shutdown. As PID 1 it has always survived that,
    # to run its atexit functions and exit with 0.
    if not (frame and frame.f_code.co_name == "capture_signals"):
        os._exit(128 + number)


def _hold() -> None:
    # Python forgets a signal that reaches a handler in a child's first moments.
    _masks[get_ident()] = _signal.pthread_sigmask(_signal.SIG_BLOCK, [_SIGTERM])


def _release() -> None:
    if _SIGTERM not in _masks.pop(get_ident(), [_SIGTERM]):
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_SIGTERM])


def _restore_default() -> None:
    if _get_handler(_SIGTERM) is _exit:
        _set_handler(_SIGTERM, _DEFAULT)
    _release()
