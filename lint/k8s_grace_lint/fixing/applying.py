"""Carrying out fixes: in files, on standard input, or only as a diff."""

import codecs
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import NamedTuple

from k8s_grace_engine.planning.edits import Edit

from ..files import decoded, replace_file
from ..model.source import STDIN, Source
from .diff import unified_diff
from .planning import Fix
from .rewriting import rewrite
from .splices import Splice, Unsafe, pieces

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16le",
    codecs.BOM_UTF16_BE: "utf-16be",
}


class Change(NamedTuple):
    source: Source
    mark: bytes  # its byte order mark, if any
    splices: Sequence[Splice]

    def content(self) -> Iterator[bytes]:
        yield self.mark
        for piece in pieces(self.source.text, self.splices, 0, len(self.source.text)):
            yield piece.encode(_MARKS.get(self.mark, "utf-8"))

    def diff(self) -> Iterator[bytes]:
        mark = "\ufeff" * (self.mark == codecs.BOM_UTF8)
        return map(str.encode, unified_diff(self.source.name, self.source.text, self.splices, mark))


class Applied(NamedTuple):
    made: list[Fix]
    changes: dict[str, Change]  # by file
    notes: list[list[str]]  # what was left, and what to write
    stdin: bytes | None  # what it has become, if it was written to


def apply_fixes(fixes: list[Fix], stdin: bytes | None, write: bool) -> Applied:
    by_file = defaultdict(list)
    notes = [fix.instructions(fix.obstacle) for fix in fixes if fix.obstacle]
    for fix in fixes:
        if not fix.obstacle:
            by_file[fix.source.name].append(fix)

    made, changes = [], {}
    for name, pending in by_file.items():
        source = pending[0].source
        edits: dict[int, list[Edit]] = defaultdict(list)
        for fix in pending:
            edits[fix.start] += fix.edits
        try:
            splices, refused = rewrite(source.text, edits)
            # Read last, so that as little time as can be lies between this check and the write.
            mark = _mark_of(stdin if name == STDIN and stdin is not None else _reread(name), source)
            if splices:
                change = Change(source, mark, splices)
                if write and name != STDIN:
                    replace_file(name, change.content())
                changes[name] = change
        except Unsafe as why:
            refused = dict.fromkeys(edits, str(why))
        except OSError as error:
            refused = dict.fromkeys(
                edits, f"the file cannot be replaced ({error.strerror or error})"
            )
        notes += [fix.instructions(refused[fix.start]) for fix in pending if fix.start in refused]
        made += [fix for fix in pending if fix.start not in refused]
    filtered = b"".join(changes[STDIN].content()) if write and STDIN in changes else None
    return Applied(made, changes, notes, filtered)


def _reread(name: str) -> bytes:
    if not os.path.isfile(name):
        raise OSError("it is not a regular file")
    with open(name, "rb") as file:
        return file.read()


def _mark_of(data: bytes, source: Source) -> bytes:
    """The byte order mark with which the text gives `data` again. Raises if none does."""
    mark, rest = next(filter(data.startswith, _MARKS), b""), BytesIO(data)
    pieces_of_text = Change(source, mark, []).content()
    if all(rest.read(len(piece)) == piece for piece in pieces_of_text) and not rest.read(1):
        return mark
    if decoded(data) != source.text:
        raise OSError("it changed while it was being checked")
    raise Unsafe("it has bytes that are not UTF-8 or UTF-16")
