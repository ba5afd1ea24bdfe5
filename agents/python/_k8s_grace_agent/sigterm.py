"""The kernel gives PID 1 no default action, so an app with no handler would wait for SIGKILL.

Our handler ends it once it has nothing left to do, and until then is as if the signal were lost.
It stands in for SIG_DFL, and is shown as SIG_DFL: libraries install their own only where they
find that, and call whatever else they find.
"""

from __future__ import annotations

import os

from .imports import get_ident, start_new_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

# `signal` calls this module's functions on each use, and is far slower to import.
_signal: Any = __import__("_signal")
_set_handler, _get_handler = _signal.signal, _signal.getsignal
_SIGTERM, _DEFAULT = _signal.SIGTERM, _signal.SIG_DFL
_masks: dict[int, set[int]] = {}
_is_watching = _is_done = False


def exit_if_unhandled() -> None:
    if _get_handler(_SIGTERM) != _DEFAULT:
        return
    _install()
    _signal.signal, _signal.getsignal = signal, getsignal
    os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_restore_default)


def signal(number: int, handler: object, /) -> object:
    if number == _SIGTERM and handler == _DEFAULT and os.getpid() == 1:
        return _shown(_install())
    return _shown(_set_handler(number, handler))


def getsignal(number: int, /) -> object:
    return _shown(_get_handler(number))


def _shown(handler: object) -> object:
    return _DEFAULT if handler is _exit else handler


def _install() -> object:
    replaced = _set_handler(_SIGTERM, _exit)
    _signal.siginterrupt(_SIGTERM, False)  # Native code need not be ready for EINTR.
    return replaced


def _exit(number: int, frame: FrameType | None) -> None:
    global _is_watching
    if _is_done:
        from .ending import exit_now

        exit_now(128 + number)
    elif not _is_watching:
        _is_watching = True
        try:  # noqa: SIM105
            start_new_thread(_signal_again_when_done, (get_ident(),))
        except RuntimeError:  # Python is exiting already, or may have no more threads.
            pass


def _signal_again_when_done(main_thread: int) -> None:
    """The app's atexit functions expect the main thread, which a signal reaches."""
    global _is_done
    try:
        from .ending import wait_until_done

        wait_until_done()
    except Exception:  # In doubt, the process stays.
        return
    if _get_handler(_SIGTERM) is _exit:
        _is_done = True
        _signal.pthread_kill(main_thread, _SIGTERM)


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
