"""A document's nodes, with the exact extent of each in the text."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from yaml import (
    AliasEvent,
    CollectionEndEvent,
    CollectionStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
)

from ..parsing.stream import NextEvent, parse, spans_holding, without_surrogates


@dataclass(slots=True, eq=False)
class Node:
    kind: str  # mapping, sequence, scalar or alias
    start: int
    end: int
    value: str = ""
    style: str = ""  # a scalar's quote or block mark; "{" for any collection in flow style
    decorated: bool = False  # it has an anchor or a tag
    shared: bool = False  # an alias refers to it
    target: "Node | None" = None  # of an alias
    children: list["Node"] = field(default_factory=list)  # a mapping's keys and values, in turn

    @property
    def entries(self) -> list[tuple["Node", "Node"]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True))

    @property
    def last_leaf(self) -> "Node":
        """The scalar, alias or flow collection with which its text ends."""
        return self.children[-1].last_leaf if self.children and not self.style else self


def objects_at(text: str, starts: Collection[int]) -> Iterator[Node]:
    """The mappings that start there, less those inside something that an alias refers to.

    One at a time, since nodes take a hundred times the room of their text.
    """
    text = without_surrogates(text)
    for start, end in spans_holding(text, starts):
        has_anchors = text.find("&", start, end) >= 0 and text.find("*", start, end) >= 0
        shared = set(parse(text, start, end, _aliased)) if has_anchors else set()
        yield from parse(text, start, end, partial(_objects, starts, shared))


def _aliased(next_event: NextEvent, offset: int) -> Iterator[int]:
    """Where each node starts that an alias refers to."""
    anchors: dict[str, int] = {}
    unfinished = []
    while True:
        event = next_event()
        if isinstance(event, AliasEvent):
            yield anchors[str(event.anchor)]
        elif isinstance(event, CollectionStartEvent):
            unfinished.append(event)
        else:  # as for the values, a name is given when its node ends
            first: Any = unfinished.pop() if isinstance(event, CollectionEndEvent) else event
            if first.anchor:
                anchors[first.anchor] = offset + first.start_mark.index
        if not unfinished:
            return


def _objects(
    starts: Collection[int], shared: set[int], next_event: NextEvent, offset: int
) -> Iterator[Node]:
    builder, depth = _Builder(next_event, offset, shared, {}), 0
    while True:
        event = next_event()
        if isinstance(event, MappingStartEvent) and builder.start_of(event) in starts:
            root = builder.node_from(event)
            yield root
            # A custom resource may be a workload, and also list some under `items`.
            items = (item for child in root.children for item in child.children)
            yield from (item for item in items if item.start in starts and item.kind == "mapping")
        elif builder.is_shared(event):
            builder.node_from(event)  # a merge may bring it into an object
        else:
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if not depth:
            return


@dataclass
class _Builder:
    """Not a closure: one that calls itself is a cycle, and would keep its parser for ever."""

    next_event: NextEvent
    offset: int
    shared: set[int]
    anchors: dict[str, Node]

    def start_of(self, event: Any) -> int:
        return self.offset + int(event.start_mark.index)

    def is_shared(self, event: Any) -> bool:
        return bool(getattr(event, "anchor", None)) and self.start_of(event) in self.shared

    def node_from(self, event: Any) -> Node:
        node = Node("alias", self.start_of(event), self.offset + event.end_mark.index)
        if isinstance(event, AliasEvent):
            node.target = self.anchors[str(event.anchor)]
            return node
        node.decorated = bool(event.anchor or event.tag)
        if isinstance(event, ScalarEvent):
            node.kind, node.value, node.style = "scalar", event.value, event.style or ""
        else:
            node.kind = "mapping" if isinstance(event, MappingStartEvent) else "sequence"
            node.style = "{" if event.flow_style else ""
            while type(inner := self.next_event()) not in (MappingEndEvent, SequenceEndEvent):
                node.children.append(self.node_from(inner))
            node.end = self.offset + inner.end_mark.index
        if event.anchor and self.is_shared(event):
            node.shared, self.anchors[event.anchor] = True, node
        return node
