"""Where a rendered workload's fields stand in its Helm template."""

import re
from functools import lru_cache
from typing import NamedTuple

from k8s_grace_engine.base.fields import Path
from k8s_grace_engine.model.workload import Workload

from ..model.objects import Site
from ..model.source import Source
from ..parsing.templates import written_name

_WHOLES = ("lifecycle", "readinessProbe", "strategy", "updateStrategy", "command", "args")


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


def values_key(template: Source, start: int, workload: Workload, prefix: str, path: Path) -> str:
    """The value that fills the field at `path`, or a part of the hook or probe that it lies in."""
    text, indexes = template.text, site_in(template, start, workload, path).indexes
    # From the field itself up to the last that holds nothing else.
    whole = next((n for n, step in enumerate(path, 1) if step in _WHOLES), len(path))
    for index in reversed(indexes[whole:]):
        line_start = text.rfind("\n", 0, index) + 1
        deeper = rf".*(?:\n(?: {{{index - line_start + 1},}}\S|\s*\{{\{{(?!-? *end\b)).*){{0,20}}"
        block = re.compile(deeper).match(text, index)
        above = text[text.rfind("\n", 0, max(line_start - 1, 0)) + 1 : line_start]
        guard = above if re.match(r"\s*\{\{-? *(with|if)\b", above) else ""
        # What is printed comes before what only decides whether to print.
        printed = re.sub(r"\{\{-? *(?:else )?if\b.*?\}\}", "", block[0]) if block else ""
        if found := re.search(r"\.Values((?:\.\w+)+)", f"{printed}\n{guard}"):
            key = found[1][1:]
            return key if key.startswith("global.") else prefix + key
    return ""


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


def _below(text: str, start: int, column: int, pattern: str) -> re.Match[str] | None:
    """The least indented line that has `pattern`, in the block of the key at `start`."""
    closing = rf"\n {{0,{column}}}(\w|- (?<! {{{column}}}- ))|\n---" if column >= 0 else r"\n---"
    end = re.compile(closing).search(text, start)
    lines = re.compile(rf"(?m)^( *(?:- +)?)({pattern})")
    found = lines.finditer(text, start, end.start() if end else len(text))
    return min(found, key=lambda match: len(match[1]), default=None)
