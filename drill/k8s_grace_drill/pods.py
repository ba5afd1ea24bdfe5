"""The life of each Pod, on the drill's own clock: a time is when the drill heard of the change."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from math import inf

from k8s_grace_engine.base.fields import Object, dig, dig_list, dig_text, dig_texts
from k8s_grace_engine.base.settings import NONE, Settings
from k8s_grace_engine.model.annotations import INJECT, WARM_UP
from k8s_grace_engine.model.workload import DEFAULT_GRACE
from k8s_grace_engine.planning.assessment import assess
from k8s_grace_engine.planning.budget import is_self_draining
from k8s_grace_engine.protection import protection_of
from k8s_grace_engine.reading.kinds import workloads_in
from k8s_grace_engine.reading.statuses import Exit, exits_in, inspections_in
from k8s_grace_engine.servers import Server
from k8s_grace_engine.traffic.registries import registration_of

from .workload import RESTARTED_AT

_STATUS_LAG = 3


@dataclass(frozen=True)
class Setup:
    """What a Pod's spec says of how it starts and stops. Webhooks have had their turn by then."""

    wait: float = 0  # from deletion, it certainly serves this long
    wait_is_known: bool = True  # and its hook ends then
    has_hook: bool = False
    self_draining: bool = False
    agent: str = ""  # the runtime, if the hook is an agent's
    grace: int = DEFAULT_GRACE
    usual_grace: int = 0  # if not 0, `grace` was raised for a delay that an agent works out
    has_readiness_probe: bool = True
    probe_fails_within: float = inf  # of its port being closed
    hook_problem: str = ""
    hasty_companion: str = ""  # a container that gets SIGTERM while the app still serves
    server: Server | None = None
    stays_in: str = ""  # a registry that it does not leave before it stops
    asks_for_warm_up: bool = False

    @property
    def waits(self) -> bool:
        return self.has_hook or self.self_draining

    @property
    def time_allowed(self) -> int:
        """From deletion until it is killed, if its callers need no extra time."""
        return self.usual_grace or self.grace


def read_setup(pod: Object) -> Setup:
    # Items of a list come without their kind.
    (workload,) = workloads_in({**pod, "apiVersion": "v1", "kind": "Pod"})
    runtimes = {name: found.agent for name, found in inspections_in(pod).items()}
    subject = assess(workload, Settings())
    if subject.traffic.level == "none":  # it does take requests: the drill is sending them
        called = workload.pod._replace(labels={INJECT: "true"})
        subject = assess(workload._replace(pod=called), Settings())
    protection = protection_of(subject, runtimes=runtimes)
    # A cause that has been accepted still explains a request that was lost.
    causes = {x.rule: x for x in (*protection.accepted, *protection.causes) if not x.unsure}
    subject = protection.subject
    spec, apps = subject.pod, subject.traffic.apps
    # The first app container to stop takes its port with it.
    app = min(apps, key=subject.minimum_wait)
    wait, hook = subject.minimum_wait(app), app.hook
    registered = (x for x in apps if "stays-in-registry" in causes)
    registration = next(filter(None, map(registration_of, registered)), None)
    problem = hook.problem if hook else ""
    if "stop-before-wait" in causes:
        wait, problem = 0, "it stops the server before it waits"
    hasty = causes.get("sidecar-stops-first")
    return Setup(
        wait,
        wait_is_known=hook is None or hook.min_seconds == hook.max_seconds,
        has_hook=hook is not None,
        self_draining=is_self_draining(spec),
        agent=hook.agent.runtime if hook and hook.agent and hook.agent.runtime != NONE else "",
        grace=DEFAULT_GRACE if spec.grace is None else spec.grace,
        usual_grace=hook.agent.kill_after if hook and hook.agent else 0,
        has_readiness_probe=any(app.has_readiness_probe for app in apps),
        probe_fails_within=min(_probe_fails_within(dig(pod, *x.path)) for x in apps),
        hook_problem=problem,
        hasty_companion=(hasty.container or "") if hasty and wait else "",
        server=app.shutdown.server,
        stays_in=registration.registry if registration else "",
        asks_for_warm_up=bool(dig_text(pod, "metadata", "annotations", WARM_UP).strip()),
    )


def _probe_fails_within(container: Object) -> float:
    probe = dig(container, "readinessProbe") or {}
    if not (probe.get("httpGet") or probe.get("tcpSocket")):
        return inf
    return float(probe.get("periodSeconds", 10) * probe.get("failureThreshold", 3))


