"""The value of a chart that mends a finding. A value that only stands near the field is not it."""

import re

from k8s_grace_engine.base.fields import Path
from k8s_grace_engine.model.workload import Workload

from ..model.source import Source
from .templates import site_in

# Fields that a chart often takes whole from one value.
_WHOLES = ("lifecycle", "readinessProbe", "strategy", "updateStrategy", "command", "args")
_VALUE = r"\$?\.Values\.([\w.]*\w)"
_GUARD = rf"\s*\{{\{{-? *(with|if) +{_VALUE} *-?\}}\}}\s*"
_PRINTS = r"\{\{(?!-? *(?:if|else|end|with|range|/\*)\W)((?:(?!\}\}).)*)\}\}"


def values_key(template: Source, start: int, workload: Workload, prefix: str, path: Path) -> str:
    """The values that decide the field at `path`, if the template plainly shows them."""
    text, indexes = template.text, site_in(template, start, workload, path).indexes
    whole = next((n for n, step in enumerate(path, 1) if step in _WHOLES), len(path))
    is_hook, keys = "lifecycle" in path, list[str]()
    is_absent = _is_absent(workload, path)
    for depth in range(len(indexes) - 1, whole - 1, -1):
        block, guard = _block_at(text, indexes[depth])
        body = block.partition(":")[2]
        if filling := re.match(rf"\s*[\"']?{_PRINTS}[\"']?\s*(\{{\{{-? *e(nd|lse)\b|$)", body):
            keys = _printed(filling[1], guard)
        elif is_hook:
            wait = re.search(rf"\b(?:sleep|seconds:)[\s\"',-]*{_PRINTS}", body)
            keys = _printed(wait[1], guard) if wait else []
        if is_absent:
            # Only what turns the field on can help, and for a hook only if that one waits.
            outer = _block_at(text, indexes[whole])[1] or guard
            helps = bool(keys) or not is_hook or "sleep" in body
            keys = (
                [outer[2], *(keys if filling else ())] if outer and helps else keys * bool(filling)
            )
        if keys:
            break
    # Setting a.b also makes a true.
    keys = [key for key in keys if not any(other.startswith(f"{key}.") for other in keys)]
    return " and ".join(dict.fromkeys(x if x.startswith("global.") else prefix + x for x in keys))


def _is_absent(workload: Workload, path: Path) -> bool:
    for container in (*workload.pod.containers, *workload.pod.sidecars):
        if path == (*container.path, "lifecycle"):
            return container.hook is None
    return path[-1:] == ("readinessProbe",)


def _block_at(text: str, index: int) -> tuple[str, re.Match[str] | None]:
    """The key at `index` with all under it, and the plain `if` or `with` on the line above."""
    line_start = text.rfind("\n", 0, index) + 1
    # A directive may stand at any indentation, so only one that prints is taken to belong to it.
    deeper = rf".*(?:\n(?: {{{index - line_start + 1},}}\S|\s*(?={_PRINTS})).*){{0,20}}"
    block = re.compile(deeper).match(text, index)
    above = text[text.rfind("\n", 0, max(line_start - 1, 0)) + 1 : line_start]
    return block[0] if block else "", re.fullmatch(_GUARD, above)


def _printed(directive: str, guard: re.Match[str] | None) -> list[str]:
    """The one value that a directive prints. With several, which of them counts is not plain."""
    keys = re.findall(_VALUE, directive)
    if not keys and guard and guard[1] == "with":
        own = re.findall(r"(?<![\w$)])\.((?:\w+\.)*\w*)(?=[\s|)-]|$)", directive)
        if "include" not in directive or '"value" .' in directive:
            keys = [f"{guard[2]}.{key}".rstrip(".") for key in own]
    return keys if len(set(keys)) == 1 else []
