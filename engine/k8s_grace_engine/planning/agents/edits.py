"""What a Pod needs besides the hook to load its agents. Nothing is added that it already has."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...base.fields import Object, Path, dig, dig_list, dig_text
from ...base.settings import PLANNED_DELAY, PLANNED_DRAIN
from ...hooks.agent import MOUNT
from ...model.runtimes import INIT_CONTAINER, RUNTIMES, VOLUME, Runtime
from ..budget import Agent
from ..edits import Edit, appending, setting_variables

_MOUNT = {"name": VOLUME, "mountPath": MOUNT}
# In memory, because the cluster autoscaler does not evict a Pod with an emptyDir on disk.
_VOLUME = {"name": VOLUME, "emptyDir": {"medium": "Memory", "sizeLimit": "16Mi"}}
_NOBODY = 65532


class AgentImage(NamedTuple):
    name: str
    pull_secrets: Sequence[str] = ()


def agent_edits(
    document: Object, spec: Path, agents: Sequence[Agent], image: AgentImage
) -> Iterator[Edit]:
    for container, call in agents:
        variables = {
            "K8S_GRACE_AGENT_DIR": f"{MOUNT}/state/{container.name}",
            PLANNED_DELAY: str(call.delay),
            PLANNED_DRAIN: str(call.drain),
        }
        loading, shadowing = _loading(dig(document, *container.path), RUNTIMES[call.runtime])
        yield from setting_variables(document, container.path, variables | loading, shadowing)
        yield from _adding(document, (*container.path, "volumeMounts"), [_MOUNT], "mountPath")
    installer = _installer(dig(document, *spec), dig(document, *agents[0].container.path), image)
    secrets = [{"name": name} for name in image.pull_secrets]
    yield from _adding(document, (*spec, "initContainers"), [installer], "name")
    yield from _adding(document, (*spec, "volumes"), [_VOLUME], "name")
    yield from _adding(document, (*spec, "imagePullSecrets"), secrets, "name")


def _adding(document: Object, path: Path, items: Sequence[Object], key: str) -> list[Edit]:
    present = {dig_text(item, key) for item in dig_list(document, *path)}
    return appending(document, path, [item for item in items if item[key] not in present])


def _loading(container: Object, runtime: Runtime) -> tuple[dict[str, str], list[Object]]:
    """The variables to set so that ours loads first and theirs stay, and any entry to add."""
    name, ours, separator = runtime.variable, runtime.loader, runtime.separator
    entries = [entry for entry in dig_list(container, "env") if dig(entry, "name") == name]
    inherited = f"K8S_GRACE_OWN_{name}"
    if entries and dig(entries[-1], "valueFrom"):
        # A later entry of the same name can refer to the earlier, which stays as it is.
        return {}, [{"name": name, "value": f"{ours}{separator}$({name})"}]
    if entries:
        # On a second pass another injector may have put its own before ours, or after the
        # reference, where Node would ignore it.
        theirs = dig_text(entries[-1], "value")
        reference = f"$({inherited})"
        rest = _without(_without(theirs, ours, separator), reference, separator)
        parts = [ours, rest, reference if reference in theirs else ""]
        return {name: separator.join(filter(None, parts))}, []
    if not dig_list(container, "envFrom"):
        return {name: ours}, []
    if runtime.survives_text:
        return {inherited: f"$({name})", name: f"{ours}{separator}$({inherited})"}, []
    return {"K8S_GRACE_REPLACED": f"$({name})", name: ours}, []  # so that the agent can say so


def _without(value: str, part: str, separator: str) -> str:
    padded = f"{separator}{value}{separator}"
    return padded.replace(f"{separator}{part}{separator}", separator)[1:-1]


def _installer(spec: Object, app: Object, image: AgentImage) -> Object:
    # An init container runs alone, so with the app's own resources it changes neither what the Pod
    # takes from a quota nor its QoS class, and passes any LimitRange that the app does.
    resources = {
        bound: {
            name: amount
            for name in ("cpu", "memory", "ephemeral-storage")
            if (amount := dig(app, "resources", bound, name)) is not None
        }
        for bound in ("requests", "limits")
    }
    return {
        "name": INIT_CONTAINER,
        "image": image.name,
        "imagePullPolicy": "IfNotPresent",
        "command": ["/agents/hook", "install", MOUNT],
        "resources": {bound: amounts for bound, amounts in resources.items() if amounts},
        "securityContext": _security(spec, app),
        "volumeMounts": [_MOUNT],
    }


def _security(spec: Object, app: Object) -> Object:
    """The restricted profile, with the app's user and seccomp profile: policies know those."""
    context: Object = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": True,
        "runAsNonRoot": True,
    }
    for key in ("runAsUser", "runAsGroup", "seccompProfile"):
        if value := dig(app, "securityContext", key):
            context[key] = value
    if dig(spec, "securityContext", "runAsUser") == 0:  # which runAsNonRoot would refuse to start
        context.setdefault("runAsUser", _NOBODY)
    return context
