"""gunicorn's sync, gthread and gevent workers. Its uvicorn workers are in uvicorn_servers.py."""

from __future__ import annotations

import functools
import sys
from typing import Any

from .log import Guard, Unknown

_KINDS = {
    "gunicorn.workers.sync.SyncWorker": "sync",
    "gunicorn.workers.gthread.ThreadWorker": "gthread",
    "gunicorn.workers.ggevent.GeventPyWSGIWorker": None,  # It serves with gevent's own server.
    "gunicorn.workers.ggevent.GeventWorker": "gevent",
}


def patch(base: Any, directory: str) -> None:
    construct, init_process = base.Worker.__init__, base.Worker.init_process

    @functools.wraps(construct)
    def construct_in_master(worker: Any, *args: Any, **kwargs: Any) -> None:
        construct(worker, *args, **kwargs)
        # Done before the fork, so that an unknown worker is one line however many there are, and
        # all the workers share our code.
        with Guard():
            if _kind(worker):
                from . import gunicorn_requests  # noqa: F401

    @functools.wraps(init_process)
    def init_in_worker(worker: Any, *args: Any, **kwargs: Any) -> Any:
        with Guard():
            if kind := _kind(worker):
                from . import gunicorn_requests

                gunicorn_requests.watch(worker, kind, directory)
        return init_process(worker, *args, **kwargs)

    base.Worker.__init__, base.Worker.init_process = construct_in_master, init_in_worker


def _kind(worker: Any) -> str | None:
    names = [f"{cls.__module__}.{cls.__name__}" for cls in type(worker).__mro__]
    if any(name.endswith(".UvicornWorker") for name in names):
        return None
    kind = next((_KINDS[name] for name in names if name in _KINDS), None)
    if not kind:
        raise Unknown(f"the gunicorn worker {names[0]}")
    response = getattr(sys.modules.get("gunicorn.http.wsgi"), "Response", None)
    needed = [(response, name) for name in ("default_headers", "force_close", "write", "close")]
    needed += [(worker, "handle"), (worker, "handle_request")]
    if kind == "gthread":
        needed.append((sys.modules["gunicorn.workers.gthread"], "TConn"))
    if not all(hasattr(owner, name) for owner, name in needed):
        raise Unknown(f"gunicorn {sys.modules['gunicorn'].__version__}")
    return kind
