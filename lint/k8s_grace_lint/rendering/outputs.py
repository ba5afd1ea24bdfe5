"""The objects beside the workloads in rendered output, moved to where they are written."""

from collections.abc import Callable, Iterator

from k8s_grace_engine.base.fields import dig, dig_text
from k8s_grace_engine.inventory import Neighbour, Origin, moved

from ..model.objects import ConfigMap, Deployer, Manifest
from ..model.source import Source
from ..parsing.manifests import documents_in
from ..parsing.values import Document

# From an object's kind, name and line in the output to the file and line that it is written at.
Tracer = Callable[[str, str, int], tuple[Source, int]]


def traced_neighbours(output: Manifest, trace: Tracer) -> Iterator[Neighbour]:
    for item in output.neighbours:
        kind, name, _ = item.reference
        source, line = trace(kind, name, item.origin.line)
        yield moved(item, Origin(source.path, line))


def traced_deployers(output: Manifest, trace: Tracer, built_by: str = "") -> Iterator[Deployer]:
    config_maps = dict(_config_maps(output, trace)) if output.deployers else {}
    for _, at, value, *_ in output.deployers:
        source, line = trace(value["kind"], dig_text(value, "metadata", "name"), at)
        yield Deployer(source.name, line, value, config_maps, built_by)


def _config_maps(output: Manifest, trace: Tracer) -> Iterator[tuple[tuple[str, str], ConfigMap]]:
    for document in documents_in(output.source.text):
        if isinstance(document, Document) and dig(document.value, "kind") == "ConfigMap":
            metadata = dig(document.value, "metadata")
            namespace, name = dig_text(metadata, "namespace"), dig_text(metadata, "name")
            source, _ = trace("ConfigMap", name, output.source.line_of(document.start))
            data = dig(document.value, "data")
            yield (namespace or "default", name), ConfigMap(source.name, data)
