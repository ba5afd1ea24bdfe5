"""A local chart with the values that it is deployed with, and finding the files that they name."""

import json
import os
import re
from collections.abc import Sequence
from glob import glob
from typing import NamedTuple

from k8s_grace_engine.inventory import Origin, Reference

from ..inputs.directories import ancestors, repository_of
from ..model.objects import CHECKED_FIELDS, Unchecked
from ..parsing.manifests import read_file


class NotLocal(Exception):
    """The release cannot be rendered from this repository; the message says why."""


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

    @property
    def reference(self) -> Reference:
        file, line, kind, name, _ = self.written
        return Reference(kind, name, Origin(os.path.abspath(file), line))


def inline(values: object) -> list[Inline]:
    if isinstance(values, str):
        return [Inline(values)] if values.strip() else []
    return [Inline(json.dumps(values, ensure_ascii=False))] if values else []


def bears_on_findings(patches: object) -> bool:
    text = json.dumps(patches).replace("\\n", " ")
    return bool(re.search(CHECKED_FIELDS, text)) or ("HelmRelease" in text and "values" in text)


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
    return _name_in(url) in map(_name_in, remotes) if remotes and ":" in url else None


def _name_in(url: str) -> str:
    return re.split("[/:]", url.lower().rstrip("/").removesuffix(".git"))[-1]


def is_root(path: str) -> bool:
    """Every repository has one, so it shows nothing of which is meant."""
    return not path.strip("./")


def within(root: str, *steps: str) -> str:
    """A path that the repository names, which must not lead out of it. Raises NotLocal."""
    if "://" in steps[-1] or "\0" in "".join(steps):
        raise NotLocal(f"{steps[-1]} is not in this repository")
    path = os.path.normpath(os.path.join(root, *steps))
    tops = [repository_of(root)] if repository_of(root) else [root, "."]
    inside = tuple(os.path.join(os.path.realpath(top), "") for top in tops if top)
    if not (os.path.realpath(path) + os.sep).startswith(inside):
        raise NotLocal(f"{steps[-1]} lies outside this repository")
    return path


def matching(pattern: str, root: str) -> list[str]:
    """Raises NotLocal."""
    found = sorted(glob(pattern)) if "*" in pattern else [pattern]
    return [within(root, os.path.relpath(path, root)) for path in found]


def existing(paths: list[str], may_be_missing: bool) -> list[str]:
    """Raises NotLocal."""
    missing = [path for path in paths if not os.path.isfile(path)]
    if missing and not may_be_missing:
        raise NotLocal(f"its values file {missing[0]} is not there")
    return [path for path in paths if path not in missing]


def is_chart(directory: str) -> bool:
    return os.path.isfile(os.path.join(directory, "Chart.yaml"))


def assignment(name: str, value: object, as_text: bool = False) -> str:
    """For helm, which splits a value at commas unless it is a {list}."""
    text = value if isinstance(value, str) else json.dumps(value)
    if not re.fullmatch(r"\{.*\}", text):
        text = re.sub(r"(?<!\\),", r"\\,", text)
    return f"--set{'-string' * as_text}={name}={text}".replace("\0", "")
