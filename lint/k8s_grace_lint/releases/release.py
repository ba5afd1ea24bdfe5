"""A local chart with the values that it is deployed with, and finding the files that they name."""

import json
import os
import re
from collections.abc import Collection, Sequence
from glob import glob
from typing import NamedTuple

from k8s_grace_engine.inventory import Origin, Reference

from ..inputs.directories import ancestors, is_inside, repository_of
from ..model.objects import Scope, Unchecked
from ..parsing.manifests import read_file

UNKNOWN = "${unknown}"  # to the rules, a placeholder
_EMPTY: tuple[object, ...] = (None, "", [], {})


class NotLocal(Exception):
    """The release cannot be rendered from this repository; the message says why."""

    def about(self, written: Unchecked) -> Unchecked:
        return written._replace(reason=str(self))


class Broken(NotLocal):
    """Nor can what deploys the release render it."""

    def about(self, written: Unchecked) -> Unchecked:
        return written._replace(
            reason=str(self), help="add the file, or correct its name", severity="error"
        )


class Inline(NamedTuple):
    """Values that are in no file of their own."""

    text: str


class Release(NamedTuple):
    written: Unchecked  # where it is, with no reason yet
    chart: str
    name: str
    namespace: str
    values: Sequence[str | Inline]  # files, and texts; the later wins
    flags: Sequence[str] = ()
    lacks: str = ""  # what is left out, and may change the outcome
    built_by: str = ""  # the kustomization that gave it its final form
    own_values: bool = True  # False: the chart's values.yaml does not count
    variant: str = ""  # tells it from the other releases that are written in the same place
    config_map_files: Sequence[str] = ()  # the real paths of those that gave it values

    @property
    def is_whole(self) -> bool:
        """Whether helm gets all that it gets in the cluster, with no variable still to fill in.

        Only a manifest can have one: a values file goes to helm as it is written.
        """
        texts = [x.text for x in self.values if isinstance(x, Inline)]
        return not self.lacks and not any("${" in text for text in (*texts, *self.flags))

    @property
    def scope(self) -> Scope:
        path = os.path.dirname(self.built_by) or "." if self.built_by else self.written.file
        return Scope(path, f"{self.written.kind} {self.written.name} {self.variant}".rstrip())

    @property
    def reference(self) -> Reference:
        file, line, kind, name, *_ = self.written
        return Reference(kind, name, Origin(os.path.abspath(file), line))


class Directory(NamedTuple):
    """Manifests or an overlay of this repository, which are checked where they lie."""

    written: Unchecked
    path: str


Deployed = Release | Directory | Unchecked


def other_keys(value: object, understood: Collection[str], prefix: str = "") -> list[str]:
    """The keys that are set and are not understood. Any of them may change what is deployed."""
    items = value.items() if isinstance(value, dict) else ()
    return [f"{prefix}{key}" for key, item in items if key not in understood and item not in _EMPTY]


def listed(unseen: Sequence[str], keys: Sequence[str]) -> str:
    """For the words "it is checked without"."""
    return " and ".join([*unseen, *[f"its {', '.join(keys)}"] * bool(keys)])


def inline(values: object) -> list[Inline]:
    if isinstance(values, str):
        return [Inline(values)] if values.strip() else []
    return [Inline(json.dumps(values, ensure_ascii=False))] if values else []


def root_for(file: str, path: str) -> str | None:
    """The directory from which a source's `path` counts, if it is in this checkout.

    That is the repository's root. A copy of a repository may also lie inside another, or in none.
    """
    if not path or "\0" in path:
        return None
    above = list(ancestors(os.path.dirname(file)))
    in_repository = repository_of(above[0]) is not None
    for root in above[::-1] if in_repository else above:
        if os.path.exists(os.path.join(root, path.lstrip("/"))):
            return root if os.path.isabs(file) else os.path.relpath(root)
    return None


def is_this_repository(url: str, root: str) -> bool | None:
    """By the names of git's remotes, since a fork keeps its name. None if they do not show."""
    config = os.path.join(root, ".git", "config")
    text = read_file(config, named=False).source.text if os.path.isfile(config) else ""
    remotes = re.findall(r"(?m)^\s*url = (\S+:\S+)", text)
    return name_in(url) in map(name_in, remotes) if remotes and ":" in url else None


def name_in(url: str) -> str:
    return re.split("[/:]", url.lower().rstrip("/").removesuffix(".git"))[-1]


def is_root(path: str) -> bool:
    """Every repository has one, so it shows nothing of which is meant."""
    return not path.strip("./")


def within(root: str, *steps: str) -> str:
    """A path that the repository names, which must not lead out of it. Raises NotLocal."""
    if "://" in steps[-1] or "\0" in "".join(steps):
        raise NotLocal(f"{steps[-1]} is not in this repository")
    path = os.path.normpath(os.path.join(root, *steps))
    if not is_inside(path, root):
        raise NotLocal(f"{steps[-1]} lies outside this repository")
    return path


def is_pattern(name: str) -> bool:
    return re.search(r"[*?[]", name) is not None


def matching(pattern: str, root: str) -> list[str]:
    """Raises NotLocal."""
    found = [pattern]
    if is_pattern(pattern) and not os.path.exists(pattern):
        matches = glob(pattern.replace("[^", "[!"), recursive=True, include_hidden=True)
        # A directory's own files come before those of its subdirectories.
        found = sorted(matches, key=lambda x: (x.split(os.sep)[:-1], x)) or found
    return [within(root, os.path.relpath(path, root)) for path in found]


def existing(paths: list[str], may_be_missing: bool) -> list[str]:
    """Raises NotLocal."""
    missing = [path for path in paths if not os.path.isfile(path)]
    if missing and not may_be_missing:
        raise Broken(f"its values file {missing[0]} is not there")
    return [path for path in paths if path not in missing]


def is_chart(directory: str) -> bool:
    return os.path.isfile(os.path.join(directory, "Chart.yaml"))


def assignment(name: str, value: object, as_text: bool = False) -> str:
    """For helm, which splits a value at commas unless it is a {list}."""
    text = value if isinstance(value, str) else json.dumps(value)
    if not re.fullmatch(r"\{.*\}", text):
        text = re.sub(r"(?<!\\),", r"\\,", text)
    return f"--set{'-string' * as_text}={name}={text}".replace("\0", "")