@dataclass
class Life:
    name: str
    old: bool
    setup: Setup
    created: float | None = None  # None: before the drill
    ready: float | None = None  # -inf: before the drill
    deleted: float | None = None
    exited: float | None = None
    gone: float | None = None
    killed: tuple[str, ...] = ()  # the containers that got SIGKILL as the grace period ended
    exit_known: bool = False
    restarts: int = 0  # during the drill
    unready: float | None = None  # when, after its deletion, it stopped being ready
    spared: bool = False  # it is old, and the event leaves it running
    uid: str = ""
    node: str = ""
    born: str = ""  # by the API server's clock
    labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def must_go(self) -> bool:
        return self.old and not self.spared

    @property
    def stops_serving(self) -> float:
        """The earliest that it may have stopped taking requests."""
        if self.deleted is None:
            return inf
        return self.deleted if self.left_early else min(self._due, self.ended)

    @property
    def left_early(self) -> bool:
        """It exited before its wait could have ended, so the hook failed."""
        return self.ended < self._due - 1

    @property
    def kept_listening(self) -> bool:
        """It was still ready so long after SIGTERM that its port must have been open."""
        killed = (self.deleted or 0) + self.setup.grace
        ready_until = min(killed, inf if self.unready is None else self.unready)
        return ready_until > self._due + self.setup.probe_fails_within + _STATUS_LAG

    @property
    def _due(self) -> float:
        return (inf if self.deleted is None else self.deleted) + min(
            self.setup.wait, self.setup.grace
        )

    @property
    def ended(self) -> float:
        return inf if self.exited is None else self.exited


class Timeline:
    def __init__(self, stamp: str) -> None:
        self.stamp = stamp  # the restart's annotation, which only the new Pods have
        self._by_uid: dict[str, Life] = {}
        self._earlier_restarts: dict[str, int] = {}
        self._sealed = False
        self.listed = False
        self.leftovers: dict[str, int] = {}  # of an earlier rollout: uid -> grace

    @property
    def lives(self) -> list[Life]:
        return list(self._by_uid.values())

    @property
    def old(self) -> list[Life]:
        return [life for life in self._by_uid.values() if life.must_go]

    @property
    def serving(self) -> int:
        """How many Pods have become ready, and are there to stay."""
        staying = (x for x in self._by_uid.values() if not x.must_go and x.deleted is None)
        return sum(life.ready is not None for life in staying)

    def seal(self, spare: Callable[[Life], bool] = lambda _: False) -> None:
        """For an event that leaves no stamp: every later Pod is new."""
        self._sealed = True
        for life in self.old:
            life.spared = life.deleted is None and spare(life)

    def replace(self, pods: Iterable[Object], now: float) -> None:
        """Take a whole list: the first, or one that follows a break in the watch."""
        present = {dig_text(pod, "metadata", "uid"): pod for pod in pods}
        for pod in present.values():
            self.update(pod, now)
        for uid in (self._by_uid.keys() | self.leftovers.keys()) - present.keys():
            self._remove(uid, now)
        self.listed = True

    def update(self, pod: Object, now: float, removed: bool = False) -> None:
        uid = dig_text(pod, "metadata", "uid")
        deleted = bool(dig(pod, "metadata", "deletionTimestamp"))
        finished = dig(pod, "status", "phase") in ("Failed", "Succeeded")
        statuses = dig_list(pod, "status", "containerStatuses")
        restarts = sum(dig(status, "restartCount") or 0 for status in statuses)
        if uid not in self._by_uid:
            if not self.listed and deleted:
                self.leftovers[uid] = read_setup(pod).grace
            if not finished and uid not in self.leftovers:
                self._by_uid[uid] = self._life_of(pod, now)
                self._earlier_restarts[uid] = 0 if self.listed else restarts
        if life := self._by_uid.get(uid):
            life.node = dig_text(pod, "spec", "nodeName")
            life.restarts = restarts - self._earlier_restarts[uid]
            if life.ready is None and _is_ready(pod):
                life.ready = now if self.listed else -inf
            if life.deleted is None and (deleted or finished):
                life.deleted, life.spared = now, False
            if life.deleted is not None:
                if life.unready is None and not _is_ready(pod):
                    life.unready = now
                _note_exit(life, exits_in(pod), now)
        # An evicted Pod's object stays until somebody deletes it.
        if removed or (finished and not deleted):
            self._remove(uid, now)

    def _life_of(self, pod: Object, now: float) -> Life:
        metadata = pod.get("metadata")
        return Life(
            dig_text(metadata, "name"),
            old=not self._sealed and dig(metadata, "annotations", RESTARTED_AT) != self.stamp,
            setup=read_setup(pod),
            created=now if self.listed else None,
            uid=dig_text(metadata, "uid"),
            born=dig_text(metadata, "creationTimestamp"),
            labels=dig_texts(metadata, "labels"),
        )

    def _remove(self, uid: str, now: float) -> None:
        self.leftovers.pop(uid, None)
        if (life := self._by_uid.get(uid)) and life.gone is None:
            life.gone, life.spared = now, False
            life.deleted = now if life.deleted is None else life.deleted
            life.exited = min(life.ended, now)


def _is_ready(pod: Object) -> bool:
    conditions = dig_list(pod, "status", "conditions")
    return any((dig(x, "type"), dig(x, "status")) == ("Ready", "True") for x in conditions)


def _note_exit(life: Life, exits: tuple[Exit, ...], now: float) -> None:
    if life.exited is not None or not all(end.has_ended for end in exits):
        return
    life.exited, took = now, now - (life.deleted or 0)
    life.exit_known = all(end.code is not None for end in exits)
    life.killed = tuple(x.container for x in exits if x.ran_out_of_grace(took, life.setup.grace))
