"""What one input holds: workloads, their neighbours, and what could not be read."""

import marshal
import re
import sys
from bisect import bisect
from collections.abc import Iterable, Iterator

from k8s_grace_engine.base.fields import dig_list, dig_text, is_placeholder
from k8s_grace_engine.base.spelling import closest, shown
from k8s_grace_engine.inventory import Neighbour, Origin, neighbours_in
from k8s_grace_engine.model.workload import Workload
from k8s_grace_engine.reading.kinds import workloads_in
from k8s_grace_engine.reading.known_kinds import KINDS, group_of

from ..files import MAX_FILE_BYTES, decoded, read_bytes
from ..model.objects import DEPLOYERS, Deployer, Entry, Manifest, Problem
from ..model.source import Source
from .errors import Unreadable
from .stream import parse, spans, spans_holding, without_surrogates
from .templates import is_template, templates_in
from .values import Builder, Document

_LOOKS_LIKE_KUBERNETES = (
    r"""(?im)(?:^|[{,])[ \t-]{0,99}["']?(?:apiVersion["']?\s*:"""
    rf"""|kind["']?\s*:\s*["']?(?:{"|".join(sorted({kind for _, kind in KINDS}))})\b)"""
)
_CORE_GROUPS = ("", "apps", "batch")


def read_file(name: str, named: bool = True) -> Manifest:
    """A file that was only found, not `named`, is at fault only if it looks like a manifest."""
    try:
        with open(name, "rb", buffering=0) as file:
            data = read_bytes(file)
    except OSError as error:
        return refused(name, error.strerror or str(error))
    if len(data) > MAX_FILE_BYTES and not named and not _is_manifest(decoded(data[: 1 << 16])):
        return Manifest(Source(name, ""), False)
    return read_data(name, data, named)


def read_data(name: str, data: bytes, named: bool = True) -> Manifest:
    if len(data) > MAX_FILE_BYTES:
        return refused(name, "its size is past the limit of 64 MiB")
    return read_text(Source(name, decoded(data)), named)


def refused(name: str, cause: str) -> Manifest:
    return Manifest(Source(name, ""), True, problems=[Problem(name, 1, cause)])


def read_text(source: Source, named: bool = True) -> Manifest:
    text = source.text
    if not named and "apiVersion" not in text and not _is_manifest(text):
        return Manifest(source, False)
    found, errors, strays = _objects_in(source)
    if any(is_template(text, error) for error in errors):
        if not (found.is_kubernetes or _is_manifest(text)):
            return Manifest(source, False)
        return _less_templates(found, [error.index for error in errors], named)
    if not found.is_kubernetes and not (errors and (named or _is_manifest(text))):
        return Manifest(source, False)
    if not (errors or strays):
        return found
    errors = sorted(errors + (strays if found.is_kubernetes else []), key=lambda error: error.index)
    problems = [Problem(source.name, source.line_of(e.index), e.cause) for e in errors]
    return found._replace(is_kubernetes=True, problems=problems)


def _objects_in(source: Source) -> tuple[Manifest, list[Unreadable], list[Unreadable]]:
    """What can be read, what cannot, and the documents that are at fault only beside objects."""
    entries: list[Entry] = []
    neighbours: list[Neighbour] = []
    deployers: list[Deployer] = []
    passed_over: list[str] = []
    errors: list[Unreadable] = []
    strays: list[Unreadable] = []
    has_objects = False
    for found in documents_in(source.text):
        if isinstance(found, Unreadable):
            errors.append(found)
        elif mistake := _mistaken_kind(found.value):
            errors.append(Unreadable(mistake, found.start))
        elif not _is_object(found.value):
            strays.append(Unreadable("this document has no apiVersion and kind", found.start))
        else:
            has_objects, value, line = True, found.value, source.line_of(found.start)
            neighbours += (near := neighbours_in(value, Origin(source.path, line)))
            if (group_of(value), value["kind"]) in DEPLOYERS:
                deployers.append(Deployer(source.name, line, value))
            elif workloads := workloads_in(value):
                entries += _entries(found, workloads)
            elif not near:
                passed_over.append(sys.intern(value["kind"]))
    manifest = Manifest(source, has_objects, entries, neighbours, (), deployers, passed_over)
    return manifest, errors, strays


