"""Where a rendered workload's fields stand in its Helm template."""

import re
from functools import lru_cache
from typing import NamedTuple

from k8s_grace_engine.fields import Path
from k8s_grace_engine.workload import Workload

from ..model.objects import Site
from ..model.source import Source


def site_in(template: Source, start: int, workload: Workload, path: Path) -> Site:
    """A template is not YAML, so follow the path's keys down its lines, as far as they show."""
    text = template.text
    indexes = [start]
    containers = {c.path: c.name for c in (*workload.pod.containers, *workload.pod.sidecars)}
    column = -1
    for depth, step in enumerate(path, 1):
        patterns = [rf"{re.escape(str(step))}:"]
        if isinstance(step, int):
            name = re.escape(containers.get(path[:depth], ""))
            patterns = [rf"name:\s*[\"']?{name}[\"']?\s*$", r"(?<=- )\S"]
        found = next(filter(None, (_below(text, indexes[-1], column, p) for p in patterns)), None)
        if found is None:
            break
        indexes.append(found.start(2))
        # The keys of a list item stand in the same column as its first.
        column = len(found[1]) - isinstance(step, int)
    return Site(template, indexes)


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
        line = re.compile(r"(?m)^ +name:[ \t]*(.*)").search(text, found.end())
        name = line[1].partition(" #")[0].strip("\"' \r") if line else ""
        literals = [part.strip() for part in re.split(r"\{\{.*?\}\}", name)]
        words = set(re.findall(r"[a-z0-9]+", name.lower()))
        headings.setdefault(name, _Heading(found.start(), literals, words))
    return headings


def object_in(template: Source, workload: Workload) -> int:
    """Of several objects of its kind, the one whose name fits best."""
    headings, words = _headings(template, workload.kind), set(workload.name.split("-"))

    def fit(heading: _Heading) -> tuple[bool, int, int]:
        _, literals, hints = heading
        may_be = len(literals) > 1 and all(part in workload.name for part in literals)
        return may_be, sum(map(len, literals)), len(hints & words)

    best = headings.get(workload.name) or max(headings.values(), key=fit, default=None)
    return best.start if best else 0


def _below(text: str, start: int, column: int, pattern: str) -> re.Match[str] | None:
    """The least indented line that has `pattern`, in the block of the key at `start`."""
    closing = rf"\n {{0,{column}}}(\w|- (?<! {{{column}}}- ))|\n---" if column >= 0 else r"\n---"
    end = re.compile(closing).search(text, start)
    lines = re.compile(rf"(?m)^( *(?:- +)?)({pattern})")
    found = lines.finditer(text, start, end.start() if end else len(text))
    return min(found, key=lambda match: len(match[1]), default=None)
