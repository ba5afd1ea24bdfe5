"""Releases: the local charts that Flux, Argo CD and helmfile deploy, each with its values."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from k8s_grace_engine.base.fields import dig, dig_text
from k8s_grace_engine.inventory import Named, Neighbour
from k8s_grace_engine.inventory.by_directory import nearest
from k8s_grace_engine.reading.known_kinds import group_of

from ..model.objects import ConfigMap, Deployer
from ..parsing.manifests import documents_in, read_file
from ..parsing.values import Document
from . import argo, flux
from .helmfile import helmfile
from .release import Deployed, Directory, Inline, NotLocal, Release

__all__ = ["Deployed", "Directory", "Inline", "Release", "releases_in"]

_ConfigMaps = dict[tuple[str, str], list[Named]]  # by namespace and name


def releases_in(
    deployers: Iterable[Deployer], helmfiles: Iterable[str], neighbours: Sequence[Neighbour]
) -> Iterator[Deployed]:
    """`neighbours` are those of the plain files."""
    config_maps: _ConfigMaps = defaultdict(list)
    for item in neighbours:
        if isinstance(item, Named) and item.reference.kind == "ConfigMap":
            config_maps[item.keys[0][0], item.reference.name].append(item)
    for deployer in deployers:
        try:
            for x in _deployed_by(deployer, config_maps):
                yield x._replace(built_by=deployer.built_by) if isinstance(x, Release) else x
        except NotLocal as why:
            yield why.about(deployer.unchecked(""))
    for path in helmfiles:
        yield from helmfile(path)


def _deployed_by(deployer: Deployer, config_maps: _ConfigMaps) -> Iterable[Deployed]:
    match group_of(deployer.value), deployer.value["kind"]:
        case "helm.toolkit.fluxcd.io", _:
            return [flux.helm_release(deployer, partial(_config_map, deployer, config_maps))]
        case "kustomize.toolkit.fluxcd.io", _:
            return [flux.kustomization(deployer)]
        case "argoproj.io", "Application":
            return argo.application(deployer, deployer.value)
        case "argoproj.io", _:
            return argo.application_set(deployer)
    return [deployer.unchecked("its controller fetches or renders what it deploys")]


def _config_map(deployer: Deployer, config_maps: _ConfigMaps, name: str) -> ConfigMap | None:
    """A neighbour keeps only short values, so a plain file is read again for this."""
    key = dig_text(deployer.value, "metadata", "namespace") or "default", name
    if deployer.config_maps is not None:
        return deployer.config_maps.get(key)
    if not (found := nearest(os.path.abspath(deployer.file), config_maps[key])):
        return None
    source = read_file(found.origin.file).source
    for document in documents_in(source.text):
        if isinstance(document, Document) and source.line_of(document.start) == found.origin.line:
            return ConfigMap(source.name, dig(document.value, "data"))
    return None
