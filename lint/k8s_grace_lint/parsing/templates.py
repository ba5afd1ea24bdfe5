"""Telling a template from a broken file, and which of its documents may make a workload."""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise

from k8s_grace_engine.reading.known_kinds import KINDS

from ..model.objects import DEPLOYERS, SERVING_KIND, Unchecked
from ..model.source import Source
from .errors import Unreadable

_HOLDERS = {kind for _, kind in (*KINDS, *DEPLOYERS)} - {"Service"} | {"List", "Template"}
# A directive on a line of its own that may print something.
_INSERTS = (
    r"(?m)^[ \t]*(\{\{(?!-?\s*(if|else|end|range|with|define|/\*|\$\w+\s*:?=))"
    r"|\{%-?\s*include|<%=)"
)
_NAME = (
    r"(?m)^metadata:(?:.*?[{,] *name: *((?:\{\{.*?\}\}|[^,}\n])*)"  # in flow style
    r"|(?:.*\n){1,40}? {1,4}name: *(.*))"
)
_OWN_LINE = r"(?m)^[ \t]*(\{\{|\{%|<%)"


def is_template(text: str, error: Unreadable) -> bool:
    """Whether the parser stumbled on a directive, rather than in a file that has one somewhere."""
    if "limit" in error.cause:
        return False
    for index in {error.index, error.context}:
        before = text[max(index - 1000, 0) : index].split("\n")
        line = before.pop() + text[index : index + 1000].partition("\n")[0]
        above = next((other for other in reversed(before) if other.strip()), "")
        # In quotes, braces are no trouble to the parser, unless they hold more quotes.
        near = re.sub(r"""(?<=[\s\[,])("[^"]*"|'[^']*')(?=[\s\],]|$)""", "", f"{above}\n{line}")
        if re.search(r"\{\{|\{%|<%|(?m:^[\s-]*[$%]\{)|[\[{].*\$\{", near):
            return True
    return False


def templates_in(source: Source, unread: list[int]) -> Iterator[tuple[int, int, Unchecked | None]]:
    """The extent of each document that has a directive, and its entry if it may be a workload.

    `unread` are the places where the parser gave up.
    """
    text = source.text
    starts = _starts(text)
    # The parser blames the end of a document, which is the start of the next, as readily.
    broken = {bisect(starts, max(index - 1, 0)) - 1 for index in unread}
    for number, (start, end) in enumerate(pairwise([*starts, len(text)])):
        if number in broken or re.compile(_OWN_LINE).search(text, start, end):
            yield start, end, _described(source, start, end)


def all_templates_in(source: Source) -> Iterator[Unchecked]:
    """Of a file that is known for a template, and that names a kind at all."""
    if source.name.endswith(".jsonnet"):
        made = rf"{SERVING_KIND}|\b(deployment|statefulSet|daemonSet)\.new\("
        if found := re.search(made, source.text):
            yield Unchecked(source.name, source.line_of(found.start()), "", "", "it is Jsonnet")
    elif re.search(r"(?m)^kind:", source.text) and "apiVersion" in source.text:
        for start, end in pairwise([*_starts(source.text), len(source.text)]):
            yield from filter(None, [_described(source, start, end)])


def written_name(text: str, start: int, end: int) -> str:
    """Of the first object in that part of a template, with its directives."""
    found = re.compile(_NAME).search(text, start, end)
    return (found[1] or found[2] or "").partition(" #")[0].strip("\"' \r") if found else ""


def _starts(text: str) -> list[int]:
    return [0, *(found.start() + 1 for found in re.finditer(r"\n---", text))]


def _described(source: Source, start: int, end: int) -> Unchecked | None:
    """None if it plainly makes no workload."""
    part = source.text[start:end]
    kinds = list(re.finditer(r"""(?m)^kind:[ \t]*["']?(\w*)""", part))
    inserts = re.search(_INSERTS, part)
    if kinds:
        # In a custom resource, what is inserted may be a Pod spec.
        group = re.search(r"(?m)^apiVersion:[ \t]*\S*\.\w+(?<!k8s\.io)/", part)
        may_hold = bool(inserts and group) or any(x[1] in _HOLDERS or not x[1] for x in kinds)
    else:
        may_hold = bool(inserts or re.search(r"""\bkind["']?:""", part))
    is_data = kinds and all(x[1] in ("ConfigMap", "Secret") for x in kinds)
    if not may_hold and (is_data or not re.search(r"""\bcontainers["']?:""", part)):
        return None
    return Unchecked(
        source.name,
        source.line_of(start + (kinds[0].start() if kinds else 0)),
        kinds[0][1] if kinds else "",
        written_name(source.text, start, end)[:100],
        "it is a template, and not yet YAML",
        "render it, and pipe the result to k8s-grace-lint -",
    )
