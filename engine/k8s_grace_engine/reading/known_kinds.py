"""The kinds of workload in which we know where the Pod template and the strategy are."""

from typing import NamedTuple

from ..base.fields import (
    Fields,
    Object,
    Path,
    Shape,
    dig,
    dig_list,
    dig_text,
    is_placeholder,
    shape,
    whole,
)
from ..base.spelling import shown
from ..model.workload import Owner, Pod, Rollout, Workload, share_of
from .pods import OF_CONTROLLERS, OF_PODS, our_annotations, read_pod

TEMPLATE_SPEC = ("spec", "template", "spec")


class Kind(NamedTuple):
    family: str
    pod_spec: Path = TEMPLATE_SPEC
    scales: bool = False
    strategy: Path = ()  # from spec to the mapping that has `type`
    rolling: Path = ()  # from there to the mapping that has `maxUnavailable`
    rounds_up: bool = False


_ROLLING = ("rollingUpdate",)
_DEPLOYMENT = Kind("deployment", scales=True, strategy=("strategy",), rolling=_ROLLING)
_REPLICA_SET = Kind("deployment", scales=True)
# Its controller rounds a percentage down, though the API's text says up.
_STATEFUL = Kind("stateful", TEMPLATE_SPEC, True, ("updateStrategy",), _ROLLING)
_DAEMON = _STATEFUL._replace(family="daemon", scales=False, rounds_up=True)
_CLONE_SET = _DEPLOYMENT._replace(strategy=("updateStrategy",), rolling=())
KINDS = {
    ("", "Pod"): Kind("other", ("spec",)),
    ("", "PodTemplate"): Kind("other", ("template", "spec")),
    ("", "ReplicationController"): _REPLICA_SET,
    ("apps", "Deployment"): _DEPLOYMENT,
    ("apps", "ReplicaSet"): _REPLICA_SET,
    ("apps", "StatefulSet"): _STATEFUL,
    ("apps", "DaemonSet"): _DAEMON,
    ("extensions", "Deployment"): _DEPLOYMENT,
    ("extensions", "ReplicaSet"): _REPLICA_SET,
    ("extensions", "DaemonSet"): _DAEMON,
    ("batch", "Job"): Kind("batch"),
    ("batch", "CronJob"): Kind("batch", ("spec", "jobTemplate", *TEMPLATE_SPEC)),
    ("argoproj.io", "Rollout"): _DEPLOYMENT._replace(rolling=("canary",)),
    ("apps.kruise.io", "CloneSet"): _CLONE_SET,
    ("apps.kruise.io", "StatefulSet"): _STATEFUL,
    ("apps.kruise.io", "DaemonSet"): _DAEMON,
    ("apps.openshift.io", "DeploymentConfig"): _DEPLOYMENT._replace(rolling=("rollingParams",)),
    ("", "DeploymentConfig"): _DEPLOYMENT._replace(rolling=("rollingParams",)),
    ("keda.sh", "ScaledJob"): Kind("batch", ("spec", "jobTargetRef", "template", "spec")),
    ("serving.knative.dev", "Service"): Kind("knative"),
    ("serving.knative.dev", "Configuration"): Kind("knative"),
    ("serving.knative.dev", "Revision"): Kind("knative", ("spec",)),
}
_OWNER_FAMILIES = {"StatefulSet": "stateful", "DaemonSet": "daemon", "Job": "batch"}
BUILT_IN_GROUPS = frozenset({"", "apps", "batch", "extensions"})

_OF_CONTAINERS = {"lifecycle": "a container, beside its image"}
_IN_SPEC = {"containers": "spec.template.spec"}
_OBJECT = shape(
    "the object", "spec metadata", "apiVersion kind status template", **OF_PODS | OF_CONTROLLERS
)
_CUSTOM_SPEC = shape("its spec", "template replicas strategy", "selector", **OF_PODS)
_SPEC = shape(
    "its spec",
    "template replicas strategy updateStrategy jobTemplate",
    "selector minReadySeconds revisionHistoryLimit progressDeadlineSeconds serviceName",
    **OF_PODS | _OF_CONTAINERS | _IN_SPEC | {"spec": "under template, by indenting it"},
)
_TEMPLATE = shape(
    "a Pod template", "spec metadata", **OF_PODS | OF_CONTROLLERS | _OF_CONTAINERS | _IN_SPEC
)
_BY_KEY = {"template": _TEMPLATE, "jobTemplate": _TEMPLATE._replace(name="a Job template")}


def group_of(document: Object) -> str:
    if document.get("apiVersion") == "apps/v1":
        return "apps"
    if is_placeholder(version := dig_text(document, "apiVersion")):
        return next((group for group, kind in KINDS if kind == document.get("kind")), "?")
    return version.rpartition("/")[0]


