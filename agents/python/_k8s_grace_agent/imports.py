"""Patches a module when the app imports it, so that the agent itself imports no server."""

from __future__ import annotations

import sys

# Taken before gevent can replace them: the watcher is a real thread.
from _thread import allocate_lock as allocate_lock
from _thread import get_ident as get_ident
from _thread import start_new_thread as start_new_thread
from time import sleep as sleep

from .log import Guard

TYPE_CHECKING = False  # Importing typing would cost more than the rest of the agent's start.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any


def patch_on_import(patchers: dict[str, str], directory: str) -> None:
    """`patchers` names, for a module of theirs, ours with a `patch(module, directory)`."""
    sys.meta_path.insert(0, _Finder(patchers, directory))


class _Finder:
    def __init__(self, patchers: dict[str, str], directory: str) -> None:
        self._patchers, self._directory = patchers, directory
        self._finding: set[tuple[int, str]] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._patchers or (search := (get_ident(), name)) in self._finding:
            return None
        # Other agents' finders have their turn, and may start the search again from the top.
        self._finding.add(search)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._finding.discard(search)
        if spec and hasattr(spec.loader, "exec_module"):
            loader: Any = _Loader(spec.loader, self._patchers[name], self._directory)
            spec.loader = loader
        return spec


class _Loader:
    def __init__(self, theirs: Any, patcher: str, directory: str) -> None:
        self._theirs, self._patcher, self._directory = theirs, patcher, directory

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_theirs"), name)

    def exec_module(self, module: Any) -> None:
        if module.__spec__.loader is self:
            module.__spec__.loader = module.__loader__ = self._theirs
        self._theirs.exec_module(module)
        with Guard():
            from importlib import import_module

            import_module(f".{self._patcher}", __package__).patch(module, self._directory)
