"""Flux's HelmRelease and Kustomization."""

from collections.abc import Callable, Iterator

from k8s_grace_engine.base.fields import dig, dig_list, dig_text

from ..model.objects import Deployer, Unchecked
from .release import (
    Inline,
    NotLocal,
    Release,
    assignment,
    bears_on_findings,
    existing,
    inline,
    is_chart,
    is_root,
    root_for,
    within,
)

_UNKNOWN = "${unknown}"  # to the rules, a placeholder
_BOOTSTRAP = "GitRepository flux-system"  # what `flux bootstrap` calls the repository that it is in


def helm_release(deployer: Deployer, config_map: Callable[[str], object]) -> Release:
    """`config_map` gives the data of one beside it, or None. Raises NotLocal."""
    metadata, spec = deployer.value.get("metadata"), deployer.value.get("spec")
    root, path = _local_chart(deployer)
    template = dig(spec, "chart", "spec")
    names = [dig_text(template, "valuesFile"), *map(str, dig_list(template, "valuesFiles"))]
    files = [within(root, name.lstrip("/")) for name in names if name]
    values: list[str | Inline] = [
        *existing(files, dig(template, "ignoreMissingValuesFiles") is True)
    ]
    flags, unseen = [], []
    for source in dig_list(spec, "valuesFrom"):
        kind, name = dig_text(source, "kind"), dig_text(source, "name")
        data = config_map(name) if kind == "ConfigMap" else None
        text = dig(data, dig_text(source, "valuesKey") or "values.yaml")
        if text is None and dig(source, "optional") is True and kind == "ConfigMap":
            continue
        if target := dig_text(source, "targetPath"):  # which wins even over spec.values
            flags.append(assignment(target, _UNKNOWN if text is None else text))
        elif text is None:
            unseen.append(f"the values in {kind} {name}")
        else:
            values += inline(text)
    if bears_on_findings(dig(spec, "postRenderers")):
        unseen.append("its postRenderers")
    target = dig_text(spec, "targetNamespace")
    return Release(
        deployer.unchecked(""),
        within(root, path.lstrip("/")),
        dig_text(spec, "releaseName") or f"{target}-{dig_text(metadata, 'name')}".lstrip("-"),
        target or dig_text(metadata, "namespace"),
        [*values, *inline(dig(spec, "values"))],
        flags,
        " and ".join(unseen),
    )


def _local_chart(deployer: Deployer) -> tuple[str, str]:
    spec = deployer.value.get("spec")
    path = dig_text(spec, "chart", "spec", "chart")
    source = dig(spec, "chartRef") or dig(spec, "chart", "spec", "sourceRef")
    if not source:
        raise NotLocal("it names no chart")
    if dig(source, "kind") in ("GitRepository", "Bucket"):
        root = root_for(deployer.file, f"{path}/Chart.yaml")
        if root and is_chart(within(root, path.lstrip("/"))):
            return root, path
    where = f"{dig_text(source, 'kind')} {dig_text(source, 'name')}"
    raise NotLocal(f"its chart {path}".rstrip() + f" is in {where}, and not in this repository")


def kustomization(deployer: Deployer) -> Iterator[Unchecked]:
    """What it applies from this repository is checked where it lies."""
    spec = deployer.value.get("spec")
    path, kind = dig_text(spec, "path") or ".", dig_text(spec, "sourceRef", "kind")
    source = f"{kind} {dig_text(spec, 'sourceRef', 'name')}"
    if not root_for(deployer.file, path):
        yield deployer.unchecked(f"its path {path} is in {source}, and not in this repository")
    elif is_root(path) and source != _BOOTSTRAP:
        yield deployer.unchecked(f"nothing shows that {source} is this repository")
    elif bears_on_findings(dig(spec, "patches")):
        yield deployer.unchecked(f"{path} is checked without its patches")
