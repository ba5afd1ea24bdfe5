"""Patches a module when the app imports it, so that the agent itself imports no server."""

from __future__ import annotations

import sys

# Taken before gevent can replace them: the watcher is a real thread.
from _thread import get_ident as get_ident
from _thread import start_new_thread as start_new_thread
from time import sleep as sleep

from .log import Guard

TYPE_CHECKING = False  # Importing typing would cost more than the rest of the agent's start.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def patch_on_import(patchers: dict[str, str], directory: str) -> None:
    """`patchers` names, for a module of theirs, ours with a `patch(module, directory)`."""
    sys.meta_path.insert(0, _Finder(patchers, directory))


class _Finder:
    def __init__(self, patchers: dict[str, str], directory: str) -> None:
        self._patchers, self._directory = patchers, directory
        self._finding: set[tuple[int, str]] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._patchers or (search := (get_ident(), name)) in self._finding:
            return None
        from importlib.util import find_spec

        # The search starts again from the top, so that other agents' finders have their turn.
        self._finding.add(search)
        try:
            spec = find_spec(name) if name not in sys.modules else None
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

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__ and module.__spec__.loader is module.__loader__ is self:  # type: ignore[comparison-overlap]
            module.__spec__.loader = module.__loader__ = self._theirs
        self._theirs.exec_module(module)
        with Guard():
            from importlib import import_module

            import_module(f".{self._patcher}", __package__).patch(module, self._directory)
