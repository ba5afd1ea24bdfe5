"""Patches that Flux, Argo CD or helmfile apply after a build, and that are not applied here."""

import re
from collections.abc import Iterator

from k8s_grace_engine.base.fields import dig, dig_text

from ..parsing.manifests import documents_in
from ..parsing.values import Document

_IDLE_KINDS = (
    "Secret|ServiceAccount|CustomResourceDefinition|(Cluster)?Role(Binding)?|NetworkPolicy|Job|"
    "CronJob|PersistentVolume(Claim)?|StorageClass|(Pod|Service)Monitor|PrometheusRule|Certificate|"
    "(Validating|Mutating)WebhookConfiguration|(Git|Helm|OCI)Repository"
)
_IN_A_POD = (
    "nodeSelector|tolerations|affinity|topologySpreadConstraints|priorityClassName|securityContext|"
    "imagePullSecrets|serviceAccountName|volumes|dnsConfig|dnsPolicy|runtimeClassName|"
    r"(initC|c)ontainers/\d+/(name|image|imagePullPolicy|resources|securityContext|volumeMounts)"
)
_OF_FLUX = (
    "interval|retryInterval|timeout|install|upgrade|rollback|uninstall|driftDetection|dependsOn|"
    "decryption|postBuild|prune|wait|suspend|sourceRef|serviceAccountName|deletionPolicy"
)
_IDLE_FIELDS = (
    "/(apiVersion|kind|metadata/(name|namespace|labels)|"
    f"spec/(revisionHistoryLimit|{_OF_FLUX}|template/spec/({_IN_A_POD})))(/.*)?"
)


def may_change_findings(patches: object) -> bool:
    """True unless each is known to touch only kinds or fields that no rule reads."""
    if not isinstance(patches, list):
        return bool(patches)
    return not all(map(_is_idle, patches))


def _is_idle(entry: object) -> bool:
    patch = dig(entry, "patch") or entry
    parts = list(documents_in(patch)) if isinstance(patch, str) else []
    if not all(isinstance(part, Document) for part in parts):
        return False
    for body in [part.value for part in parts if isinstance(part, Document)] or [patch]:
        if re.fullmatch(_IDLE_KINDS, dig_text(entry, "target", "kind") or dig_text(body, "kind")):
            continue
        if isinstance(body, list):
            paths = [dig_text(x, key) for x in body for key in ("path", "from") if dig(x, key)]
        else:
            paths = list(_leaves(body, ""))
        if not all(re.fullmatch(_IDLE_FIELDS, path) for path in paths):
            return False
    return True


def _leaves(value: object, path: str) -> Iterator[str]:
    if not value or not isinstance(value, dict | list):
        yield path
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _leaves(item, f"{path}/{key}")