def _less_templates(found: Manifest, unread: list[int], named: bool) -> Manifest:
    """A document that parses may still lack whatever a directive on a line of its own would add."""
    templates = list(templates_in(found.source, unread))
    starts = [start for start, _, _ in templates]

    def is_whole(entry: Entry) -> bool:
        before = bisect(starts, entry.start)
        return not before or entry.start >= templates[before - 1][1]

    listed = [what for _, _, what in templates if what]
    return found._replace(
        is_kubernetes=True,
        entries=list(filter(is_whole, found.entries)),
        templates=[what._replace(severity="warning") for what in listed] if named else listed,
    )


def documents_in(text: str, around: Iterable[int] | None = None) -> Iterator[Document | Unreadable]:
    """Every document that is not empty, with Lists and OpenShift Templates opened.

    With `around`, only from between the separators on either side of those indexes.
    """
    text = without_surrogates(text)
    builder = Builder(len(text))
    try:
        for start, end in spans(text) if around is None else spans_holding(text, around):
            try:
                yield from _opened(parse(text, start, end, builder.documents))
            except Unreadable as error:
                yield error  # the documents after it can still be read
    except Unreadable as error:
        yield error


def first_value(text: str) -> object:
    """Of a file that is no manifest, such as Chart.yaml; None if it cannot be read."""
    return next((item.value for item in documents_in(text) if isinstance(item, Document)), None)


def _opened(documents: Iterator[Document]) -> Iterator[Document]:
    bare: list[Document] = []  # the items of a PodList get their kind from the list
    for document in documents:
        value = document.value
        if document.in_list and isinstance(value, dict) and "kind" not in value:
            bare.append(document)
        elif document.in_list or not isinstance(value, dict):
            if value is not None:
                yield document
        elif "items" in value and dig_text(value, "kind").endswith("List"):
            given = {"apiVersion": value.get("apiVersion"), "kind": value["kind"][:-4] or None}
            yield from (item._replace(value={**given, **item.value}) for item in bare)
            bare = []
        elif value.get("kind") == "Template" and dig_list(value, "objects"):
            marks = document.outline["objects"][1]
            for item, (index, outline) in zip(value["objects"], marks, strict=True):
                yield Document(item, outline, document.offset, document.offset + index, True)
        else:
            bare = []
            yield document


def _entries(document: Document, workloads: list[Workload]) -> list[Entry]:
    if "test" in dig_text(document.value, "metadata", "annotations", "helm.sh/hook"):
        return []
    packed = marshal.dumps(document.outline)
    return [Entry(workload, document.start, document.offset, packed) for workload in workloads]


def _is_object(value: object) -> bool:
    return bool(dig_text(value, "kind") and dig_text(value, "apiVersion"))


def _mistaken_kind(value: object) -> str | None:
    """Why kubectl would refuse what is plainly meant as a workload, and we would pass it by."""
    if isinstance(value, list) and any(_is_object(item) and workloads_in(item) for item in value):
        return "kubectl takes no bare list of objects; use kind: List, or separate documents"
    if not isinstance(value, dict) or not isinstance(value.get("spec"), dict):
        return None
    kind, version = dig_text(value, "kind"), dig_text(value, "apiVersion")
    group = group_of(value)
    if kind and version and ((group, kind) in KINDS or kind == "Service" or "." in group):
        return None
    if not any(key in value["spec"] for key in ("containers", "template", "jobTemplate")):
        return None
    if not (kind or version) or is_placeholder(kind) or is_placeholder(version):
        return None
    if not (kind and version):
        return f"this object has no {'apiVersion' if kind else 'kind'}"
    if group not in _CORE_GROUPS:
        return None
    groups = {name: known for known, name in reversed(KINDS) if known in _CORE_GROUPS}
    cause = f"{shown(version)} has no kind {shown(kind)}"
    if meant := closest(kind, groups):
        cause += f"; did you mean {meant} in {f'{groups[meant]}/v1'.lstrip('/')}?"
    return cause


def _is_manifest(text: str) -> bool:
    text = text.replace("\0", "")
    lowered = text.lower()
    if "apiversion" not in lowered and "kind" not in lowered:
        return False
    # Chart.yaml and others have an apiVersion too, but no kind and no metadata.
    return bool(re.search(_LOOKS_LIKE_KUBERNETES, text)) and (
        "kind" in lowered or "metadata" in lowered
    )
