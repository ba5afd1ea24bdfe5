"""What a Pod needs besides the hook for its agents and its warm-up. Nothing is added twice."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...base.fields import Object, Path, dig, dig_list, dig_text
from ...base.settings import PLANNED_DELAY, PLANNED_DRAIN
from ...hooks.agent import MOUNT
from ...hooks.hook import AgentCall
from ...model.annotations import STREAMS, WEBSOCKET_NOTICE
from ...model.runtimes import PRELOAD, VOLUME
from ...model.workload import GRACE, Pod
from ..budget import Budget
from ..edits import Edit, appending, setting_variables
from ..warm_up import WarmUp
from .checks import check_paths, liveness_check
from .init_steps import DIRECTORY, VOLUME_MOUNT, inspector, installer, state_directory
from .startup_probe import bound, registry_bound, startup_probe

LOADER = f"{MOUNT}/loader.so"
# In memory, because the cluster autoscaler does not evict a Pod with an emptyDir on disk.
_VOLUME = {"name": VOLUME, "emptyDir": {"medium": "Memory", "sizeLimit": "16Mi"}}
_POD_IP = {"name": "K8S_GRACE_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
# A Pod that asks for this much grace by itself means its sessions to run on.
_GRACE_FOR_SESSIONS = 120


class AgentImage(NamedTuple):
    name: str
    pull_secrets: Sequence[str] = ()


def agent_edits(
    document: Object, pod: Pod, budget: Budget, warm_up: WarmUp | None, image: AgentImage
) -> Iterator[Edit]:
    """`pod` is as its owner wrote it, and `document` may have had an earlier pass."""
    calls = {container.path: call for container, call in budget.agents}
    warmed = [warm_up.container.path] if warm_up else []
    followers = [container.path for container, _ in budget.sleeps if budget.usual_grace]
    first = dig(document, *[*calls, *warmed][0])
    steps = [installer(dig(document, *pod.path), first, image.name, bool(warm_up))]
    for path in dict.fromkeys([*calls, *warmed, *followers]):
        app = dig(document, *path)
        variables = {DIRECTORY: state_directory(dig_text(app, "name"))}
        entries: list[Object] = []
        if call := calls.get(path):
            steps.append(inspector(app, call.runtime))
            preload, entries = _preloading(app)
            variables |= {PLANNED_DELAY: str(call.delay), PLANNED_DRAIN: str(call.drain)}
            variables |= _options(document, pod, app, call) | preload
        if (
            warm_up
            and path in warmed
            and (probe := startup_probe(app, warm_up, budget.usual_grace))
        ):
            yield Edit((*path, "startupProbe"), probe)
            variables["K8S_GRACE_WARM_UP_BOUND"] = str(bound(warm_up))
            variables["K8S_GRACE_REGISTRY_BOUND"] = str(registry_bound(app))
            entries = [*entries, _POD_IP]
        yield from setting_variables(document, path, variables, entries)
        yield from _adding(document, (*path, "volumeMounts"), [VOLUME_MOUNT], "mountPath")
    yield from _init_steps(document, (*pod.path, "initContainers"), steps)
    secrets = [{"name": name} for name in image.pull_secrets]
    yield from _adding(document, (*pod.path, "volumes"), [_VOLUME], "name")
    yield from _adding(document, (*pod.path, "imagePullSecrets"), secrets, "name")


def probe_edits(document: Object, pod: Pod, budget: Budget, earlier: int | None) -> Iterator[Edit]:
    """A restart after a failed probe has the usual grace period, since callers do not go away.

    `earlier` is the usual grace period of an earlier pass, which may have set the same fields.
    """
    seconds = budget.usual_grace or budget.grace
    for container in (*pod.containers, *pod.sidecars):
        for name in ("livenessProbe", "startupProbe"):
            probe = dig(document, *container.path, name)
            if not isinstance(probe, dict) or (present := probe.get(GRACE)) == seconds:
                continue
            if (present is None and budget.usual_grace) or (earlier and present == earlier):
                yield Edit((*container.path, name, GRACE), seconds)


def _adding(document: Object, path: Path, items: Sequence[Object], key: str) -> list[Edit]:
    present = {dig_text(item, key) for item in dig_list(document, *path)}
    return appending(document, path, [item for item in items if item[key] not in present])


def _init_steps(document: Object, path: Path, steps: Sequence[Object]) -> Iterator[Edit]:
    """On a second pass they follow what another webhook, such as VPA's, has done to the app."""
    by_name = {step["name"]: step for step in steps}
    for index, present in enumerate(dig_list(document, *path)):
        if step := by_name.get(dig_text(present, "name")):
            for key in ("resources",) if step is steps[0] else ("resources", "image", "envFrom"):
                if step.get(key) and step[key] != present.get(key):
                    yield Edit((*path, index, key), step[key])
    yield from _adding(document, path, steps, "name")


def _preloading(container: Object) -> tuple[dict[str, str], list[Object]]:
    """The variable to set so that ours loads and the Pod's own stays, or else an entry to add."""
    entries = dig_list(container, "env")
    own = [entry for entry in entries if dig(entry, "name") == PRELOAD]
    value = dig_text(own[-1], "value") if own else ""
    if LOADER in value:
        return {}, []
    reference = f"$({PRELOAD})"
    is_used = any(reference in dig_text(entry, "value") for entry in entries)
    if own and (is_used or dig(own[-1], "valueFrom")):
        # A later entry of the same name can refer to the earlier, which stays as it is.
        return {}, [{"name": PRELOAD, "value": f"{reference}:{LOADER}"}]
    return {PRELOAD: f"{value}:{LOADER}" if value else LOADER}, []


def _options(document: Object, pod: Pod, app: Object, call: AgentCall) -> dict[str, str]:
    """What the hook and the agent must know, where that is not their default."""
    options = {}
    if paths := check_paths(app, dig_text(document, *pod.annotations_path, "prometheus.io/path")):
        options["K8S_GRACE_CHECK_PATHS"] = paths
    if call.max_delay and (liveness := liveness_check(app)):
        options["K8S_GRACE_LIVENESS"] = liveness
    if dig(app, "terminationMessagePolicy") == "FallbackToLogsOnError":
        options["K8S_GRACE_MESSAGE_PATH"] = ""  # any message would take the place of the log
    elif (path := dig_text(app, "terminationMessagePath")) not in ("", "/dev/termination-log"):
        options["K8S_GRACE_MESSAGE_PATH"] = path
    streams = pod.annotations.get(STREAMS, "").lower()
    if streams == "keep" or (streams != "close" and (pod.grace or 0) >= _GRACE_FOR_SESSIONS):
        options["K8S_GRACE_STREAMS"] = "keep"
    if notice := pod.annotations.get(WEBSOCKET_NOTICE):
        options["K8S_GRACE_WEBSOCKET_NOTICE"] = notice
    return {name: value.replace("$", "$$") for name, value in options.items()}  # or $(X) expands
