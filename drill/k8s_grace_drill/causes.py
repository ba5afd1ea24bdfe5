"""Each cause in words: what happened, when, and the setting to change."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil

from k8s_grace_engine.base.settings import Settings

from .advice import finish_requests, retire_connections
from .diagnosis import STALE_ROUTE, Blame
from .observation import Observation
from .plan import Protocol
from .pods import Life, Setup

_DEFAULTS = Settings()
_STARTING = ("missing-readiness-probe", "early-readiness")


@dataclass(frozen=True)
class Cause:
    name: str
    failures: int
    kinds: dict[str, int]
    what: str
    when: str
    fix: str


@dataclass(frozen=True)
class Delay:
    measured: float  # the longest that a route was seen to outlive its Pod's deletion
    suggested: int


def measured_delay(blames: list[Blame]) -> Delay | None:
    lags = [
        blame.failure.sent - blame.pod.deleted
        for blame in blames
        if blame.cause in STALE_ROUTE and blame.pod and blame.pod.deleted is not None
    ]
    if not lags or max(lags) <= 0:
        return None
    lag = round(max(lags), 1)
    # One rollout shows the least that is needed: routes are slower in a busy cluster.
    return Delay(lag, max(ceil(lag * 1.5), ceil(lag) + 2, _DEFAULTS.min_delay))


def explain(observed: Observation, blames: list[Blame], delay: Delay | None) -> list[Cause]:
    causes = []
    for name, count in Counter(blame.cause for blame in blames).most_common():
        own = [blame for blame in blames if blame.cause == name]
        setup = next((blame.pod.setup for blame in own if blame.pod), Setup())
        protocol = Counter(blame.failure.stream.protocol for blame in own).most_common(1)[0][0]
        what, fix = _words(name, setup, protocol, observed, delay)
        # A longer wait only puts off the stop, at which a gRPC server must send its GOAWAY.
        if name in STALE_ROUTE and protocol == "grpc" and not (setup.agent or setup.self_draining):
            fix += f" {retire_connections(setup, protocol)}"
        if name == "keep-alive-cut" and any(blame.pod and blame.pod.killed for blame in own):
            what += (
                " They were in use until SIGKILL: either they held the server open after it had "
                "closed its port, as they do Node's server.close(), or it never acted on SIGTERM."
            )
        if name not in _STARTING and _outgrown(name, setup, observed.new):
            fix = f"The new Pods already have other settings, so first run the drill again. {fix}"
        kinds = dict(Counter(blame.failure.kind for blame in own).most_common())
        causes.append(Cause(name, count, kinds, what, _when(name, own, observed), fix))
    return causes


def _outgrown(name: str, old: Setup, new: list[Life]) -> bool:
    """The drill tests how the old Pods stop. A webhook installed since then shows in the new."""
    if not new or name not in (*STALE_ROUTE, "short-grace"):
        return False
    return new[-1].setup.wait > old.wait or new[-1].setup.grace > old.grace


def _words(
    name: str, setup: Setup, protocol: Protocol, observed: Observation, delay: Delay | None
) -> tuple[str, str]:
    seconds = max(delay.suggested if delay else _DEFAULTS.delay, ceil(setup.wait) + 1)
    after = _DEFAULTS.drain + _DEFAULTS.margin
    sleep = f"lifecycle.preStop.sleep.seconds: {seconds}"
    if seconds + after > setup.grace:
        sleep += f" and terminationGracePeriodSeconds: {seconds + after}"
    # The webhook never changes a hook that the manifest has.
    injector = "if the hook is the webhook's" if setup.has_hook else "with the webhook"
    hook = f'Set {sleep}; or, {injector}, the Pod annotation k8s-grace/delay: "{seconds}".'
    waited = f"{setup.wait:g} s" if setup.wait_is_known else "as long as their hook runs"
    if setup.usual_grace:
        waited += " or more"
    if setup.agent:
        hook = f'Set the Pod annotation k8s-grace/delay: "{seconds}".'
    if setup.stays_in:
        hook = (
            f"Callers find the Pods in {setup.stays_in}, which no sleep leaves. Leave it in the "
            "hook, and then wait; for Spring Cloud, annotate the Pods k8s-grace/agent: java."
        )
    if setup.self_draining:
        hook = (
            f"Set K8S_GRACE_DELAY={seconds}, and terminationGracePeriodSeconds to "
            f"{max(seconds + after, setup.grace)}. Check that the app is wrapped in Drain."
        )
    unprobed = any(not life.setup.has_readiness_probe for life in observed.new)
    also = unprobed * (
        " The Pods have no readinessProbe either, so their start may be part of this, and of the "
        "measured delay: add one, and drill again."
    )
    surge = "Use RollingUpdate with maxUnavailable: 0 and maxSurge: 1, or run more replicas."
    if observed.workload.startswith("statefulset/"):
        surge = "A StatefulSet stops a Pod before it starts the next: run more replicas."
    slowest = max((tally.latency(1) or 0 for tally in observed.tallies), default=0) / 1000
    allowed = setup.time_allowed
    grace = max(ceil(setup.wait + max(slowest, _DEFAULTS.drain)), allowed) + _DEFAULTS.margin
    problem = setup.hook_problem or "they exited before it could have ended"
    restarts = sum(life.restarts for life in observed.lives)
    return {
        "missing-prestop": (
            "The Pods have no preStop hook, so they stopped while requests still came.",
            hook + also,
        ),
        "short-prestop": (
            f"The Pods serve for {waited} after deletion, and requests came for longer.",
            hook + also,
        ),
        "broken-prestop": (
            f"The Pods' preStop hook did not keep them serving: {problem}.",
            f"Look for FailedPreStopHook in kubectl get events. Set {sleep}, which needs no "
            "program in the image.",
        ),
        "short-grace": (
            f"The grace period of {allowed} s ran out before the Pods had finished "
            f"({setup.wait:g} s of it goes to waiting).",
            f"Set terminationGracePeriodSeconds: {grace}.",
        ),
        "sigterm-ignored": (
            f"The Pods were still serving when SIGKILL came, {allowed} s after deletion.",
            "Make sure that the app gets SIGTERM and acts on it (a shell as PID 1 must exec it). "
            f"If it does need longer, set terminationGracePeriodSeconds: {grace} or more.",
        ),
        "missing-readiness-probe": (
            "The new Pods have no readiness probe, so they got requests before they could answer.",
            "Add a readinessProbe that passes only once the app can serve.",
        ),
        "early-readiness": (
            "Requests failed just after new Pods were called ready.",
            "Make the readinessProbe pass only once the app can serve, on the port that takes "
            "the traffic.",
        ),
        "no-ready-pod": (
            "For a time no Pod was serving: the old had stopped before a new one was ready.",
            surge,
        ),
        "keep-alive-cut": (
            "Kept-alive connections stay with their Pod whatever the routes say, and were cut "
            "when it stopped.",
            retire_connections(setup, protocol),
        ),
        "in-flight-cut": (
            "Requests that had already reached a Pod, or a proxy's open connection to it, were "
            "lost when it stopped.",
            f"{finish_requests(setup)} {retire_connections(setup, protocol)}",
        ),
        "websocket-cut": (
            "WebSockets stay with their Pod, and ended with no close frame when it stopped. Their "
            "clients cannot tell that from a crash, and all come back at once.",
            retire_connections(setup, "websocket"),
        ),
        "abrupt-goaway": (
            "A leaving Pod turned requests away unread, as happens to those that cross its GOAWAY.",
            "Such a request is safe to send again, and browsers and Go's client do. If your "
            "callers do not, the server must send GOAWAY in two steps, a round trip apart.",
        ),
        "sidecar-stops-first": (
            f"The app gave errors after container {setup.hasty_companion} was told to stop.",
            "Make it a native sidecar (an init container with restartPolicy: Always), or give it "
            f"a preStop sleep of {ceil(setup.wait) + _DEFAULTS.drain} s.",
        ),
        "overload": (
            "Requests ran out of time while others were answered slowly: the Pods were overloaded.",
            "If --rate is above your real traffic, lower it. If not, add replicas or CPU, set "
            "maxUnavailable: 0, or warm the app up before it is ready.",
        ),
        "unexplained": (
            "These fit no Pod's start or stop."
            + (f" Container restarts during the drill: {restarts}." if restarts else ""),
            "Read the logs of the app and the proxy for that time. A lone timeout through a "
            "ClusterIP can be an echo: conntrack keeps an earlier one's route for two minutes.",
        ),
    }[name]


def offsets(blame: Blame) -> dict[str, float]:
    """Seconds from each event in the suspected Pod's life to the failure."""
    if not (life := blame.pod):
        return {}
    ready = None if life.old else life.ready
    events = {"readiness": ready, "deletion": life.deleted, "exit": life.exited}
    moment = blame.failure.moment
    if blame.cause in STALE_ROUTE:  # it was lost once sent to a stopped Pod, however late it failed
        moment = max(blame.failure.sent, min(moment, life.stops_serving))
    return {name: moment - at for name, at in events.items() if at is not None}


def _when(name: str, blames: list[Blame], observed: Observation) -> str:
    spans: dict[str, list[float]] = {}
    for blame in blames:
        for event, offset in offsets(blame).items():
            spans.setdefault(event, []).append(offset)
    if not spans:
        return _span(x.failure.moment - observed.restarted for x in blames) + " from the restart"
    whose = "a new Pod's" if name in _STARTING else "a Pod's"
    return ", ".join(
        f"{_span(values)} from {'its' if index else whose} {event}"
        for index, (event, values) in enumerate(spans.items())
    )


def _span(values: Iterable[float]) -> str:
    ordered = sorted(values)
    low, high = f"{ordered[0]:+z.1f}", f"{ordered[-1]:+z.1f}"
    return f"{low} s" if low == high else f"{low} to {high} s"
