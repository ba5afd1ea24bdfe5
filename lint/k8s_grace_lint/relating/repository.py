"""What the rest of the repository says of the workloads in the files that were named.

pre-commit names only the changed files, and splits a long list among several runs.
"""

import os
import re
from collections.abc import Collection, Iterator

from k8s_grace_engine.inventory import NEIGHBOUR_KINDS, Neighbour, is_route

from ..files import text_of
from ..inputs import Inputs, find_inputs
from ..inputs.directories import repository_of
from ..model.objects import SERVING_KIND, Deployer, Elsewhere, Manifest, Renders
from ..model.source import Source
from ..parsing import parse_files
from ..parsing.manifests import read_text
from ..policy import Policy
from ..rendering import render_overlays
from .routes import shared_routes


def other_manifests(
    policy: Policy, named: Collection[str], unbuilt: Collection[str], owners: bool
) -> Iterator[Manifest]:
    """The files that a run on the whole repository would check as plain, less the `named`.

    `unbuilt` are the resources of overlays that failed to build, which count as plain.
    Workloads are looked for only if `owners` are wanted.
    """
    found = _everything(policy)
    skipped = set(map(os.path.realpath, named))
    if found.kustomizations:
        from ..rendering.kustomizations import Kustomizations

        known = Kustomizations()
        built = {path for directory in found.kustomizations for path in known.files(directory)}
        skipped |= built.difference(unbuilt)

    for name in found.files:
        text = "" if os.path.realpath(name) in skipped else text_of(name)
        if owners or any(kind in text for kind in NEIGHBOUR_KINDS):
            yield read_text(Source(name, text), named=False)


def other_routes(policy: Policy, renders: Renders) -> Iterator[Neighbour]:
    """Those of the kustomizations that build no workload. No other is built for this."""
    if not (directories := _everything(policy).kustomizations):
        return
    from ..rendering.kustomizations import Kustomizations

    known, paths = Kustomizations(), []
    for root in known.roots(directories):
        text = "\n".join(map(text_of, known.files(root)))
        kinds = re.findall(r"\bkind\W+(\w+)", text)
        if any(map(is_route, kinds)) and not re.search(SERVING_KIND, text):
            paths.append(os.path.relpath(known.tree(root)[0].file))
    narrowed = policy._replace(paths=paths, as_found=True, fix=None)
    yield from shared_routes(render_overlays(find_inputs(narrowed), narrowed, renders).sets)


def patching_deployers(policy: Policy) -> list[Deployer]:
    """Those that may patch a hook, as they are written. No overlay is built for this."""
    deployers: list[Deployer] = []
    for name in _everything(policy).files:
        text = text_of(name)
        if re.search(r"kustomize\.toolkit\.fluxcd\.io/|argoproj\.io/", text) and (
            "patches" in text or "components" in text
        ):
            deployers += read_text(Source(name, text), named=False).deployers
    return deployers


def has_config_map(name: str) -> bool:
    return re.search(r"\bkind\W+ConfigMap\b", text_of(name)) is not None


def other_releases(policy: Policy, inputs: Inputs, renders: Renders) -> Elsewhere:
    """What may deploy a chart that was given, or use a values file that was."""
    found = _everything(policy)
    given = set(map(os.path.realpath, [*inputs.files, *inputs.helmfiles]))
    names = [name for name in found.files if re.search("HelmRelease|argoproj.io", text_of(name))]
    # As if they had been named, so that the overlays which use them are built.
    narrowed = policy._replace(paths=names, as_found=True, fix=None)
    rendered = render_overlays(find_inputs(narrowed), narrowed, renders)
    deployers = [x for objects in rendered.sets for x in objects.deployers]
    deployers += [x for manifest in parse_files(rendered.plain) for x in manifest.deployers]
    deployers = [x for x in deployers if os.path.realpath(x.file) not in given]
    helmfiles = [x for x in found.helmfiles if os.path.realpath(x) not in given]
    return Elsewhere(deployers, helmfiles, found.charts)


def _everything(policy: Policy) -> Inputs:
    root = os.path.relpath(repository_of(".") or ".")
    return find_inputs(policy._replace(paths=[root], as_found=True, fix=None))
