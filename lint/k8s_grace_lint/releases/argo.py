"""Argo CD's Application and ApplicationSet."""

import os
import re
from collections.abc import Iterator
from glob import escape, glob

from k8s_grace_engine.base.fields import dig, dig_list, dig_text

from ..files import text_of, with_lf
from ..inputs.directories import KUSTOMIZATION_NAMES
from ..model.objects import Deployer
from ..parsing.manifests import first_value
from .patches import may_change_findings
from .release import (
    UNKNOWN,
    Deployed,
    Directory,
    NotLocal,
    Release,
    assignment,
    existing,
    inline,
    is_chart,
    is_pattern,
    is_root,
    is_this_repository,
    listed,
    matching,
    name_in,
    other_keys,
    root_for,
    within,
)

# The keys that are read here, or that change nothing which a rule reads.
_SPEC_KEYS = (
    "destination ignoreDifferences info project revisionHistoryLimit source sourceHydrator sources "
    "syncPolicy"
).split()
_SOURCE_KEYS = "chart directory helm kustomize name path plugin ref repoURL targetRevision".split()
_TOOL_KEYS = {
    "helm": (
        "apiVersions fileParameters ignoreMissingValueFiles kubeVersion namespace parameters "
        "passCredentials releaseName skipCrds skipSchemaValidation skipTests valueFiles values "
        "valuesObject version"
    ).split(),
    "kustomize": (
        "apiVersions commonLabels forceCommonLabels ignoreMissingComponents images kubeVersion "
        "labelIncludeTemplates labelWithoutSelector namePrefix nameSuffix namespace patches version"
    ).split(),
    "directory": "exclude include jsonnet recurse".split(),
}
_SET_KEYS = (
    "applyNestedSelectors generators goTemplate goTemplateOptions ignoreApplicationDifferences "
    "preservedFields strategy syncPolicy template"
).split()


def application(deployer: Deployer, value: object) -> Iterator[Deployed]:
    """`value` is the Application: the deployer's own, or one that it generates."""
    spec = dig(value, "spec")
    single = dig(spec, "source") or dig(spec, "sourceHydrator", "drySource")
    for source in dig_list(spec, "sources") or [single]:
        try:
            if deployed := _deployed(deployer, value, source):
                yield deployed
        except NotLocal as why:
            yield why.about(deployer.unchecked(""))


def application_set(deployer: Deployer) -> Iterator[Deployed]:
    """Only a list generator can be run with no cluster and no network."""
    spec = deployer.value.get("spec")
    generators = dig_list(spec, "generators")
    if not generators or not all(dig(x, "list", "elements") for x in generators):
        raise NotLocal("Argo CD generates its Applications")
    keys = other_keys(spec, _SET_KEYS)
    for item in generators:
        keys += other_keys(item, ["list"], "generator's ")
        keys += other_keys(dig(item, "list"), ["elements"], "generator's ")
    if keys:
        raise NotLocal(f"its Applications depend on {listed([], keys)}")
    for element in (x for item in generators for x in dig_list(item, "list", "elements")):
        filled = _filled(dig(spec, "template"), element)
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


def _deployed(deployer: Deployer, value: object, source: object) -> Release | Directory | None:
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
    directory = within(root, path.lstrip("/"))
    source = _overridden(source, dig_text(value, "metadata", "name"), directory)
    if dig(source, "plugin") is not None:
        raise NotLocal("a plugin renders it")
    keys = other_keys(dig(value, "spec"), _SPEC_KEYS) + other_keys(source, _SOURCE_KEYS)
    for tool, understood in _TOOL_KEYS.items():
        keys += other_keys(dig(source, tool), understood, f"{tool}.")
    # Of a chart and a kustomization in one directory, Argo CD takes the kustomization.
    is_overlay = any(os.path.isfile(os.path.join(directory, x)) for x in KUSTOMIZATION_NAMES)
    if is_chart(directory) and (dig(source, "helm") or not is_overlay):
        release = _release(deployer, value, source, root, path.lstrip("/"))
        return release._replace(lacks=listed([], keys))
    if keys := keys + ["patches"] * may_change_findings(dig(source, "kustomize", "patches")):
        raise NotLocal(f"{path} is checked without {listed([], keys)}")
    if glob(os.path.join(escape(directory), "*.jsonnet")):
        raise NotLocal("Jsonnet renders it")
    if is_root(path) and not is_this_repository(url, root):
        raise NotLocal(f"nothing shows that {url} is this repository")
    return Directory(deployer.unchecked(""), directory)


