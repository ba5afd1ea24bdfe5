"""Turning edits into splices of one file's text, and proving that nothing else changes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

from k8s_grace_engine.planning.edits import Edit, anchored

from ..model.edited import edited
from ..parsing.errors import Unreadable
from ..parsing.manifests import documents_in
from ..parsing.templates import is_template
from ..parsing.values import Document
from .splices import Splice, Unsafe, pieces, splice_for
from .tree import objects_at

_LONE_CR = "it has lines that end in CR alone (save it with LF or CRLF, and run --fix again)"


class Rewritten(NamedTuple):
    splices: Sequence[Splice]  # in order
    refused: dict[int, str]  # by the start of an object: why it is left as it is


def rewrite(text: str, edits: Mapping[int, list[Edit]]) -> Rewritten:
    """`edits` are by the start of their object. Each object gets all of its edits, or none.

    Each step reads the text anew and holds one object at a time: that is what bounds the memory.
    """
    try:
        wanted = {
            document.start: [anchored(edit, document.value) for edit in edits[document.start]]
            for document in _readable(text, documents_in(text, around=edits))
            if edits.get(document.start)
        }
        splices, refused = _splices(text, wanted)
        made = {start: wanted[start] for start in wanted.keys() - refused.keys()}
        _verify(text, "".join(pieces(text, splices, 0, len(text))), made)
    except Unsafe as why:
        # To YAML a lone CR ends a line. To the splices, as to git and patch, it does not.
        cause = _LONE_CR if re.search(r"\r(?!\n)", text) else str(why)
        return Rewritten([], dict.fromkeys(edits, cause))
    return Rewritten(splices, refused)


def _readable(text: str, documents: Iterator[Document | Unreadable]) -> Iterator[Document]:
    """A template among them is no obstacle: nothing in it is edited."""
    for document in documents:
        if isinstance(document, Document):
            yield document
        elif not is_template(text, document):
            raise Unsafe("part of the file cannot be read")


def _splices(text: str, edits: Mapping[int, list[Edit]]) -> Rewritten:
    splices: list[Splice] = []
    refused = dict.fromkeys(edits, "an anchor shares that part of it")  # until it is found
    for node in objects_at(text, edits):
        try:
            splices += [splice_for(edit, node, text) for edit in edits[node.start]]
            del refused[node.start]
        except Unsafe as why:
            refused[node.start] = str(why)
    return Rewritten(sorted(splices, key=lambda splice: splice.start), refused)


def _verify(old: str, new: str, edits: Mapping[int, list[Edit]]) -> None:
    afterwards = (
        x for x in documents_in(new) if type(x) is not Unreadable or not is_template(new, x)
    )
    for before, after in zip_longest(_readable(old, documents_in(old)), afterwards):
        if not (
            before is not None
            and isinstance(after, Document)
            and after.value == edited(before.value, edits.get(before.start, []))
        ):
            raise Unsafe("the edit would change more than it should")
