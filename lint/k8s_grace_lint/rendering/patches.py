"""A kustomization's patches: which workload each is for, and whether it sets a field."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

from k8s_grace_engine.base.fields import Path, dig, dig_list, dig_text, dig_texts
from k8s_grace_engine.model.workload import Workload

from ..model.objects import CHECKED_FIELDS, LocatedWorkload, Manifest, Site
from ..model.outline import indexes_along
from ..model.source import Source
from ..parsing.manifests import documents_in, first_value
from ..parsing.values import Document
from .kustomizations import PATCH_KEYS, Kustomization


class Patch(NamedTuple):
    source: Source
    start: int
    end: int
    target: object  # as a kustomization writes one
    located: LocatedWorkload | None = None  # if it has the shape of a workload

    @property
    def bears_on_findings(self) -> bool:
        return re.compile(CHECKED_FIELDS).search(self.source.text, self.start, self.end) is not None

    def is_for(self, built: object, names: Collection[str]) -> bool:
        """`names` are those that the object has had so far: kustomize takes any of them."""
        target = self.target
        return (
            _matches(dig_text(target, "kind"), [dig_text(built, "kind")])
            and _matches(dig_text(target, "name"), names)
            and _selects(dig_text(target, "labelSelector"), built, "labels")
            and _selects(dig_text(target, "annotationSelector"), built, "annotations")
        )

    def site(self, built: Workload, path: Path) -> Site | None:
        if self.located:
            return same_field(self.located, built, path)
        # Inline or as JSON operations, a patch that sets a field spells all its keys, in order.
        text, at = self.source.text, self.start
        for key in (step for step in path if isinstance(step, str)):
            if not (found := re.compile(rf"\b{re.escape(key)}\b").search(text, at, self.end)):
                return None
            at = found.start()
        for container in (*built.pod.containers, *built.pod.sidecars):
            if path[: len(container.path)] == container.path:
                by_name = rf"name\W+{re.escape(container.name)}(?![\w-])"
                by_index = r"/{}/{}\b".format(*container.path[-2:])
                if not re.compile(f"{by_name}|{by_index}").search(text, self.start, self.end):
                    return None
        return Site(self.source, [self.start, *[at] * len(path)]) if path else None


def same_field(layer: LocatedWorkload, built: Workload, path: Path) -> Site:
    """Patches may reorder containers, so those are found by name."""
    theirs = layer.workload.pod
    for container in (*built.pod.containers, *built.pod.sidecars):
        if path[: len(container.path)] == container.path:
            same = [c for c in (*theirs.containers, *theirs.sidecars) if c.name == container.name]
            rest = path[len(container.path) :]
            return layer.site((*same[0].path, *rest) if same else container.path[:-1])
    return layer.site(path)


def patches_of(kustomization: Kustomization, read: Callable[[str], Manifest]) -> Iterator[Patch]:
    """In the order in which kustomize applies them."""
    own = read(kustomization.file).source
    document = next((d for d in documents_in(own.text) if isinstance(d, Document)), None)
    if document is None or not isinstance(document.value, dict):
        return

    def start_of(*path: str | int) -> int:
        return document.offset + indexes_along(document.outline, path)[-1]

    key_starts = [start_of(key) for key in document.outline]
    for key in PATCH_KEYS:
        if not (entries := dig_list(document.value, key)):
            continue
        end = min((at for at in key_starts if at > start_of(key)), default=len(own.text))
        spans = pairwise([*(start_of(key, n) for n in range(len(entries))), end])
        for entry, span in zip(entries, spans, strict=True):
            target = dig(entry, "target")
            if (file := kustomization.local(entry)) in kustomization.patches:
                yield from _in_file(read(str(file)), target)
            else:
                inline = entry if isinstance(entry, str) else dig_text(entry, "patch")
                yield Patch(own, *span, target or _own_target(first_value(inline)))


def _in_file(manifest: Manifest, target: object) -> Iterator[Patch]:
    source = manifest.source
    workloads = {entry.start: LocatedWorkload(source, entry) for entry in manifest.entries}
    documents = [found for found in documents_in(source.text) if isinstance(found, Document)]
    spans = pairwise([*(document.start for document in documents), len(source.text)])
    for document, (start, end) in zip(documents, spans, strict=True):
        own_target = target or _own_target(document.value)
        yield Patch(source, start, end, own_target, workloads.get(start))


def _own_target(patch: object) -> object:
    return {"kind": dig(patch, "kind"), "name": re.escape(dig_text(patch, "metadata", "name"))}


def _matches(pattern: str, values: Collection[str]) -> bool:
    try:
        return not pattern or any(re.fullmatch(pattern, value) for value in values)
    except re.error:  # Go's dialect
        return False


def _selects(selector: str, built: object, field: str) -> bool:
    """By its terms with = and != alone; any other is taken to hold."""
    values = dig_texts(built, "metadata", field)
    terms = re.findall(r"(?<![\w./-])([\w./-]+)\s*(!?)==?\s*([\w.-]*)", selector)
    return all((values.get(key) == value) != bool(negated) for key, negated, value in terms)
