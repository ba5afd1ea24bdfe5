"""What overlays build once --fix has edited their resources, mostly without building them again."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache

from k8s_grace_engine.base.fields import Path
from k8s_grace_engine.model.workload import GRACE, Workload
from k8s_grace_engine.planning.edits import Edit, anchored

from ..files import text_of
from ..model.edited import edited
from ..model.objects import Build, LocatedWorkload, Renders
from ..model.source import Source
from ..parsing.manifests import first_value, read_text
from .kustomizations import Kustomizations

# kustomize merges the containers of these by name, and replaces those of any other kind.
_MERGED_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Pod")
# An overlay with none of this hands on a new hook and grace period as they are written.
_MAY_INTERFERE = (
    rf"lifecycle|{GRACE}|\$(patch\W+replace|retainKeys)|replacements|transformers|openapi|"
    r"configurations|/spec(/template(/spec(/containers(/\d+)?)?)?)?(?![\w/])"
)


def follow_edits(
    renders: Renders, files: Collection[str], fixed: Iterable[tuple[LocatedWorkload, list[Edit]]]
) -> None:
    """Brings `renders` up to date with `files`. Each edit's path is that of the written object."""
    changed, known = set(map(os.path.realpath, files)), Kustomizations()
    by_output: dict[Source, dict[int, list[Edit]]] = defaultdict(dict)
    for built, edits in fixed:
        if written := built.origin.entry:
            moved = [
                x._replace(path=_moved(x.path, written.workload, built.workload)) for x in edits
            ]
            by_output[built.source][built.entry.start] = [x for x in moved if x.path]

    @cache
    def may_interfere(file: str) -> bool:
        return re.search(_MAY_INTERFERE, text_of(file)) is not None

    for root, build in list(renders.overlays.items()):
        if not isinstance(build, Build) or changed.isdisjoint(known.files(root)):
            continue
        layers = (path for item in known.tree(root) for path in (item.file, *item.patches))
        edits_in = by_output[build.output.source]
        if any(map(may_interfere, layers)) or not _is_traced(build, edits_in):
            del renders.overlays[root]
        else:
            text = _with_edits(build.output.source.text, edits_in)
            output = read_text(Source(build.output.source.name, text))
            renders.overlays[root] = Build(output, build.outer)


def _is_traced(build: Build, starts: Collection[int]) -> bool:
    """Whether it is known of each workload in the output whether it was edited."""
    return build.objects is not None and all(
        x.origin.entry and (x.entry.start not in starts or x.workload.kind in _MERGED_KINDS)
        for x in build.objects.workloads
    )


def _moved(path: Path, written: Workload, built: Workload) -> Path:
    """An overlay may reorder the containers. Empty if it has taken this one away."""
    for container in written.pod.containers:
        if path[: len(container.path)] == container.path:
            same = [x.path for x in built.pod.containers if x.name == container.name]
            return (*same[0], *path[len(container.path) :]) if same else ()
    return path


def _with_edits(text: str, edits: dict[int, list[Edit]]) -> str:
    """Nobody sees this text, so an edited document need not keep its form."""
    documents, start = text.split("\n---\n"), 0
    for number, document in enumerate(documents):
        if start in edits:
            value = first_value(document + "\n")
            made = [anchored(edit, value) for edit in edits[start] if isinstance(value, dict)]
            documents[number] = json.dumps(edited(value, made))
        start += len(document) + len("\n---\n")
    return "\n---\n".join(documents)
