"""The YAML and JSON files and templates under a directory, less what .gitignore leaves out."""

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ..files import decoded

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

KUSTOMIZATION_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_SUFFIXES = (".yaml", ".yml", ".json")
# Such as web.yaml.j2. They are never parsed, but may have to be listed as not checked.
_TOOLS = ("gotmpl", "tmpl", "tpl", "template", "j2", "jinja", "jinja2", "erb", "tftpl", "in")
TEMPLATE_SUFFIXES = (".jsonnet", *(f".{yaml}.{x}" for yaml in ("yaml", "yml") for x in _TOOLS))
_WALKED = (*_SUFFIXES, *TEMPLATE_SUFFIXES)


# An absolute directory with a separator at the end, and the patterns of its .gitignore.
_Ignores = tuple[str, "GitIgnoreSpec"]


def ancestors(path: str) -> Iterator[str]:
    """From the directory `path` up to its repository's root, or the file system's."""
    directory = os.path.abspath(path)
    while True:
        yield directory
        parent = os.path.dirname(directory)
        if parent == directory or os.path.exists(os.path.join(directory, ".git")):
            return
        directory = parent


def repository_of(directory: str) -> str | None:
    *_, top = ancestors(directory)
    return top if os.path.exists(os.path.join(top, ".git")) else None


def walk(directory: str, on_error: Callable[[OSError], None]) -> Iterator[str]:
    """Links to directories are not followed."""
    above = list(ancestors(directory))[:0:-1] if repository_of(directory) else []
    inherited = [ignores for parent in above for ignores in _ignores_in(parent)]
    absolute = os.path.join(os.path.abspath(directory), "")
    if any(_ignored(os.path.join(path, ""), inherited) for path in [*above, absolute[:-1]]):
        inherited = []  # naming an ignored directory overrules that
    pending = [("" if directory == "." else os.path.join(directory, ""), absolute, inherited)]
    while pending:
        prefix, absolute, ignores = pending.pop()
        try:
            entries = sorted(os.scandir(prefix or "."), key=lambda entry: entry.name)
        except OSError as error:
            on_error(error)
            continue
        ignores = [*ignores, *_ignores_in(absolute)]
        below = []
        for entry in entries:
            name = entry.name
            if entry.is_dir(follow_symlinks=False):
                if name != ".git" and not _ignored(absolute + name + os.sep, ignores):
                    below.append((prefix + name + os.sep, absolute + name + os.sep, ignores))
            elif name.lower().endswith(_WALKED) or name in KUSTOMIZATION_NAMES:
                is_file = os.path.isfile(entry) if entry.is_symlink() else entry.is_file()
                if is_file and not _ignored(absolute + name, ignores):
                    yield prefix + name
        pending += reversed(below)


def _ignores_in(directory: str) -> list[_Ignores]:
    path = os.path.join(directory, ".gitignore")
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return []
    from pathspec import GitIgnoreSpec

    with open(path, "rb") as file:
        lines = decoded(file.read()).splitlines()
    usable: list[Any] = []
    for line in lines:
        try:
            usable += GitIgnoreSpec.from_lines([line]).patterns
        except ValueError:
            continue  # git passes over a malformed pattern too
    return [(os.path.join(directory, ""), GitIgnoreSpec(usable))]


def _ignored(path: str, ignores: list[_Ignores]) -> bool:
    for directory, spec in reversed(ignores):  # the nearest file that has an opinion decides
        if path.startswith(directory) and path != directory:
            ignored = spec.check_file(path[len(directory) :]).include
            if ignored is not None:
                return ignored
    return False


def is_inside(path: str, root: str) -> bool:
    """Whether it is in the repository of `root`; with none, in `root` or the working directory."""
    repository = repository_of(root)
    tops = map(os.path.realpath, [repository] if repository else [root, "."])
    inside = tuple(top + os.sep for top in tops)
    return (os.path.realpath(path) + os.sep).startswith(inside)
