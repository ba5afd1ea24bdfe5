"""Argo CD's Application and ApplicationSet."""

import os
import re
from collections.abc import Iterator
from glob import escape, glob

from k8s_grace_engine.base.fields import dig, dig_list, dig_text

from ..model.objects import Deployer, Unchecked
from .release import (
    NotLocal,
    Release,
    assignment,
    bears_on_findings,
    existing,
    inline,
    is_chart,
    is_root,
    is_this_repository,
    matching,
    root_for,
    within,
)


def application(deployer: Deployer, value: object) -> Iterator[Release | Unchecked]:
    """`value` is the Application: the deployer's own, or one that it generates."""
    spec = dig(value, "spec")
    single = dig(spec, "source") or dig(spec, "sourceHydrator", "drySource")
    for source in dig_list(spec, "sources") or [single]:
        try:
            if release := _release(deployer, value, source):
                yield release
        except NotLocal as why:
            yield deployer.unchecked(str(why))


def application_set(deployer: Deployer) -> Iterator[Release | Unchecked]:
    """Only a list generator can be run with no cluster and no network."""
    generators = dig_list(deployer.value, "spec", "generators")
    template = dig(deployer.value, "spec", "template")
    has_patch = dig(deployer.value, "spec", "templatePatch")
    if has_patch or not generators or not all(dig(x, "list", "elements") for x in generators):
        yield deployer.unchecked("Argo CD generates its Applications")
        return
    for element in (x for item in generators for x in dig_list(item, "list", "elements")):
        filled = _filled(template, element)
        if "{{" in repr([dig(filled, "spec", key) for key in ("source", "sources")]):
            yield deployer.unchecked("its template does more than fill in a list's values")
        else:
            yield from application(deployer, filled)


def _filled(value: object, element: object) -> object:
    def parameter(found: re.Match[str]) -> str:
        given = dig(element, *found[1].split("."))
        return str(given) if type(given) in (str, int) else found[0]

    if isinstance(value, dict):
        return {key: _filled(item, element) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, element) for item in value]
    if isinstance(value, str):
        return re.sub(r"\{\{ *\.?([\w.-]+) *\}\}", parameter, value)
    return value


def _release(deployer: Deployer, value: object, source: object) -> Release | None:
    """None if it is a directory of this repository, which is checked where it lies."""
    path, url = dig_text(source, "path"), dig_text(source, "repoURL")
    if chart := dig_text(source, "chart"):
        raise NotLocal(f"its chart {chart} is in {url}, and not in this repository")
    if dig(source, "ref") and not path:
        return None  # it only lends files to another source
    if not source:
        raise NotLocal("it names no source")
    root = root_for(deployer.file, path or ".")
    if url.startswith("oci://") or not root or is_this_repository(url, root) is False:
        raise NotLocal(f"its path {path} is in {url}, and not in this repository")
    if dig(source, "plugin") is not None:
        raise NotLocal("a plugin renders it")
    if not is_chart(directory := within(root, path.lstrip("/"))):
        if bears_on_findings(dig(source, "kustomize")):
            raise NotLocal(f"{path} is checked without its patches")
        if glob(os.path.join(escape(directory), "*.jsonnet")):
            raise NotLocal("Jsonnet renders it")
        if is_root(path) and not is_this_repository(url, root):
            raise NotLocal(f"nothing shows that {url} is this repository")
        return None

    def located(name: str) -> str:
        from_root = re.match(r"/|\$[\w-]+/", name)
        return (
            within(root, name[from_root.end() :])
            if from_root
            else within(root, path.lstrip("/"), name)
        )

    helm = dig(source, "helm")
    files = [x for name in dig_list(helm, "valueFiles") for x in matching(located(str(name)), root)]
    flags = [
        assignment(
            dig_text(item, "name"), dig(item, "value") or "", dig(item, "forceString") is True
        )
        for item in dig_list(helm, "parameters")
    ]
    flags += [
        assignment(dig_text(item, "name"), "${file}") for item in dig_list(helm, "fileParameters")
    ]
    flags += [f"--api-versions={version}" for version in dig_list(helm, "apiVersions")]
    flags += [f"--kube-version={x}" for x in [dig_text(helm, "kubeVersion")] if x]
    flags += ["--skip-schema-validation"] * (dig(helm, "skipSchemaValidation") is True)
    return Release(
        deployer.unchecked(""),
        directory,
        dig_text(helm, "releaseName") or dig_text(value, "metadata", "name"),
        dig_text(helm, "namespace") or dig_text(value, "spec", "destination", "namespace"),
        [
            *existing(files, dig(helm, "ignoreMissingValueFiles") is True),
            *inline(dig(helm, "valuesObject") or dig(helm, "values")),  # never both
        ],
        flags,
    )
