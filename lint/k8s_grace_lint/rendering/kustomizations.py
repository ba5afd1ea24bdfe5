"""What kustomizations refer to, and so which of them are roots."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from k8s_grace_engine.base.fields import dig, dig_list, dig_text

from ..files import text_of
from ..inputs.directories import KUSTOMIZATION_NAMES, walk
from ..parsing.manifests import documents_in, first_value, read_file
from ..parsing.values import Document

# In the order in which kustomize applies them.
PATCH_KEYS = ("patchesStrategicMerge", "patches", "patchesJson6902")
_PLUGIN_KEYS = ("generators", "transformers", "validators")
_LOADING_KEYS = {
    *("resources", "bases", "components", "crds", "configurations", *PATCH_KEYS, *_PLUGIN_KEYS),
    *("path", "paths", "files", "env", "envs", "valuesFile", "additionalValuesFiles", "chartHome"),
    "targetFilePath",
}
_REMOTE = r"(?i)(?!file:)([a-z][a-z0-9+]*://|git::|[\w.-]+@[\w.-]+[:/]|github\.com[:/])\S+"


class Kustomization(NamedTuple):
    """All its paths are real paths."""

    file: str
    is_component: bool = False
    bases: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    patches: tuple[str, ...] = ()
    prefix: str = ""
    suffix: str = ""
    namespace: str = ""
    loads: tuple[str, ...] = ()  # every local file that it names, also for a generator or a plugin
    remote: tuple[str, ...] = ()  # what kustomize would download

    @property
    def reaches_out(self) -> bool:
        """Whether it loads a file that is not below it, which kustomize by default refuses."""
        return not all(x.startswith(os.path.dirname(self.file) + os.sep) for x in self.loads)

    def local(self, entry: object) -> str | None:
        """The file or directory that an entry of one of its lists names, if that exists."""
        name = entry if isinstance(entry, str) else dig_text(entry, "path")
        path = os.path.join(os.path.dirname(self.file), name)
        return os.path.realpath(path) if name and os.path.exists(path) else None


# The kustomizations that change an object, in turn.
Route = tuple[Kustomization, ...]


def file_in(directory: str) -> str | None:
    paths = (os.path.join(directory, name) for name in KUSTOMIZATION_NAMES)
    return next(filter(os.path.isfile, paths), None)


class Kustomizations:
    """Reads each kustomization once, by its directory."""

    def __init__(self) -> None:
        self._known: dict[str, Kustomization | None] = {}

    def at(self, directory: str) -> Kustomization | None:
        directory = os.path.realpath(directory)
        if directory not in self._known:
            file = file_in(directory)
            self._known[directory] = _read(file) if file else None
        return self._known[directory]

    def tree(self, directory: str) -> list[Kustomization]:
        """It and all that it builds on, outermost first."""
        found: dict[str, Kustomization] = {}
        pending = [directory]
        while pending:
            kustomization = self.at(pending.pop(0))
            if kustomization and kustomization.file not in found:
                found[kustomization.file] = kustomization
                pending += kustomization.bases
        return list(found.values())

    def files(self, directory: str) -> set[str]:
        tree = self.tree(directory)
        return {path for item in tree for path in (item.file, *item.resources, *item.patches)}

    def routes(self, directory: str) -> dict[str, list[Route]]:
        """By the file of each resource, the ways in which it comes to be in the output."""

        def gathered(
            path: str, given: list[tuple[str, Route]], above: Route
        ) -> list[tuple[str, Route]]:
            step = self.at(path)
            if step is None or step in above:
                return given
            # A Component also changes what its parent has gathered so far.
            kept, own = ([], given) if step.is_component else (given, [])
            own = [*own, *((file, ()) for file in step.resources)]
            for base in step.bases:
                own = gathered(base, own, (*above, step))
            return [*kept, *((file, (*route, step)) for file, route in own)]

        found: dict[str, list[Route]] = {}
        for file, route in gathered(directory, [], ()):
            found.setdefault(file, []).append(route)
        return found

    def roots(self, directories: Iterable[str]) -> list[str]:
        """Those that none of the others refers to, and that can be built alone."""
        trees = {os.path.realpath(directory): self.tree(directory) for directory in directories}
        trees = {path: tree for path, tree in trees.items() if tree and not tree[0].is_component}
        used = {item.file for tree in trees.values() for item in tree[1:]}
        return [path for path, tree in trees.items() if tree[0].file not in used]


def _read(file: str) -> Kustomization | None:
    value = first_value(read_file(file).source.text)
    if "fluxcd.io" in str(dig(value, "apiVersion")):
        return None  # Flux's own kind, in a file of the same name

    def existing(*keys: str) -> list[str]:
        entries = (entry for key in keys for entry in dig_list(value, key))
        return list(filter(None, map(Kustomization(file).local, entries)))

    parts = existing("resources", "bases", "components")
    names = list(_names_in(value, os.path.dirname(file)))
    paths = (os.path.join(os.path.dirname(file), name) for name in names)
    return Kustomization(
        file,
        dig(value, "kind") == "Component",
        tuple(filter(os.path.isdir, parts)),
        tuple(filter(os.path.isfile, parts)),
        tuple(filter(os.path.isfile, existing(*PATCH_KEYS))),
        dig_text(value, "namePrefix"),
        dig_text(value, "nameSuffix"),
        dig_text(value, "namespace"),
        loads=tuple(map(os.path.realpath, filter(_is_loaded, paths))),
        remote=tuple(name for name in names if re.fullmatch(_REMOTE, name)),
    )


def _is_loaded(path: str) -> bool:
    return os.path.exists(path) and not os.path.isdir(path)


def _names_in(value: object, directory: str, key: object = "", depth: int = 0) -> Iterator[str]:
    """All that may name a file, in a kustomization and in the configurations of its plugins."""
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _names_in(item, directory, inner, depth)
    elif isinstance(value, list):
        for item in value:
            yield from _names_in(item, directory, key, depth)
    elif isinstance(value, str) and key in _LOADING_KEYS and "\0" not in value:
        yield value.split("=", 1)[-1] if key == "files" else value
        if key in _PLUGIN_KEYS and not depth:
            path = os.path.join(directory, value)
            files = walk(path, lambda error: None) if os.path.isdir(path) else [path]
            for text in [value] if "\n" in value else map(text_of, filter(os.path.isfile, files)):
                parts = [x.value for x in documents_in(text) if isinstance(x, Document)]
                yield from _names_in(parts, directory, depth=1)
