"""A workload, reduced to what decides how its Pods stop."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..base.fields import Fault, Path
from ..hooks.hook import Hook
from ..servers import UNRECOGNISED, Shutdown

DEFAULT_GRACE = 30
GRACE = "terminationGracePeriodSeconds"


class Port(NamedTuple):
    name: str
    number: int | None


class Container(NamedTuple):
    name: str
    path: Path
    image: str
    ports: tuple[Port, ...]
    hook: Hook | None
    has_readiness_probe: bool
    has_startup_probe: bool
    probes_are_equal: bool
    probed_port: int | None
    command: tuple[str, ...]
    args: tuple[str, ...]
    # Only the variables that say something about shutdown; the rest may be secrets.
    env: Mapping[str, str]
    env_from: tuple[tuple[str, str], ...] = ()  # whole ConfigMaps: name and prefix
    env_keys: tuple[tuple[str, str, str], ...] = ()  # variable, ConfigMap and key
    probe: str = ""  # the readiness probe's handler, such as "httpGet"
    probes_metrics: bool = False  # a probe asks for /metrics
    shutdown: Shutdown = UNRECOGNISED
    udp_ports: tuple[Port, ...] = ()  # among `ports`

    @property
    def image_name(self) -> str:
        """With no registry, tag or digest."""
        return self.image[:512].partition("@")[0].rpartition("/")[2].partition(":")[0]

    @property
    def hook_path(self) -> Path:
        """The field that decides the hook's wait."""
        return (*self.path, "lifecycle", "preStop", *(self.hook.field if self.hook else ()))


class Pod(NamedTuple):
    """A Pod, or the template of one."""

    path: Path  # of the spec
    labels: Mapping[str, str]
    annotations: Mapping[str, str]  # ours, and the mirror mark
    containers: tuple[Container, ...]
    sidecars: tuple[Container, ...]  # init containers that keep running
    grace: int | None  # None: a placeholder or a faulty value
    grace_is_set: bool
    restarts: bool
    windows: bool
    architecture: str  # "" if the Pod may run on several
    agent_obstacles: tuple[tuple[str, str], ...]  # a reason, and its container or "" for all
    shares_processes: bool
    readiness_gates: tuple[str, ...]
    has_volume_claim: bool
    has_host_path: bool
    scraped: str | None  # the port that its annotations give Prometheus; "" for any
    mesh: Mapping[str, str]  # its labels and annotations for Istio, Linkerd and Dapr
    injected: bool = False  # this is how the webhook will leave it
    # For a Pod that nothing owns: "applied" if its manifest states the grace period, and "created"
    # if it has a manifest that we cannot see.
    grace_source: str = ""
    reapplied: bool = False  # nothing owns it, and its manifest will be applied to it again
    given_sleeps: tuple[str, ...] = ()  # the containers whose sleep is known to be the webhook's

    @property
    def grace_path(self) -> Path:
        return (*self.path, GRACE)

    @property
    def annotations_path(self) -> Path:
        return (*self.path[:-1], "metadata", "annotations")

    def with_hooks(self, hooks: Mapping[Path, Hook | None]) -> "Pod":
        if not hooks:
            return self
        changed = (item._replace(hook=hooks.get(item.path, item.hook)) for item in self.containers)
        return self._replace(containers=tuple(changed))

    def with_variables(self, added: Iterable[tuple[Container, Mapping[str, str]]]) -> "Pod":
        env = {container.path: {**container.env, **variables} for container, variables in added}
        if not env:
            return self
        changed = (item._replace(env=env.get(item.path, item.env)) for item in self.containers)
        return self._replace(containers=tuple(changed))


class Rollout(NamedTuple):
    """How a controller replaces its Pods."""

    path: Path  # of the field that decides it
    recreate: bool
    max_unavailable: int | str | None
    rounds_up: bool


class Owner(NamedTuple):
    kind: str
    name: str


class Workload(NamedTuple):
    kind: str
    namespace: str
    name: str
    # "deployment" (interchangeable replicas), "stateful", "daemon", "batch", "knative" or "other"
    family: str
    pod: Pod
    partial: bool  # a patch, or a fragment that an operator completes
    annotations: Mapping[str, str]  # ours, on the object itself
    owner: Owner | None
    replicas: int | None  # None: a placeholder, or not that kind of workload
    replicas_path: Path | None  # None: not that kind of workload
    rollout: Rollout | None
    faults: tuple[Fault, ...]


def share_of(limit: int | str | None, replicas: int, rounds_up: bool) -> int | None:
    """How many of `replicas` a number or a percentage stands for."""
    if not isinstance(limit, str):
        return limit
    if not re.fullmatch(r"[0-9]{1,9}%", limit):
        return None
    return (int(limit[:-1]) * replicas + (99 if rounds_up else 0)) // 100
