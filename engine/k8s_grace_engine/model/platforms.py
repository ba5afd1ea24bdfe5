"""What a Pod's namespace, its spec and its images' names say of the system that it runs on."""

import re
from functools import lru_cache

from ..base.fields import Object, dig, dig_list, dig_text

_WINDOWS_IMAGE = r"/windows[/:]|:[^/]*windows[^/]*$"
# Those of Kubernetes, OpenShift, GKE and AKS. A namespace selector cannot match a prefix.
_PLATFORM_NAMESPACES = (
    r"kube-(system|public|node-lease)|openshift(-.*)?"
    r"|gke-(managed-.*|system|gmp-system|connect)|gmp-(system|public)|gkebackup"
    r"|config-management-(system|monitoring)|aks-(command|istio-system)|app-routing-system"
)


@lru_cache(maxsize=256)
def is_platform_namespace(name: str) -> bool:
    return re.fullmatch(_PLATFORM_NAMESPACES, name) is not None


def required_label(spec: Object, name: str) -> str:
    """The one value that the node's kubernetes.io/NAME must have; "" if there is none."""
    if "nodeSelector" not in spec and "affinity" not in spec:
        return ""
    keys = f"kubernetes.io/{name}", f"beta.kubernetes.io/{name}"
    for key in keys:
        if value := dig_text(spec, "nodeSelector", key):
            return value
    required = dig(
        spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"
    )
    # A node may match any one term.
    allowed = {_required_by(term, keys) for term in dig_list(required, "nodeSelectorTerms")}
    return allowed.pop() if len(allowed) == 1 else ""


def _required_by(term: object, keys: tuple[str, ...]) -> str:
    for rule in dig_list(term, "matchExpressions"):
        if dig(rule, "key") in keys and len(dig_list(rule, "values")) == 1:
            operator, value = dig(rule, "operator"), dig_text(rule, "values", 0)
            if operator == "In":
                return value
            if (operator, value) == ("NotIn", "linux"):  # Kubernetes has no third system
                return "windows"
    return ""


def is_windows(spec: Object) -> bool:
    if system := ("os" in spec and dig_text(spec, "os", "name")) or required_label(spec, "os"):
        return system == "windows"
    return (
        "windows" in dig_text(spec, "runtimeClassName")
        or bool(dig(spec, "nodeSelector", "node.kubernetes.io/windows-build"))
        or any(map(_shows_windows, [spec, *dig_list(spec, "containers")]))
    )


def _shows_windows(holder: object) -> bool:
    """By the options of a Pod spec or a container, or by the latter's image."""
    if not isinstance(holder, dict):
        return False
    options = "securityContext" in holder and dig(holder, "securityContext", "windowsOptions")
    if isinstance(options, dict) and any(options.values()):
        return True
    image = dig_text(holder, "image")[:512]
    if "nanoserver" in image or "servercore" in image:
        return True
    return "windows" in image and re.search(_WINDOWS_IMAGE, image) is not None


def bare_image(image: str, windows: bool) -> str:
    """ "a Windows" or "a distroless" for an image with no shell and no sleep; otherwise ""."""
    if windows:
        return "a Windows"
    bare = re.search(r"distroless|chiseled", image) and not re.search(r"debug|-dev\b", image)
    return "a distroless" if bare else ""
