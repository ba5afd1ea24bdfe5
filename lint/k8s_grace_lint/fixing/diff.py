"""A unified diff, made from the splices. difflib would search for them, in quadratic time."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .splices import Splice, pieces

_CONTEXT = 3


class _Change(NamedTuple):
    """Whole lines, and the splices in them."""

    start: int
    end: int
    splices: list[Splice]


def unified_diff(path: str, text: str, splices: Sequence[Splice], mark: str) -> Iterator[str]:
    """As `patch -p0` and `git apply -p0` take it, in pieces.

    `mark` is the file's byte order mark, which to them is part of the first line.
    """
    name = _in_header(path)
    yield f"--- {name}\n+++ {name}\n"

    def lines(sign: str, start: int, end: int, made: Sequence[Splice] = ()) -> Iterator[str]:
        return _signed(sign, pieces(text, made, start, end), "" if start else mark)

    line, counted, shift = 1, 0, 0
    for hunk in _hunks(text, splices):
        top = _lines_up(text, hunk[0].start, _CONTEXT)
        bottom = _lines_down(text, hunk[-1].end, _CONTEXT)
        line, counted = line + text.count("\n", counted, top), top
        size = text.count("\n", top, bottom - 1) + 1
        growth = sum(_growth(text, splice) for change in hunk for splice in change.splices)
        yield f"@@ -{line},{size} +{line + shift},{size + growth} @@\n"
        shift += growth
        for start, end, made in hunk:
            yield from lines(" ", top, start)
            yield from lines("-", start, end)
            yield from lines("+", start, end, made)
            top = end
        yield from lines(" ", top, bottom)


def _in_header(path: str) -> str:
    """Both programs refuse a link and an absolute path, and end a bare name at a space."""
    real = os.path.relpath(os.path.realpath(path))
    name = (path if real.startswith(os.pardir + os.sep) else real).replace(os.sep, "/")
    if name.isprintable() and not re.search(r'["\\]|^ | $', name):
        return name + "\t" * (" " in name)
    escaped = re.sub(rb"[^ !#-\[\]-~]", lambda byte: b"\\%03o" % ord(byte[0]), os.fsencode(name))
    return f'"{escaped.decode()}"'


def _hunks(text: str, splices: Sequence[Splice]) -> list[list[_Change]]:
    hunks: list[list[_Change]] = []
    for change in _changes(text, splices):
        if not hunks or text.count("\n", hunks[-1][-1].end, change.start) > 2 * _CONTEXT:
            hunks.append([])
        hunks[-1].append(change)
    return hunks


def _changes(text: str, splices: Sequence[Splice]) -> Iterator[_Change]:
    groups: list[list[Splice]] = []  # of splices that share a line
    for splice in splices:
        if not groups or text.find("\n", groups[-1][-1].end, splice.start) >= 0:
            groups.append([])
        groups[-1].append(splice)
    for group in groups:
        change = _Change(
            _lines_up(text, group[0].start), _lines_down(text, group[-1].end, 1), group
        )
        yield _without_kept_line(text, change) if len(group) == 1 else change


def _without_kept_line(text: str, change: _Change) -> _Change:
    """An insertion of whole lines leaves the one beside it as it is."""
    start, end, ((at, until, new),) = change
    if at == until:
        after = text[at : min(end, at + 3)]
        if after in ("\n", "\r\n") and new.startswith(after):
            return _Change(end, end, [Splice(end, end, new.removeprefix(after) + after)])
        if 0 < start >= at - len(new) and new.endswith(text[start - 1 : at]):
            whole = (text[start:at] + new)[: len(new)]
            return _Change(start, start, [Splice(start, start, whole)])
    return change


def _growth(text: str, splice: Splice) -> int:
    return splice.text.count("\n") - text.count("\n", splice.start, splice.end)


def _lines_up(text: str, index: int, count: int = 0) -> int:
    """The start of the line that is `count` above that of `index`."""
    for _ in range(count + 1):
        index = text.rfind("\n", 0, max(index, 0))
    return index + 1


def _lines_down(text: str, index: int, count: int) -> int:
    """Past `count` line ends."""
    for _ in range(count):
        index = text.find("\n", index) + 1 or len(text)
    return index


def _signed(sign: str, parts: Iterator[str], mark: str) -> Iterator[str]:
    opening = sign + mark
    for part in parts:
        yield opening + part[:-1].replace("\n", "\n" + sign) + part[-1]
        opening = sign if part[-1] == "\n" else ""
    if not opening:
        yield "\n\\ No newline at end of file\n"
