"""Flux's HelmRelease and Kustomization."""

import os
from collections.abc import Callable

from k8s_grace_engine.base.fields import dig, dig_list, dig_text

from ..model.objects import ConfigMap, Deployer
from .patches import may_change_findings
from .release import (
    UNKNOWN,
    Directory,
    Inline,
    NotLocal,
    Release,
    assignment,
    existing,
    inline,
    is_chart,
    is_root,
    listed,
    other_keys,
    root_for,
    within,
)

_BOOTSTRAP = "GitRepository flux-system"  # what `flux bootstrap` calls the repository that it is in
# The keys that are read here, or that say only when, where and by whom the objects are applied.
_COMMON = (
    "commonMetadata dependsOn healthCheckExprs interval kubeConfig serviceAccountName suspend "
    "targetNamespace timeout "
)
_RELEASE_KEYS = (
    f"{_COMMON} chart chartRef driftDetection install maxHistory persistentClient postRenderers "
    "postRenderStrategy releaseName rollback storageNamespace test uninstall upgrade values "
    "valuesFrom waitStrategy"
).split()
_CHART_KEYS = (
    "chart ignoreMissingValuesFiles interval reconcileStrategy sourceRef valuesFile valuesFiles "
    "verify version"
).split()
_VALUES_FROM_KEYS = "kind name optional targetPath valuesKey".split()
_KUSTOMIZATION_KEYS = (
    f"{_COMMON} buildMetadata decryption deletionPolicy force healthChecks images namePrefix "
    "ignoreMissingComponents nameSuffix patches path postBuild prune retryInterval sourceRef "
    "validation wait"
).split()


def helm_release(deployer: Deployer, config_map: Callable[[str], ConfigMap | None]) -> Release:
    """`config_map` finds one that is deployed with it, by its name. Raises NotLocal."""
    metadata, spec = deployer.value.get("metadata"), deployer.value.get("spec")
    root, path = _local_chart(deployer)
    template = dig(spec, "chart", "spec")
    names = [dig_text(template, "valuesFile"), *map(str, dig_list(template, "valuesFiles"))]
    files = [within(root, name.lstrip("/")) for name in names if name]
    values: list[str | Inline] = [
        *existing(files, dig(template, "ignoreMissingValuesFiles") is True)
    ]
    flags, unseen, config_map_files = [], [], []
    keys = other_keys(spec, _RELEASE_KEYS) + other_keys(template, _CHART_KEYS, "chart.spec.")
    for source in dig_list(spec, "valuesFrom"):
        keys += other_keys(source, _VALUES_FROM_KEYS, "valuesFrom.")
        kind, name = dig_text(source, "kind"), dig_text(source, "name")
        found = config_map(name) if kind == "ConfigMap" else None
        if found:
            config_map_files.append(found.file)
        text = dig(found and found.data, dig_text(source, "valuesKey") or "values.yaml")
        if text is None and dig(source, "optional") is True and kind == "ConfigMap":
            continue
        if target := dig_text(source, "targetPath"):  # which wins even over spec.values
            flags.append(assignment(target, UNKNOWN if text is None else text))
        elif text is None:
            unseen.append(f"the values in {kind} {name}")
        else:
            values += inline(text)
    if any(map(_may_change_findings, dig_list(spec, "postRenderers"))):
        keys.append("postRenderers")
    target = dig_text(spec, "targetNamespace")
    return Release(
        deployer.unchecked(""),
        within(root, path.lstrip("/")),
        dig_text(spec, "releaseName") or f"{target}-{dig_text(metadata, 'name')}".lstrip("-"),
        target or dig_text(metadata, "namespace"),
        [*values, *inline(dig(spec, "values"))],
        flags,
        listed(unseen, keys),
        own_values=not files,  # Flux writes their merge over the chart's values.yaml
        variant=(namespace := dig_text(metadata, "namespace")) and f"in {namespace}",
        config_map_files=tuple(map(os.path.realpath, config_map_files)),
    )


def _may_change_findings(renderer: object) -> bool:
    kustomize = dig(renderer, "kustomize")
    others = other_keys(renderer, ["kustomize"]) + other_keys(kustomize, ["images", "patches"])
    return bool(others) or may_change_findings(dig(kustomize, "patches"))


def _local_chart(deployer: Deployer) -> tuple[str, str]:
    spec = deployer.value.get("spec")
    path = dig_text(spec, "chart", "spec", "chart")
    source = dig(spec, "chartRef") or dig(spec, "chart", "spec", "sourceRef")
    if "${" in path:
        raise NotLocal(f"its chart {path} has a variable")
    if not source:
        raise NotLocal("it names no chart")
    if dig(source, "kind") in ("GitRepository", "Bucket"):
        root = root_for(deployer.file, f"{path}/Chart.yaml")
        if root and is_chart(within(root, path.lstrip("/"))):
            return root, path
    where = f"{dig_text(source, 'kind')} {dig_text(source, 'name')}"
    raise NotLocal(f"its chart {path}".rstrip() + f" is in {where}, and not in this repository")


def kustomization(deployer: Deployer) -> Directory:
    """Raises NotLocal."""
    spec = deployer.value.get("spec")
    path, kind = dig_text(spec, "path") or ".", dig_text(spec, "sourceRef", "kind")
    source = f"{kind} {dig_text(spec, 'sourceRef', 'name')}".strip()
    if "${" in path:
        raise NotLocal(f"its path {path} has a variable")
    if not (root := root_for(deployer.file, path)):
        where = f"in {source}, and not" if source else "not"
        raise NotLocal(f"its path {path} is {where} in this repository")
    if is_root(path) and source != _BOOTSTRAP:
        raise NotLocal(f"nothing shows that {source or 'its source'} is this repository")
    keys = other_keys(spec, _KUSTOMIZATION_KEYS)
    if keys := keys + ["patches"] * may_change_findings(dig(spec, "patches")):
        raise NotLocal(f"{path} is checked without {listed([], keys)}")
    return Directory(deployer.unchecked(""), within(root, path.lstrip("/")))
