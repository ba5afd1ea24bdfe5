"""One edit as a change to the text, in the style of what is around it."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from k8s_grace_engine.planning.edits import Edit

from .tree import Node

_PIECE = 1 << 16


class Unsafe(Exception):
    """The edit cannot be made in the text; the message says why."""


class Splice(NamedTuple):
    start: int
    end: int
    text: str


def pieces(text: str, splices: Iterable[Splice], start: int, end: int) -> Iterator[str]:
    """The text from `start` to `end`, with the splices, which are in order, made in it.

    No piece is large, so a file can be encoded or written without another copy of it.
    """
    for splice in chain(splices, [Splice(end, end, "")]):
        for at in range(start, splice.start, _PIECE):
            yield text[at : min(at + _PIECE, splice.start)]
        if splice.text:
            yield splice.text
        start = splice.end


class _Place(NamedTuple):
    text: str
    step: str  # one level of indentation
    newline: str

    def line_end(self, index: int) -> int:
        found = re.compile(r"\r?\n|\Z").search(self.text, index)
        return found.start() if found else len(self.text)

    def past_comments(self, line_end: int, column: int) -> int:
        """Past the comments right of `column`: they are of the entry above, often its old parts."""
        deeper = rf"(?:\r?\n(?: *\r?\n)*(?: {{{column + 1},}}#| {{{column}}}#(?:  | ?- ))[^\r\n]*)*"
        found = re.compile(deeper).match(self.text, line_end)
        return found.end() if found else line_end


def splice_for(edit: Edit, root: Node, text: str) -> Splice:
    """`edit` must be anchored: all of its path exists but the last step. Raises Unsafe."""
    node, key, step = root, None, "  "
    for name in edit.path[:-1]:
        _demand_unshared(node)
        if isinstance(name, int):
            key, node = None, node.children[name]
            continue
        entry = _entry(node, name)
        if entry is None or entry[0].value == "<<":
            raise Unsafe("that part of it comes from a merge")
        key, node = entry
        if node.kind == "mapping" and not node.style:
            step = " " * max(_column(text, node.children[0].start) - _column(text, key.start), 1)
    _demand_unshared(node)
    place, name = _Place(text, step, _newline(text, node.start)), str(edit.path[-1])
    entry = _entry(node, name)
    if entry is None:
        return _adding(place, node, key, name, edit.value)
    if entry[0].value == "<<":
        return _adding(place, node, None, name, edit.value, after=entry[0].start)
    return _replacing(place, node, *entry, edit.value)


def _demand_unshared(node: Node) -> None:
    if node.shared or node.kind == "alias":
        raise Unsafe("an anchor shares that part of it")


def _entry(mapping: Node, name: str) -> tuple[Node, Node] | None:
    """The last entry that may give `name` its value: the key itself, or a merge that has it."""
    for key, value in reversed(mapping.entries):
        if key.value == name or (key.value == "<<" and _brings(value, name)):
            return key, value
    return None


def _brings(merged: Node, name: str) -> bool:
    if merged.kind == "mapping":
        return _entry(merged, name) is not None
    sources = [merged.target] if merged.target else merged.children
    return any(_brings(source, name) for source in sources)


def _column(text: str, index: int) -> int:
    return index - text.rfind("\n", 0, index) - 1


def _newline(text: str, index: int) -> str:
    end = text.find("\n", index, index + 4096)
    end = text.rfind("\n", max(index - 4096, 0), index) if end < 0 else end
    return "\r\n" if end > 0 and text[end - 1] == "\r" else "\n"


def _replacing(place: _Place, parent: Node, key: Node, old: Node, value: object) -> Splice:
    """In place of a scalar: a number, or a null that stood for a mapping."""
    if old.shared:
        raise Unsafe("an anchor shares that part of it")
    if not isinstance(value, dict) or parent.style:
        new = _inline(value, key.style == '"')
        if old.decorated and (marks := re.match(r"([&!]\S*\s+)+", place.text[old.start : old.end])):
            new = marks[0] + new
        return Splice(old.start, old.end, new if old.end > old.start else f" {new}")
    start = len(place.text[key.end : old.start].rstrip()) + key.end
    if "#" in place.text[key.end : start]:
        raise Unsafe("a comment stands between a key and its value")
    end = place.line_end(old.end)
    lines = _block(value, " " * _column(place.text, key.start) + place.step, place)
    return Splice(start, end, place.text[old.end : end] + lines)


def _adding(
    place: _Place, mapping: Node, key: Node | None, name: str, value: object, after: int = -1
) -> Splice:
    if mapping.style:
        return _adding_in_flow(place, mapping, key, name, value, at_end=after >= 0)
    text, first = place.text, mapping.children[0]
    lines = _block({name: value}, " " * _column(text, first.start), place)
    # A single value goes first, where it is seen, and a block goes last. Nothing goes after a
    # block scalar, where even a line end can change its value.
    ends = [v.last_leaf for k, v in mapping.entries if k.start >= after]
    ends = [leaf for leaf in ends if leaf.style not in ("|", ">")]
    if key is not None and not (ends and isinstance(value, dict)):
        at = place.line_end(mapping.start if mapping.decorated else key.end)
    elif ends:
        at = place.past_comments(place.line_end(ends[-1].end), _column(text, first.start))
    else:
        raise Unsafe("it has no place for a new key")
    return Splice(at, at, lines)


def _adding_in_flow(
    place: _Place, mapping: Node, key: Node | None, name: str, value: object, at_end: bool
) -> Splice:
    example = mapping.children[0] if mapping.children else key
    quoted = example is not None and example.style == '"'
    entry = _inline({name: value}, quoted)[1:-1]
    if not mapping.children:
        return Splice(mapping.end - 1, mapping.end - 1, entry)
    last_key, last_value = mapping.entries[-1]
    indent = _indent_before(place.text, last_key.start)
    if indent is None or at_end:
        if quoted and last_value.start == last_key.end + 1:  # minified
            entry = json.dumps({name: value}, separators=(",", ":"))[1:-1]
            return Splice(last_value.end, last_value.end, f",{entry}")
        return Splice(last_value.end, last_value.end, f", {entry}")
    # One key a line. Going before the last key leaves every old line as it is, commas included.
    if quoted:
        outer = _indent_before(place.text, mapping.end - 1) or ""
        step = indent.removeprefix(outer) or place.step
        entry = f"{json.dumps(name)}: {json.dumps(value, indent=step)}"
    entry = f"{entry},\n".replace("\n", place.newline + indent)
    return Splice(last_key.start, last_key.start, entry)


def _indent_before(text: str, index: int) -> str | None:
    """None unless `index` is the first thing on its line."""
    found = re.search(r"\n([ \t]*)\Z", text[max(index - 1000, 0) : index])
    return found[1] if found else None


def _inline(value: object, quoted: bool) -> str:
    if quoted or not isinstance(value, dict):
        return json.dumps(value)
    return "{" + ", ".join(f"{key}: {_inline(item, False)}" for key, item in value.items()) + "}"


def _block(mapping: dict[str, object], indent: str, place: _Place) -> str:
    """Each line with a line end before it."""
    return "".join(
        f"{place.newline}{indent}{key}:"
        + (
            _block(value, indent + place.step, place)
            if isinstance(value, dict)
            else f" {json.dumps(value)}"
        )
        for key, value in mapping.items()
    )
