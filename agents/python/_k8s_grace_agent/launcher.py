"""`opentelemetry-instrument` puts its own sitecustomize first, and that one chains to no other."""

from __future__ import annotations

import os
from typing import Any

_HOME = os.path.dirname(os.path.dirname(__file__))


def patch(launcher: Any, directory: str) -> None:
    execl = launcher.execl

    def execl_with_ours_first(*arguments: Any) -> None:
        entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        os.environ["PYTHONPATH"] = os.pathsep.join(sorted(entries, key=lambda e: e != _HOME))
        execl(*arguments)

    launcher.execl = execl_with_ours_first