def known_workload(document: Object, base: Path, kind: Kind) -> Workload | None:
    """The workload of a kind whose layout we know. `base` leads to it from the outer object."""
    fields = Fields()
    built_in = group_of(document) in BUILT_IN_GROUPS
    parent, spec, path = document, document, base
    for key in kind.pod_spec:
        fields.check_keys(spec, path, _level(path[len(base) :], built_in))
        parent, spec = spec, fields.mapping(spec, path, str(key))
        path = (*path, key)
    if not spec and not fields.faults:
        return None  # a Rollout with workloadRef, or a patch to something else
    pod = read_pod(fields, spec, path, parent.get("metadata"))

    owner = _owner(document)
    family = kind.family
    if owner and family == "other":
        family = _OWNER_FAMILIES.get(owner.kind, family)
    if "serving.knative.dev/revision" in pod.labels:
        family = "knative"
    outer = dig(document, "spec")
    outer = outer if isinstance(outer, dict) else {}
    replicas = None
    if kind.scales:
        unset = outer.get("replicas") is None
        replicas = 1 if unset else fields.integer(outer, (*base, "spec"), "replicas")
    rollout = None
    if kind is _CLONE_SET:
        rollout = _clone_set_rollout(outer, (*base, "spec"), dig_text(document, "apiVersion"))
    elif kind.strategy:
        rollout = _rollout(fields, outer, (*base, "spec"), kind)
    # A whole controller has a selector, or in old API versions labels from which it gets one.
    unbound = kind.family in ("deployment", "stateful", "daemon") and not (
        outer.get("selector") or (pod.labels and document.get("apiVersion") != "apps/v1")
    )
    # OpenShift fills in images from triggers.
    imageless = lacks_image(pod) and "triggers" not in outer
    partial = fields.incomplete or unbound or imageless or _has_directive(spec)
    replicas_path = (*base, "spec", "replicas") if kind.scales else None
    return plain_workload(
        document, pod, family, partial, fields, owner, replicas, replicas_path, rollout
    )


def _level(path: Path, built_in: bool) -> Shape:
    if not path:
        return _OBJECT
    return _BY_KEY.get(str(path[-1]), _SPEC if built_in else _CUSTOM_SPEC)


def plain_workload(
    document: Object,
    pod: Pod,
    family: str,
    partial: bool,
    fields: Fields,
    owner: Owner | None = None,
    replicas: int | None = None,
    replicas_path: Path | None = None,
    rollout: Rollout | None = None,
) -> Workload:
    metadata = document.get("metadata")
    return Workload(
        dig_text(document, "kind"),
        dig_text(metadata, "namespace"),
        dig_text(metadata, "name") or dig_text(metadata, "generateName"),
        family,
        pod,
        partial,
        our_annotations(metadata),
        owner,
        replicas,
        replicas_path,
        rollout,
        tuple([fault for fault in fields.faults if not (partial and fault.dangling)]),
    )


def lacks_image(pod: Pod) -> bool:
    return not pod.containers or not all(container.image for container in pod.containers)


def _has_directive(spec: Object) -> bool:
    """Whether it has a strategic merge patch's `$patch` or `$setElementOrder`."""
    # "$" sorts before every letter, so the first key shows whether the others need a look.
    return any(
        isinstance(item, dict)
        and min(item, default="a") < "%"
        and any(key[:1] == "$" for key in item)
        for item in (spec, *dig_list(spec, "containers"))
    )


def _owner(document: Object) -> Owner | None:
    for reference in dig_list(document, "metadata", "ownerReferences"):
        if dig(reference, "controller") is True:
            return Owner(dig_text(reference, "kind"), dig_text(reference, "name"))
    return None


def _rollout(fields: Fields, spec: Object, path: Path, kind: Kind) -> Rollout | None:
    at, strategy = (*path, *kind.strategy), dig(spec, *kind.strategy)
    if strategy is None:
        return Rollout((*at, *kind.rolling, "maxUnavailable"), False, None, kind.rounds_up)
    if dig(strategy, "type") == "Recreate":
        return Rollout((*at, "type"), True, None, False)
    rolling = dig(strategy, *kind.rolling)
    at = (*at, *kind.rolling, "maxUnavailable")
    written = dig(rolling, "maxUnavailable")
    limit = _count_or_percentage(written)
    strict = kind.rolling == _ROLLING  # other controllers are more lenient than the API server
    if strict and written is not None and limit is None and not is_placeholder(written):
        message = f"maxUnavailable must be a number or a percentage, not {shown(written)}"
        fields.fault(at, message, "write a number with no quotes, or a percentage such as 25%")
    if dig(strategy, "type") == "OnDelete":
        return None
    # With no surge, a Deployment takes one Pod down even where the percentage rounds to none.
    # Below 100%, rounding down never reaches all the replicas, so only that one Pod matters.
    below_all = written is None or (isinstance(limit, str) and share_of(limit, 1, False) == 0)
    if kind is _DEPLOYMENT and below_all and _is_zero(dig(rolling, "maxSurge")):
        limit = 1
    return Rollout(at, False, limit, kind.rounds_up)


def _clone_set_rollout(spec: Object, path: Path, version: str) -> Rollout | None:
    """It has no surge unless it asks for one, and then rounds up. v1beta1 nests the fields."""
    strategy = spec.get("updateStrategy")
    nested = version.endswith("/v1beta1") or (
        not version.endswith("/v1alpha1") and dig(strategy, *_ROLLING) is not None
    )
    rolling = dig(strategy, *_ROLLING) if nested else strategy
    if dig(strategy, "type") == "OnDelete" or is_placeholder(strategy) or is_placeholder(rolling):
        return None
    written, surge = dig(rolling, "maxUnavailable"), dig(rolling, "maxSurge")
    at = (*path, "updateStrategy", *_ROLLING * nested, "maxUnavailable")
    limit = "20%" if written is None else _count_or_percentage(written)
    return Rollout(at, False, limit, rounds_up=surge is None or _is_zero(surge))


def _count_or_percentage(value: object) -> int | str | None:
    if isinstance(value, str) and share_of(value, 100, False) is not None:
        return value
    return whole(value)


def _is_zero(value: object) -> bool:
    return share_of(_count_or_percentage(value), 100, False) == 0
