"""The text of one input, and positions in it."""

import os
from typing import NamedTuple

STDIN = "<stdin>"
_EXCERPT_WIDTH = 100


class File(NamedTuple):
    """An input that is still to be read."""

    name: str
    named: bool  # False: it was only found, and is at fault only if it looks like a manifest
    content: bytes | None = None  # of standard input, which can be read only once


class Location(NamedTuple):
    file: str
    line: int
    column: int
    excerpt: str = ""  # of that line
    caret: int = 0  # the column, within the excerpt
    label: str = ""


class Source:
    __slots__ = ("_index", "_line", "_line_start", "name", "path", "text")

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.path = os.path.abspath(name)  # by which files are near or far
        self.text = text
        # Positions are asked for in roughly rising order, so counting on from the last one keeps
        # the cost linear in the file, even for JSON on one line.
        self._index, self._line, self._line_start = 0, 1, 0

    def line_of(self, index: int) -> int:
        text = self.text
        if index >= self._index:
            if crossed := text.count("\n", self._index, index):
                self._line += crossed
                self._line_start = text.rfind("\n", self._index, index) + 1
        elif crossed := text.count("\n", index, self._index):
            self._line -= crossed
            self._line_start = text.rfind("\n", 0, index) + 1
        self._index = index
        return self._line

    def start_of(self, line: int) -> int:
        return len(self.text) - len(self.text.split("\n", line - 1)[-1])

    def locate(self, index: int, label: str = "") -> Location:
        line = self.line_of(index)
        column = index - self._line_start
        start = self._line_start if column < _EXCERPT_WIDTH - 20 else index - 20
        excerpt = self.text[start : start + _EXCERPT_WIDTH].partition("\n")[0].rstrip()
        return Location(self.name, line, column + 1, excerpt, index - start, label)
