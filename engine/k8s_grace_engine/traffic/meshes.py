"""The proxy that Istio, Linkerd or Dapr adds to a Pod after its manifest has been read."""

import re
from collections.abc import Mapping
from math import ceil, inf
from typing import NamedTuple

from ..base.settings import Settings
from ..inventory import Inventory, Reference
from ..model.workload import Pod, Workload

_ISTIO_NATIVE = "sidecar.istio.io/nativeSidecar"
_ISTIO_CONFIG = "proxy.istio.io/config"
_LINKERD_WAIT = "config.alpha.linkerd.io/proxy-wait-before-exit-seconds"
_DAPR_NATIVE = "dapr.io/enable-native-sidecar"
_DAPR_BLOCK = "dapr.io/block-shutdown-duration"
_ISTIO_DRAIN = 5
# Istio injects native sidecars from its release 1.27, where every kubelet is at least 1.33.
_ISTIO_NATIVE_RELEASE, _ISTIO_NATIVE_KUBELET = 27, (1, 33)
_NATIVE_SIDECARS_SINCE = (1, 29)


class PlainProxy(NamedTuple):
    """One that is injected as a plain container, and so is signalled along with the app."""

    name: str
    shown_by: str
    lasts: float  # seconds from the Pod's deletion
    to_native: str  # the annotation that would make it a native sidecar; "" if none can
    to_last: str  # the annotation that makes it last, with {} for the seconds
    rests_on: tuple[Reference, ...] = ()

    def advice(self, seconds: int) -> str:
        choices = filter(None, [self.to_native, self.to_last.format(seconds)])
        return f"annotate the Pod template {' or '.join(choices)}"


def plain_proxy(workload: Workload, settings: Settings, inventory: Inventory) -> PlainProxy | None:
    """Of those that it will get, the first to stop.

    For Istio and Linkerd that takes evidence, since their current releases inject a native sidecar.
    """
    pod, namespace = workload.pod, inventory.namespace_of(workload)
    # The webhook is called again once the proxy is there, and gives it a sleep.
    if not (pod.mesh or namespace) or pod.injected:
        return None
    around, version = namespace.data if namespace else {}, settings.kube_version
    mesh = _istio(pod.mesh, around, version) or _linkerd({**around, **pod.mesh}, version)
    if mesh and namespace and any("istio" in key or "linkerd" in key for key in around):
        mesh = mesh._replace(rests_on=(namespace.reference,))
    present = {item.name for item in (*pod.containers, *pod.sidecars)}
    to_come = [x for x in (mesh, _dapr(pod.mesh)) if x and x.name not in present]
    proxy = min(to_come, key=lambda x: x.lasts, default=None)
    if proxy and version and version < _NATIVE_SIDECARS_SINCE:
        return proxy._replace(to_native="")
    return proxy


def is_called_by_dapr(pod: Pod) -> bool:
    """Dapr's operator makes the Service, and the sidecar passes calls on to this port."""
    return "dapr.io/app-port" in pod.mesh and _says_yes(pod.mesh.get("dapr.io/enabled", ""))


def go_duration(text: str) -> float:
    """Whole seconds; inf if it cannot be read."""
    units = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
    parts = re.findall(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|[hms])", text[:64])
    return ceil(sum(float(number) * units[unit] for number, unit in parts)) if parts else inf


def _istio(
    own: Mapping[str, str], around: Mapping[str, str], version: tuple[int, int] | None
) -> PlainProxy | None:
    asked, native = own.get("sidecar.istio.io/inject"), own.get(_ISTIO_NATIVE)
    revision = around.get("istio.io/rev") or own.get("istio.io/rev", "")
    if asked == "false" or native == "true" or around.get("istio-injection") == "disabled":
        return None
    if not (asked or native or revision or around.get("istio-injection") == "enabled"):
        return None
    release = re.search(r"(?<![0-9])1[-.]([0-9]{1,2})(?![0-9])", revision[:64])
    to_native = f'{_ISTIO_NATIVE}: "true"'
    if native == "false":
        shown_by = f'{_ISTIO_NATIVE} is "false"'
    elif release and int(release[1]) < _ISTIO_NATIVE_RELEASE:
        shown_by = f"its revision is of Istio 1.{release[1]}"
        to_native *= int(release[1]) >= 24  # the release that brought the annotation
    elif version and version < _ISTIO_NATIVE_KUBELET:
        shown_by = "the cluster is below 1.33"
    else:
        return None
    to_last = f'{_ISTIO_CONFIG}: "terminationDrainDuration: {{}}s"'
    lasts = _istio_drain(own.get(_ISTIO_CONFIG, "")[:4096])
    return PlainProxy("istio-proxy", shown_by, lasts, to_native, to_last)


def _istio_drain(config: str) -> float:
    if re.search(r"EXIT_ON_ZERO_ACTIVE_CONNECTIONS\W+true", config):
        return inf
    if not (told := re.search(r"terminationDrainDuration[\"']?\s*:\s*(\S+)", config)):
        return _ISTIO_DRAIN
    return go_duration(told[1])


def _says_yes(value: str) -> bool:
    return value.strip().lower() in ("y", "yes", "true", "t", "on", "1")


def _dapr(marks: Mapping[str, str]) -> PlainProxy | None:
    """On SIGTERM it closes its APIs at once. graceful-shutdown-seconds only limits its drain."""
    if not _says_yes(marks.get("dapr.io/enabled", "")) or _says_yes(marks.get(_DAPR_NATIVE, "")):
        return None
    block = marks.get(_DAPR_BLOCK, "")
    lasts = 0 if not block or block.isdecimal() else go_duration(block)  # a unit is required
    to_native = f'{_DAPR_NATIVE}: "true" (from Dapr 1.18)'
    return PlainProxy("daprd", "Dapr's default", lasts, to_native, f'{_DAPR_BLOCK}: "{{}}s"')


def _linkerd(marks: Mapping[str, str], version: tuple[int, int] | None) -> PlainProxy | None:
    if marks.get("linkerd.io/inject") not in ("enabled", "ingress"):
        return None
    # The annotation's prefix has gone from config.alpha through config.beta to config.
    native = {k: v for k, v in marks.items() if k.endswith("/proxy-enable-native-sidecar")}
    if "true" in native.values():
        return None
    key = next(iter(native), "config.alpha.linkerd.io/proxy-enable-native-sidecar")
    if "false" in native.values():
        shown_by = f'{key} is "false"'
    elif _LINKERD_WAIT in marks:
        shown_by = "proxy-wait-before-exit-seconds is for no other kind"
    elif version and version < _NATIVE_SIDECARS_SINCE:
        shown_by = "the cluster is below 1.29"
    else:
        return None
    wait = marks.get(_LINKERD_WAIT, "0")
    lasts = int(wait) if wait.isdecimal() and len(wait) < 10 else inf
    return PlainProxy(
        "linkerd-proxy", shown_by, lasts, f'{key}: "true"', f'{_LINKERD_WAIT}: "{{}}"'
    )
