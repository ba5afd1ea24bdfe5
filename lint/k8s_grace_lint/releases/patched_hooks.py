"""The workloads whose hooks Flux or Argo CD may patch as they deploy a directory.

Such a workload may have a hook that its file does not show, and Kubernetes refuses a second one.
"""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from k8s_grace_engine.base.fields import dig, dig_list, dig_text

from ..files import text_of
from ..inputs.directories import is_inside, walk
from ..model.objects import CHECKED_FIELDS, Deployer, LocatedWorkload
from ..parsing.manifests import documents_in
from ..parsing.values import Document
from .release import root_for


class Patched(NamedTuple):
    directory: str  # its real path
    name: str  # of the workload; "" for any

    def covers(self, located: LocatedWorkload) -> bool:
        file = os.path.realpath(located.built_by or located.source.name)
        if located.place or not file.startswith(self.directory + os.sep):
            return False
        written = located.origin.entry or located.entry
        return self.name in ("", located.workload.name, written.workload.name)


def patched_by(deployers: Iterable[Deployer]) -> Iterator[Patched]:
    for deployer in deployers:
        for path, options in _builds(deployer):
            if (dig(options, "patches") or dig(options, "components")) and (
                root := root_for(deployer.file, path)
            ):
                directory = os.path.realpath(os.path.join(root, path.lstrip("/")))
                yield from (Patched(directory, name) for name in _names(options, directory, root))


def _builds(deployer: Deployer) -> list[tuple[str, object]]:
    """Each path, with the fields of a kustomization that the deployer lays over it."""
    spec = deployer.value.get("spec")
    if deployer.value["kind"] == "Kustomization":
        return [(dig_text(spec, "path") or ".", spec)]
    spec = dig(spec, "template", "spec") or spec
    sources = dig_list(spec, "sources") or [dig(spec, "source")]
    return [(dig_text(source, "path"), dig(source, "kustomize")) for source in sources]


def _names(options: object, directory: str, root: str) -> Iterator[str]:
    for entry in dig_list(options, "patches"):
        if not re.search(CHECKED_FIELDS, patch := dig_text(entry, "patch")):
            continue
        if target := dig(entry, "target"):  # whose name may be a pattern
            yield name if re.fullmatch(r"[\w-]+", name := dig_text(target, "name")) else ""
        else:
            for part in documents_in(patch):
                yield dig_text(part.value, "metadata", "name") if type(part) is Document else ""
    for component in map(str, dig_list(options, "components")):
        if os.path.isdir(path := os.path.join(directory, component)) and is_inside(path, root):
            texts = map(text_of, walk(path, lambda error: None))
            if any(re.search(CHECKED_FIELDS, text) for text in texts):
                yield ""
