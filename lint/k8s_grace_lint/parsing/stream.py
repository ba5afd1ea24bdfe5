"""Cutting a text into documents as kubectl does, and parsing each with libyaml."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar

from yaml import DocumentStartEvent, MarkedYAMLError
from yaml._yaml import CParser
from yaml.reader import ReaderError

from .errors import TOO_DEEP, Unreadable

# Every event of a document; positions in them count from an offset into the text.
NextEvent = Callable[[], Any]
_T = TypeVar("_T")

_SEPARATOR = re.compile(r"\n---([^\n]*)")
_FIRST_SEPARATOR = re.compile(r"---([^\n]*)")
_JSON_START = re.compile(r"\s*\{\s*[\"}]")
_SURROGATE = r"(?i)(\\\\)|\\ud[89a-f][0-9a-f]{2}"
_UNSEEN_SEPARATOR = "kubectl drops all after a --- that follows a lone CR; use LF line ends"
_FORBIDDEN = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]"


class _Window:
    """Part of a text as a file, so that a large one is not copied."""

    def __init__(self, text: str, start: int, end: int) -> None:
        self._text, self._at, self._end = text, start, end

    def read(self, size: int = 2048) -> str:
        start, self._at = self._at, min(self._at + min(size, 2048), self._end)
        return self._text[start : self._at]


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each document starts and ends. Raises Unreadable for a separator with content."""
    start = 0
    for found in chain(filter(None, [_FIRST_SEPARATOR.match(text)]), _SEPARATOR.finditer(text)):
        index, rest = found.start(1) - 3, found[1]
        if index > start:
            yield start, index
        if rest.strip() and not rest.lstrip().startswith("#"):
            raise Unreadable("kubectl takes nothing but a comment after ---", index)
        start = index + 3 + len(rest)
    yield start, len(text)


def spans_holding(text: str, indexes: Iterable[int]) -> Iterator[tuple[int, int]]:
    ordered = sorted(indexes)
    return (
        span
        for span in spans(text)
        if bisect_left(ordered, span[0]) < bisect_left(ordered, span[1])
    )


def without_surrogates(text: str) -> str:
    """JSON writes an emoji as two escapes that libyaml refuses. No rule reads one, so they give
    way to the replacement character, which keeps every position."""
    if ("\\ud" not in text and "\\uD" not in text) or not re.search(r'\{\s*"', text):
        return text
    return re.sub(_SURROGATE, lambda match: match[1] or "\\ufffd", text)


def parse(
    text: str, start: int, end: int, build: Callable[[NextEvent, int], Iterator[_T]]
) -> Iterator[_T]:
    """What `build` makes of the document in one span; of each, for concatenated JSON.

    `build` takes the events of one node and their offset. It must yield last with the stream
    just past that node.
    """
    while start < end:
        start += text.startswith("\ufeff", start)
        if text.startswith("\n\ufeff", start):
            start += 2
        is_json = _JSON_START.match(text, start, end) is not None
        small = end - start < 1 << 16 and not is_json
        parser = CParser(text[start:end] if small else _Window(text, start, end))
        next_event: NextEvent = parser.get_event
        try:
            next_event()
            if type(next_event()) is not DocumentStartEvent:
                return
            yield from build(next_event, start)
            ending = next_event()
            if ending.explicit:
                return  # kubectl reads nothing after "..."
            following = start + ending.start_mark.index
            if not (is_json and text.startswith("{", following, end)):
                if type(next_event()) is DocumentStartEvent:
                    raise Unreadable(_UNSEEN_SEPARATOR, following)
                return
            start = following
        except MarkedYAMLError as error:
            raise _explained(error, text, start) from None
        except ReaderError:
            raise _forbidden_character(text, start, end) from None


def _explained(error: MarkedYAMLError, text: str, offset: int) -> Unreadable:
    index = offset + (error.problem_mark.index if error.problem_mark else 0)
    context = offset + error.context_mark.index if error.context_mark else index
    cause = ", ".join(filter(None, (error.context, error.problem)))
    if text.startswith("\t", index):
        cause = "a tab stands where YAML wants spaces"
    elif "cannot start any token" in cause:
        cause = f"a value cannot start with {text[index]!r} unless it is in quotes"
    elif "maximum nesting" in cause:  # libyaml looks ahead, and has a higher limit of its own
        cause = TOO_DEEP
    elif "simple key" in cause or "quoted scalar" in cause:
        index = context  # the parser gave up much later than the mistake
    return Unreadable(cause, min(index, max(len(text) - 1, 0)), context)


def _forbidden_character(text: str, start: int, end: int) -> Unreadable:
    found = re.compile(_FORBIDDEN).search(text, start, end)
    if found and found[0] == "\0":
        return Unreadable("it holds a NUL; UTF-16 needs a byte order mark", found.start())
    code = f" (U+{ord(found[0]):04X})" if found else ""
    return Unreadable(f"it holds a control character{code}", found.start() if found else start)
