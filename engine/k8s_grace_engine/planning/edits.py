"""A budget as edits: "set this path to this value"."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..base.fields import Object, Path, dig, dig_list, dig_text
from ..hooks.agent import agent_command, follow_command
from ..model.workload import Pod
from .budget import Budget


class Edit(NamedTuple):
    path: Path
    value: object


def sleep_handler(seconds: int, native: bool) -> Object:
    if native:
        return {"sleep": {"seconds": seconds}}
    return {"exec": {"command": ["sleep", str(seconds)]}}


def edits_for(pod: Pod, budget: Budget, native: bool) -> list[Edit]:
    edits = [
        Edit(
            (*container.path, "lifecycle", "preStop"),
            {"exec": {"command": follow_command(seconds, budget.usual_grace)}}
            if budget.usual_grace
            else sleep_handler(seconds, native),
        )
        for container, seconds in budget.sleeps
    ]
    edits += [
        Edit((*container.path, "lifecycle", "preStop"), {"exec": {"command": agent_command(call)}})
        for container, call in budget.agents
    ]
    if budget.grace is not None and budget.grace != pod.grace:
        edits.append(Edit(pod.grace_path, budget.grace))
    return edits


def appending(document: Object, path: Path, items: Sequence[Object]) -> list[Edit]:
    present = dig(document, *path)
    if not isinstance(present, list):
        return [Edit(path, list(items))] if items else []
    return [Edit((*path, len(present) + offset), item) for offset, item in enumerate(items)]


def setting_variables(
    document: Object, container: Path, values: Mapping[str, str], more: Sequence[Object] = ()
) -> list[Edit]:
    """Of two entries with one name, the later counts and is changed. `more` is added as it is."""
    path = (*container, "env")
    entries = dig_list(document, *path)
    last = {dig_text(entry, "name"): index for index, entry in enumerate(entries)}
    edits, new = [], []
    for name, value in values.items():
        if name not in last or dig(entries[last[name]], "valueFrom"):
            new.append({"name": name, "value": value})
        elif dig(entries[last[name]], "value") != value:
            edits.append(Edit((*path, last[name], "value"), value))
    return edits + appending(document, path, [*new, *more])


def anchored(edit: Edit, document: Object) -> Edit:
    """The same edit, made at the first step of its path that `document` lacks."""
    parent: Any = document
    path = edit.path
    for depth, following in enumerate(path[1:]):
        child = parent.get(path[depth]) if isinstance(parent, dict) else parent[path[depth]]
        if not isinstance(child, list if type(following) is int else dict):
            value = edit.value
            for inner in reversed(path[depth + 1 :]):
                value = {inner: value}
            return Edit(path[: depth + 1], value)
        parent = child
    return edit
