"""Typed access to an object's fields, noting those that the API server would refuse or drop."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from .spelling import closest, shown

Path = tuple[str | int, ...]
Object = dict[str, Any]

# What envsubst, OpenShift, kustomize, Go and Jinja templates and sed scripts fill in later.
_PLACEHOLDER = re.compile(
    r"\$[{(A-Za-z_]|\{\{|\{%|<%|__\w+__(?!\()|<[\w -]+>|[@#]\{|[@%]\w+[@%]|^\(\(|^%\{"
)


def is_placeholder(value: object) -> bool:
    return isinstance(value, str) and _PLACEHOLDER.search(value[:1000]) is not None


class Fault(NamedTuple):
    path: Path
    message: str
    help: str
    container: str | None = None
    meant: str = ""  # the field that a misplaced or misspelled key was meant to be
    dangling: bool = False  # it names something that is missing, which a patch may leave out


class Shape(NamedTuple):
    """The keys of one kind of mapping."""

    name: str
    read: frozenset[str]  # those that we read, and so watch for misspellings
    known: frozenset[str]
    elsewhere: Mapping[str, str]  # key -> where it belongs


def shape(name: str, read: str, others: str = "", **elsewhere: str) -> Shape:
    return Shape(name, frozenset(read.split()), frozenset(f"{read} {others}".split()), elsewhere)


class Fields:
    """Reads fields. A value of the wrong type counts as absent, and leaves a fault."""

    def __init__(self) -> None:
        self.faults: list[Fault] = []
        self.container: str | None = None
        # Containers or ports were a placeholder, or of the wrong type: anything may be there.
        self.incomplete = False

    def fault(self, path: Path, message: str, advice: str, meant: str = "") -> None:
        self.faults.append(Fault(path, message, advice, self.container, meant))

    def dangling(self, path: Path, message: str, advice: str) -> None:
        self.faults.append(Fault(path, message, advice, self.container, dangling=True))

    def mistyped(self, path: Path, value: object, wanted: str) -> None:
        if is_placeholder(value):
            return
        name = path[-1] if isinstance(path[-1], str) else f"each item of {path[-2]}"
        advice = f"write {wanted}"
        if wanted == "text" and not isinstance(value, dict | list):
            advice = "put it in quotes"
        self.fault(path, f"{name} must be {wanted}, not {shown(value)}", advice)

    def mapping(self, parent: Object, path: Path, key: str) -> Object:
        value = parent.get(key)
        if isinstance(value, dict):
            return value
        if value is not None:
            self.mistyped((*path, key), value, "a mapping")
        return {}

    def sequence(self, parent: Object, path: Path, key: str) -> list[Any]:
        value = parent.get(key)
        if isinstance(value, list):
            return value
        if value is not None:
            self.mistyped((*path, key), value, "a list")
        return []

    def mappings(self, parent: Object, path: Path, key: str) -> list[tuple[Path, Object]]:
        found: list[tuple[Path, Object]] = []
        if parent.get(key) is None:
            return found
        self.incomplete |= not isinstance(parent[key], list)
        for index, item in enumerate(self.sequence(parent, path, key)):
            if isinstance(item, dict):
                found.append(((*path, key, index), item))
            elif item is not None:
                self.incomplete = True
                self.mistyped((*path, key, index), item, "a mapping")
        return found

    def text(self, parent: Object, path: Path, key: str) -> str:
        value = parent.get(key)
        if isinstance(value, str):
            return value
        if value is not None:
            self.mistyped((*path, key), value, "text")
        return ""

    def texts(self, parent: Object, path: Path, key: str) -> tuple[str, ...]:
        """A list of text. A number stands for its digits, which is what its author meant."""
        items = self.sequence(parent, path, key)
        if not items or all(isinstance(item, str) for item in items):
            return tuple(items)
        for index, item in enumerate(items):
            if item is not None and not isinstance(item, str):
                self.mistyped((*path, key, index), item, "text")
        return tuple(str(item) if isinstance(item, str | int | float) else "" for item in items)

    def integer(self, parent: Object, path: Path, key: str) -> int | None:
        value = parent.get(key)
        number = whole(value)
        if number is None and value is not None:
            self.mistyped((*path, key), value, "a whole number with no quotes or unit")
        return number

    def check_keys(self, mapping: Object, path: Path, expected: Shape) -> None:
        if mapping.keys() <= expected.known:
            return
        for key in mapping:
            if key in expected.known:
                continue
            if proper := expected.elsewhere.get(key):
                message = f"{key} is not a field of {expected.name}: it is refused, or dropped"
                self.fault((*path, key), message, f"move it to {proper}", key)
            elif meant := _meant(key[:80], expected.read):
                message = (
                    f"{shown(key)} is not a field of {expected.name}: it is refused, or dropped"
                )
                self.fault((*path, key), message, f"write {meant}", meant)


def whole(value: object) -> int | None:
    """`value` as the API server's integer fields take it: 30 or 30.0, but not true or "30"."""
    if type(value) is float and value.is_integer():
        value = int(value)
    return value if type(value) is int and -(2**63) <= value < 2**63 else None


def dig(value: object, *path: str | int) -> Any:
    """What stands at `path`, or None: for fields whose faults are not ours to report."""
    for key in path:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, int) and key < len(value):
            value = value[key]
        else:
            return None
    return value


def dig_text(value: object, key: str | int, *more: str | int) -> str:
    found = value.get(key) if type(value) is dict and not more else dig(value, key, *more)
    return found if isinstance(found, str) else ""


def dig_list(value: object, key: str | int, *more: str | int) -> list[Any]:
    found = value.get(key) if type(value) is dict and not more else dig(value, key, *more)
    return found if isinstance(found, list) else []


def dig_texts(value: object, *path: str | int) -> dict[str, str]:
    """Labels, annotations or a selector."""
    found = dig(value, *path)
    if not (found and isinstance(found, dict)):
        return {}
    return {key: item if isinstance(item, str) else _label(item) for key, item in found.items()}


def _label(value: object) -> str:
    return str(value).lower() if isinstance(value, int | float) else ""


@lru_cache(maxsize=256)
def _meant(key: str, read: frozenset[str]) -> str | None:
    # Close enough for a slip of one or two letters, and too close for any real field of today.
    return closest(key.replace("-", "").replace("_", ""), read, cutoff=0.88)
