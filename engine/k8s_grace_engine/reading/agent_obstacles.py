"""What in a Pod's spec stands in the way of an agent or a warm-up."""

import re
from collections.abc import Iterator
from functools import lru_cache

from ..base.fields import Object, dig, dig_list, dig_text
from ..hooks.agent import MOUNT
from ..model.runtimes import INIT_CONTAINER, INSPECTOR, PRELOAD, VOLUME

_WASM = "wasm|spin|slight|lunatic|wws"  # the handlers of containerd's shims for WebAssembly
_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"
# No Java, Node or Python server fits in less, and the init steps have the app's limits.
_LEAST_MEMORY = 32_000_000
# Labels and taints of nodes that are taken away with 30 s of notice, of which GKE gives a Pod 15.
_SPOT = {
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}
_UNITS = {"": 1, "k": 10**3, "Ki": 2**10, "M": 10**6, "Mi": 2**20}


def agent_obstacles(spec: Object, metadata: object, is_bare: bool) -> tuple[tuple[str, str], ...]:
    """Each as the name of a reason, and the container that it concerns, or "" for all."""
    return (*_obstacles(spec, metadata), *(_own_fields(spec) if is_bare else ()))


def _own_fields(spec: Object) -> Iterator[tuple[str, str]]:
    """Those that we would change, which matters only if a manifest is applied to the Pod again."""
    for container in dig_list(spec, "containers"):
        name = dig_text(container, "name")
        preloads = [x for x in dig_list(container, "env") if dig(x, "name") == PRELOAD]
        if preloads and f"{MOUNT}/" not in dig_text(preloads[-1], "value"):
            yield "own-preload", name
        probe = dig(container, "startupProbe")
        if probe and not dig_text(probe, "exec", "command", 0).startswith(f"{MOUNT}/"):
            yield "own-startup-probe", name


def _obstacles(spec: Object, metadata: object) -> Iterator[tuple[str, str]]:
    if ("volumes" in spec or "initContainers" in spec) and _has_agent_names(spec):
        yield "name-taken", ""
    if "runtimeClassName" in spec and re.search(_WASM, dig_text(spec, "runtimeClassName")):
        yield "architecture", ""
    if "securityContext" in spec and _is_confined(spec):
        yield "own-profile", ""
    if _may_run_on_spot_nodes(spec):
        yield "spot-node", ""
    annotations = dig(metadata, "annotations")
    for container in dig_list(spec, "containers"):
        if not isinstance(container, dict):
            continue
        name = dig_text(container, "name")
        if ("securityContext" in container and _is_confined(container)) or (
            annotations and dig_text(annotations, _APPARMOR + name).startswith("localhost/")
        ):
            yield "own-profile", name
        if _is_small(str(dig(container, "resources", "limits", "memory"))[:20]):
            yield "little-memory", name
        if "startupProbe" in container and _is_beyond_warm_up(container["startupProbe"]):
            yield "startup-probe", name


def _may_run_on_spot_nodes(spec: Object) -> bool:
    if "nodeSelector" in spec and any(dig(spec, "nodeSelector", k) == v for k, v in _SPOT.items()):
        return True
    if "tolerations" in spec and any(
        dig_text(entry, "key") in _SPOT for entry in dig_list(spec, "tolerations")
    ):
        return True
    if "affinity" not in spec:
        return False
    nodes = dig(spec, "affinity", "nodeAffinity")
    required = dig(nodes, "requiredDuringSchedulingIgnoredDuringExecution")
    preferred = dig_list(nodes, "preferredDuringSchedulingIgnoredDuringExecution")
    terms = [*dig_list(required, "nodeSelectorTerms"), *(dig(x, "preference") for x in preferred)]
    return any(
        dig(rule, "operator") == "In" and _SPOT[key] in dig_list(rule, "values")
        for term in terms
        for rule in dig_list(term, "matchExpressions")
        if (key := dig_text(rule, "key")) in _SPOT
    )


def _is_confined(holder: Object) -> bool:
    """A profile that was made for one program may well forbid ours."""
    profiles = "seccompProfile", "appArmorProfile"
    return any(dig(holder, "securityContext", name, "type") == "Localhost" for name in profiles)


def _is_beyond_warm_up(probe: object) -> bool:
    """A warm-up runs the container's own startup probe first, and reaches only the Pod itself."""
    return any(dig(probe, *at) for at in [("grpc",), ("httpGet", "host"), ("tcpSocket", "host")])


@lru_cache(maxsize=64)
def _is_small(limit: str) -> bool:
    match = re.fullmatch(r"([0-9]{1,9})(k|Ki|M|Mi|)", limit)
    return match is not None and 0 < int(match[1]) * _UNITS[match[2]] < _LEAST_MEMORY


def _has_agent_names(spec: Object) -> bool:
    containers = dig_list(spec, "containers")
    named = [
        item
        for item in (*containers, *dig_list(spec, "initContainers"))
        if dig_text(item, "name").startswith((INIT_CONTAINER, INSPECTOR))
    ]
    has_volume = any(dig(volume, "name") == VOLUME for volume in dig_list(spec, "volumes"))
    steps = [dig_text(item, "command", 1) for item in named]
    installed = has_volume and [step for step in steps if step != "inspect"] == ["install"]
    return (not installed and bool(named or has_volume)) or any(
        f"{dig_text(mount, 'mountPath')}/".startswith(f"{MOUNT}/") and dig(mount, "name") != VOLUME
        for item in containers
        for mount in dig_list(item, "volumeMounts")
    )
