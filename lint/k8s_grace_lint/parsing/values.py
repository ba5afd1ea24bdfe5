"""Building plain values from parser events, with an outline of where each key stands."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from yaml import (
    AliasEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from ..model.outline import Outline
from .errors import MAX_NESTING, TOO_DEEP, Unreadable
from .scalars import SPECIAL_STARTS, WORDS, as_key, plain, tagged
from .stream import NextEvent

# Aliases may add this many characters to a file, or ten times its size if that is more.
MAX_ALIAS_EXPANSION = 1024 * 1024

_ODD_KEYS = frozenset({*WORDS, "<<"})


class Document(NamedTuple):
    value: Any
    outline: Outline
    offset: int  # what the outline's indexes count from
    start: int  # in the text
    in_list: bool = False


class Builder:
    """Builds the documents of one text."""

    def __init__(self, size: int) -> None:
        self._allowance = max(MAX_ALIAS_EXPANSION, 10 * size)
        self._anchors: dict[str, tuple[Any, Outline]] = {}
        self._offset = 0

    def documents(self, next_event: NextEvent, offset: int) -> Iterator[Document]:
        """A List's items as they come, so that it is never held whole; then the root itself."""
        self._anchors, self._offset = {}, offset
        first = next_event()
        start = offset + first.start_mark.index
        if type(first) is not MappingStartEvent:
            yield Document(*self._node(next_event, first, 0), offset, start)
            return
        root: dict[str, Any] = {}
        marks: dict[str, Outline] = {}
        while self._fill(next_event, root, marks, 1, stop_at_items=True):
            root["items"] = []
            while type(event := next_event()) is not SequenceEndEvent:
                value, outline = self._node(next_event, event, 2)
                yield Document(value, outline, offset, offset + event.start_mark.index, True)
        yield Document(root, marks, offset, start)

    def _fill(
        self,
        next_event: NextEvent,
        mapping: dict[str, Any],
        marks: dict[str, Outline],
        depth: int,
        stop_at_items: bool = False,
    ) -> bool:
        """Read entries to the mapping's end. True if it stopped early, at the start of `items`.

        Most of a run is spent here, so the common entry takes no further call.
        """
        while True:
            name = next_event()
            kind = type(name)
            if kind is MappingEndEvent:
                return False
            merges = False
            if kind is not ScalarEvent or name.anchor or name.value in _ODD_KEYS:
                key, merges = self._key(next_event, name, depth)
            else:
                key = name.value
            event = next_event()
            kind = type(event)
            if merges:
                self._merge(mapping, marks, *self._node(next_event, event, depth), name)
            elif kind is ScalarEvent and not (event.anchor or event.tag):
                text = event.value
                is_text = event.style or text[:1] not in SPECIAL_STARTS
                mapping[key] = text if is_text else self._scalar(event)
                marks[key] = name.start_mark.index
            elif kind is MappingStartEvent and depth < MAX_NESTING and not event.anchor:
                value: dict[str, Any] = {}
                outline: Outline = {}
                mapping[key], marks[key] = value, (name.start_mark.index, outline)
                self._fill(next_event, value, outline, depth + 1)
            elif stop_at_items and key == "items" and kind is SequenceStartEvent:
                return True
            else:
                mapping[key], outline = self._node(next_event, event, depth)
                marks[key] = name.start_mark.index, outline

    def _key(self, next_event: NextEvent, event: Any, depth: int) -> tuple[str, bool]:
        if type(event) is ScalarEvent and event.value == "<<" and not event.style:
            return "<<", True
        if type(event) not in (ScalarEvent, AliasEvent):
            raise self._unreadable("a key must be text, not a mapping or a list", event)
        return as_key(self._node(next_event, event, depth)[0]), False

    def _node(self, next_event: NextEvent, event: Any, depth: int) -> tuple[Any, Outline]:
        kind = type(event)
        if depth >= MAX_NESTING:
            raise self._unreadable(TOO_DEEP, event)
        value: Any
        outline: Outline = None
        if kind is MappingStartEvent:
            value, outline = {}, {}
            self._fill(next_event, value, outline, depth + 1)
        elif kind is SequenceStartEvent:
            value, outline = [], []
            while type(first := next_event()) is not SequenceEndEvent:
                item, inner = self._node(next_event, first, depth + 1)
                value.append(item)
                outline.append((first.start_mark.index, inner))
        elif kind is ScalarEvent:
            value = self._scalar(event)
        else:
            return self._alias(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = value, outline
        return value, outline

    def _scalar(self, event: Any) -> object:
        try:
            if event.tag:
                return tagged(event.tag, event.value)
            return event.value if event.style else plain(event.value)
        except ValueError as error:
            raise self._unreadable(str(error), event) from None

    def _alias(self, event: Any, depth: int) -> tuple[Any, Outline]:
        """The value is shared, not copied, but counts as if it were: whatever reads it walks it."""
        if event.anchor not in self._anchors:
            cause = f"alias *{event.anchor[:60]} has no anchor before it in this document"
            raise self._unreadable(cause, event)
        level = [self._anchors[event.anchor][0]]
        while level:
            depth += 1
            self._allowance -= sum(len(item) + 2 if type(item) is str else 2 for item in level)
            if self._allowance < 0:
                cause = "its aliases expand past the limit of 1 MiB, or ten times its size"
                raise self._unreadable(cause, event)
            if depth > MAX_NESTING:
                raise self._unreadable(TOO_DEEP, event)
            level = [part for item in level for part in _parts(item)]
        return self._anchors[event.anchor]

    def _merge(
        self, mapping: dict[str, Any], marks: Outline, value: Any, outline: Outline, event: Any
    ) -> None:
        """Unlike YAML's own rule, a merge overrides the keys that stand before it."""
        sources = [(value, outline)]
        if isinstance(value, list):
            sources = [(item, inner) for item, (_, inner) in zip(value, outline, strict=True)]
        for item, inner in reversed(sources):
            if not isinstance(item, dict):
                raise self._unreadable("<< takes a mapping, or a list of mappings", event)
            mapping.update(item)
            marks.update(inner)

    def _unreadable(self, cause: str, event: Any) -> Unreadable:
        return Unreadable(cause, self._offset + event.start_mark.index)


def _parts(value: object) -> Iterable[object]:
    if isinstance(value, dict):
        return [*value, *value.values()]
    return value if isinstance(value, list) else ()
