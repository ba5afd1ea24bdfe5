"""Finding the workloads in an object, whatever its kind."""

import re
from collections.abc import Iterator

from ..base.fields import Fields, Object, Path, dig, dig_list, dig_text
from ..model.workload import GRACE, Workload
from .known_kinds import (
    BUILT_IN_GROUPS,
    KINDS,
    TEMPLATE_SPEC,
    group_of,
    known_workload,
    lacks_image,
    plain_workload,
)
from .pods import OF_CONTROLLERS, read_pod

# Their objects describe or match Pod specs, and run none.
_NO_PODS = re.compile(r"(^|\.)(k8s\.io|kyverno\.io|gatekeeper\.sh|crossplane\.io|fluxcd\.io)$")
_MAX_SEARCH_DEPTH = 12


def workloads_in(document: Object) -> list[Workload]:
    group, name = group_of(document), dig_text(document, "kind")
    if kind := KINDS.get((group, name)):
        workload = known_workload(document, (), kind)
        return [workload] if workload else []
    if group in BUILT_IN_GROUPS or (_NO_PODS.search(group) and not group.endswith("x-k8s.io")):
        return []
    return list(_search(document, document.get("spec"), ("spec",)))


def _search(document: Object, value: object, path: Path) -> Iterator[Workload]:
    """The Pod specs somewhere inside a custom resource."""
    if len(path) > _MAX_SEARCH_DEPTH:
        return
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _search(document, item, (*path, index))
    elif isinstance(value, dict):
        kind = "apiVersion" in value and KINDS.get((group_of(value), dig_text(value, "kind")))
        if kind and (workload := known_workload(value, path, kind)):
            yield workload
            return
        if any(dig(item, "name") or dig(item, "image") for item in dig_list(value, "containers")):
            yield _custom(document, value, path)
            return
        for key, item in value.items():
            yield from _search(document, item, (*path, key))


def _custom(document: Object, spec: Object, path: Path) -> Workload:
    fields = Fields()
    in_template = len(path) > 1 and path[-1] == "spec"
    pod = read_pod(
        fields, spec, path, dig(document, *path[:-1], "metadata") if in_template else None
    )
    # A `containers` list anywhere else is the resource's own idea, which only looks like a Pod's.
    is_pod_spec = in_template or str(path[-1]).lower() in ("podspec", "podtemplate", "template")
    if not is_pod_spec:
        fields.faults.clear()
        pod = pod._replace(grace=pod.grace if GRACE in spec else None)
    # Only what has a Deployment's very layout is taken for one. Other operators, such as those
    # with several templates, often add probes, ports and hooks of their own.
    controller = document["spec"] if path == TEMPLATE_SPEC else None
    family = "other"
    if re.search(r"(Job|Workflow|Run|Task)(Set|Template)?$", dig_text(document, "kind")):
        family = "batch"
    elif dig(controller, "replicas") is not None or dig(controller, "selector"):
        family = "deployment"
    # Where an operator keeps its replicas and its strategy is its own affair.
    fields.faults = [x for x in fields.faults if not x.dangling and x.meant not in OF_CONTROLLERS]
    partial = not is_pod_spec or fields.incomplete or lacks_image(pod)
    return plain_workload(document, pod, family, partial, fields)
