"""The Python agent's entry, which `site` imports into every Python process of a container.

It starts the agent, and then makes way for the sitecustomize that it hides. Any Python can run
this file, Python 2 too, so its types are in comments.
"""

import os
import sys


def _say_off(cause):
    # type: (str) -> None
    try:  # noqa: SIM105
        os.write(2, ("k8s-grace: the agent is off: " + cause + "\n").encode())
    except OSError:
        pass


class _TooOld:
    """Finds no module. It only keeps the news from processes that import no server."""

    said = False

    def find_module(self, name, path=None, target=None):
        # type: (str, object, object) -> None
        if name in ("gunicorn", "uvicorn", "grpc._server") and not self.said:
            self.said = True
            _say_off("it needs Python 3.9 or later")

    find_spec = find_module


def _start_agent():
    # type: () -> None
    directory = os.environ.get("K8S_GRACE_AGENT_DIR")
    if not directory:
        return
    try:
        if sys.hexversion < 0x03090000:
            sys.meta_path.insert(0, _TooOld())
            return
        import _k8s_grace_agent

        _k8s_grace_agent.start(directory)
    except Exception as error:
        _say_off(repr(error))


def _leave_path():
    # type: () -> None
    """The app sees what it would without us. The loader gives each child the agent anew."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.normpath(entry) != here]
    sys.path_importer_cache.pop(here, None)
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    others = [entry for entry in entries if os.path.normpath(entry) != here]
    if not others:
        del os.environ["PYTHONPATH"]
    elif others != entries:
        os.environ["PYTHONPATH"] = os.pathsep.join(others)


def _imported_by_site():
    # type: () -> bool
    frame = sys._getframe(2)
    while frame.f_back and "importlib" in frame.f_code.co_filename:
        frame = frame.f_back
    return frame.f_globals.get("__name__") == "site"


_start_agent()
_leave_path()
_ours = sys.modules.pop(__name__)  # Python 2 empties a module that nothing refers to.
try:
    __import__("sitecustomize")
except ImportError as _error:
    # To `site`, this error means that there is none, and it leaves no module behind. Another
    # agent's sitecustomize, which may have chained to ours, would take it for a failure.
    if _imported_by_site() or getattr(_error, "name", None) not in (None, "sitecustomize"):
        raise
finally:
    if not _imported_by_site():
        sys.modules.setdefault(__name__, _ours)
