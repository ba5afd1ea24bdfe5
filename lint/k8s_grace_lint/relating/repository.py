"""What the rest of the repository says of the workloads in the files that were named.

pre-commit names only the changed files, and splits a long list among several runs.
"""

import os
from collections.abc import Collection
from typing import NamedTuple

from k8s_grace_engine.inventory import NEIGHBOUR_KINDS, Neighbour

from ..inputs.discovery import Discovery
from ..inputs.walking import repository_of
from ..parsing.manifests import read_text
from ..parsing.source import MAX_FILE_BYTES, Source, decoded, read_bytes
from ..policy import Policy
from .owners import Kin, kin_of


class Elsewhere(NamedTuple):
    neighbours: list[Neighbour]
    family: list[Kin]


def read_elsewhere(
    policy: Policy, named: Collection[str], unbuilt: Collection[str], owners: bool
) -> Elsewhere:
    """From the files that a run on the whole repository would check as plain, less the `named`.

    `unbuilt` are the resources of overlays that failed to build, which count as plain.
    Workloads are looked for only if `owners` are wanted.
    """
    found = Discovery(policy.excluded, policy.renders)
    found.add(os.path.relpath(repository_of(".") or "."), named=False)
    skipped = set(map(os.path.realpath, named))
    if found.kustomizations:
        from ..rendering.kustomizations import Kustomizations

        known = Kustomizations()
        built = {path for directory in found.kustomizations for path in known.files(directory)}
        skipped |= built.difference(unbuilt)

    elsewhere = Elsewhere([], [])
    for name in found.files:
        text = "" if os.path.realpath(name) in skipped else _text_of(name)
        if owners or any(kind in text for kind in NEIGHBOUR_KINDS):
            manifest = read_text(Source(name, text), named=False)
            elsewhere.neighbours.extend(manifest.neighbours)
            elsewhere.family.extend(kin_of(entry.workload) for entry in manifest.entries)
    return elsewhere


def _text_of(name: str) -> str:
    """Empty if it cannot be read, which is for a run that names it to report."""
    try:
        with open(name, "rb") as file:
            data = read_bytes(file)
    except OSError:
        return ""
    return decoded(data) if len(data) <= MAX_FILE_BYTES else ""