def _overridden(source: object, application: str, directory: str) -> object:
    """With the files in which Argo CD and its image updater store changes to a source."""
    for name in ".argocd-source.yaml", f".argocd-source-{application}.yaml":
        file = within(directory, name)
        if os.path.isfile(file) and re.search(r"(?m)^\s*[^#\s-]", text := with_lf(text_of(file))):
            if not isinstance(patch := first_value(text), dict):
                raise NotLocal(f"{file} cannot be read")
            source = _merged(source, patch)
    return source


def _merged(value: object, patch: object) -> object:
    """A JSON merge patch: lists are replaced, and null removes a key."""
    if not isinstance(patch, dict):
        return patch
    kept = value if isinstance(value, dict) else {}
    merged = kept | {key: _merged(kept.get(key), item) for key, item in patch.items()}
    return {key: item for key, item in merged.items() if patch.get(key, "") is not None}


def _release(deployer: Deployer, value: object, source: object, root: str, path: str) -> Release:
    helm, name = dig(source, "helm"), dig_text(value, "metadata", "name")
    flags = []
    for item in dig_list(helm, "parameters"):
        given = "" if (given := dig(item, "value")) is None else given
        given = _expanded(given, value, source) if isinstance(given, str) else given
        flags.append(assignment(dig_text(item, "name"), given, dig(item, "forceString") is True))
    flags += [assignment(dig_text(x, "name"), UNKNOWN) for x in dig_list(helm, "fileParameters")]
    flags += [f"--api-versions={version}" for version in dig_list(helm, "apiVersions")]
    flags += [f"--kube-version={x}" for x in [dig_text(helm, "kubeVersion")] if x]
    flags += ["--skip-schema-validation"] * (dig(helm, "skipSchemaValidation") is True)
    return Release(
        deployer.unchecked(""),
        within(root, path),
        dig_text(helm, "releaseName") or name,
        dig_text(helm, "namespace") or dig_text(value, "spec", "destination", "namespace"),
        [
            *_value_files(value, source, root, path),
            *inline(dig(helm, "valuesObject") or dig(helm, "values")),  # never both
        ],
        flags,
        variant="" if value is deployer.value else f"for {name}",
    )


def _value_files(value: object, source: object, root: str, path: str) -> list[str]:
    lenders = {
        dig_text(x, "ref"): dig_text(x, "repoURL") for x in dig_list(value, "spec", "sources")
    }
    patterns = []
    for name in map(str, dig_list(source, "helm", "valueFiles")):
        ref, _, rest = name.partition("/")
        if ref.startswith("$") and ref[1:] and ref[1:] in lenders:
            url, name = lenders[ref[1:]], f"/{rest}"
            if url and name_in(url) != name_in(dig_text(source, "repoURL")):
                raise NotLocal(f"its values file {rest} is in {url}, and not in this repository")
        if "{" in (name := _expanded(name, value, source)):
            raise NotLocal(f"only Argo CD can tell which values files {name} names")
        patterns.append(within(root, name[1:]) if name[:1] == "/" else within(root, path, name))
    # A file that is named outright keeps that place, whatever pattern it also matches.
    files = [
        file
        for pattern in patterns
        for file in matching(pattern, root)
        if file == pattern or not (is_pattern(pattern) and file in patterns)
    ]
    may_be_missing = dig(source, "helm", "ignoreMissingValueFiles") is True
    return existing(list(dict.fromkeys(files)), may_be_missing)


def _expanded(text: str, value: object, source: object) -> str:
    """With Argo CD's build environment, in which a variable that it does not have is empty."""
    known = {
        "$": "$",
        "ARGOCD_APP_NAME": dig_text(value, "metadata", "name"),
        "ARGOCD_APP_NAMESPACE": dig_text(value, "spec", "destination", "namespace"),
        "ARGOCD_APP_PROJECT_NAME": dig_text(value, "spec", "project"),
        "ARGOCD_APP_SOURCE_PATH": dig_text(source, "path"),
        "ARGOCD_APP_SOURCE_REPO_URL": dig_text(source, "repoURL"),
        "ARGOCD_APP_SOURCE_TARGET_REVISION": dig_text(source, "targetRevision"),
    }

    def variable(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        return known.get(name, UNKNOWN if name.startswith(("ARGOCD_", "KUBE_")) else "")

    return re.sub(r"\$(?:\{([^}]+)\}|(\w+|\$))", variable, text)
