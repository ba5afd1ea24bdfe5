"""Where the keys of a parsed value stand in its text."""

from typing import Any

from k8s_grace_engine.base.fields import Path

# Mirrors a value. Each key or item has its index in the text, or (index, outline) if it has parts.
Outline = Any


def indexes_along(outline: Outline, path: Path) -> list[int]:
    """The index of each step of `path`, as far as it exists."""
    found = []
    for step in path:
        try:
            mark = outline[step]
        except (LookupError, TypeError):
            break
        index, outline = mark if type(mark) is tuple else (mark, None)
        found.append(index)
    return found
