"""Where a rendered workload's fields stand in its Helm template."""

import re
from functools import lru_cache
from typing import NamedTuple

from k8s_grace_engine.base.fields import Path
from k8s_grace_engine.model.workload import Container, Workload

from ..model.objects import Site
from ..model.source import Source
from ..parsing.templates import written_name


def site_in(template: Source, start: int, workload: Workload, path: Path) -> Site:
    """A template is not YAML, so follow the path's keys down its lines, as far as they show."""
    text = template.text
    indexes = [start]
    containers = (*workload.pod.containers, *workload.pod.sidecars)
    column = -1
    for depth, step in enumerate(path, 1):
        if isinstance(step, int):
            items = _below(text, indexes[-1], column, r"(?<=- )\S")
            listed = {c.path[-1]: c for c in containers if c.path[:-1] == path[: depth - 1]}
            if step in listed:
                end = _end_of(text, indexes[-1], column)
                found = _item_of(listed[step], list(listed.values()), items, end)
            else:
                found = items[step] if step < len(items) else None
        else:
            found = next(iter(_below(text, indexes[-1], column, rf"{re.escape(step)}:")), None)
        if found is None:
            break
        indexes.append(found.start(2))
        # The keys of a list item stand in the same column as its first.
        column = len(found[1]) - isinstance(step, int)
    return Site(template, indexes)


def _item_of(
    container: Container, rendered: list[Container], items: list[re.Match[str]], end: int
) -> re.Match[str] | None:
    """The item of a list that became `container`. None rather than another container's."""
    ends = [*(item.start() for item in items[1:]), end]
    names = {}
    for item, stop in zip(items, ends, strict=False):
        own_key = rf"(?m)^(?: {{{len(item[1])}}}|{re.escape(item[1])}\{{? *)name: *(.*)"
        found = re.compile(own_key).search(item.string, item.start(), stop)
        name = found[1].partition(" #")[0] if found else "{{}}"
        names[item] = (name if "{{" in name else re.split("[,}]", name)[0]).strip("\"' \r")
    if named := [item for item in items if names[item] == container.name]:
        return named[0]

    def fits(item: re.Match[str], name: str) -> bool:
        literals = re.split(r"\{\{.*?\}\}", names[item])
        return len(literals) > 1 and all(part.strip("\"' ") in name for part in literals)

    templated = [item for item in items if "{{" in names[item]]
    others = [x for x in rendered if x.name not in names.values()]
    if len(templated) == len(others) and all(map(fits, templated, (x.name for x in others))):
        return templated[others.index(container)]

    def likeness(item: re.Match[str]) -> tuple[int, int]:
        """By its literal parts, and then by the words of its values and helpers."""
        words = set(re.findall(r"[a-z0-9]+", names[item].lower()))
        literal = re.sub(r"\{\{.*?\}\}", "", names[item])
        return len(literal), len(words.intersection(container.name.split("-")))

    fitting = [item for item in templated if fits(item, container.name)]
    best = [item for item in fitting if likeness(item) == max(map(likeness, fitting))]
    return best[0] if len(best) == 1 else None


class _Heading(NamedTuple):
    """An object in a template."""

    start: int  # of its `kind` line
    literals: list[str]  # the parts of its name that stand between directives
    words: set[str]  # of all the name: a helper such as "shop.worker.fullname" is a hint too


@lru_cache(maxsize=16)
def _headings(template: Source, kind: str) -> dict[str, _Heading]:
    """By name, as it is written."""
    text, headings = template.text, dict[str, _Heading]()
    for found in re.finditer(rf"(?m)^kind:\s*[\"']?{re.escape(kind)}\b", text):
        name = written_name(text, text.rfind("\n---", 0, found.start()) + 1, len(text))
        literals = [part.strip() for part in re.split(r"\{\{.*?\}\}", name)]
        words = set(re.findall(r"[a-z0-9]+", name.lower()))
        headings.setdefault(name, _Heading(found.start(), literals, words))
    return headings


def object_in(template: Source, kind: str, name: str) -> int:
    """Of several objects of its kind, the one whose name fits best."""
    headings, words = _headings(template, kind), set(name.split("-"))

    def fit(heading: _Heading) -> tuple[bool, int, int]:
        _, literals, hints = heading
        may_be = len(literals) > 1 and all(part in name for part in literals)
        return may_be, sum(map(len, literals)), len(hints & words)

    best = headings.get(name) or max(headings.values(), key=fit, default=None)
    return best.start if best else 0


def _end_of(text: str, start: int, column: int) -> int:
    """Of the block of the key at `start`."""
    closing = rf"\n {{0,{column}}}(\w|- (?<! {{{column}}}- ))|\n---" if column >= 0 else r"\n---"
    end = re.compile(closing).search(text, start)
    return end.start() if end else len(text)


def _below(text: str, start: int, column: int, pattern: str) -> list[re.Match[str]]:
    """The least indented lines that have `pattern`, in the block of the key at `start`."""
    lines = re.compile(rf"(?m)^( *(?:- +)?)({pattern})")
    # An item's first key stands on the item's own line.
    first = text.rfind("\n", 0, start) + 1
    found = lines.finditer(text, first, _end_of(text, start, column))
    inside = [line for line in found if len(line[1]) > column]
    least = min((len(line[1]) for line in inside), default=0)
    return [line for line in inside if len(line[1]) == least]
