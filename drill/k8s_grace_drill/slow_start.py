"""What the verdict says of new Pods that are slow at first."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from .latency import MANY_TIMES, MIN_REQUESTS, Latency, Slowdown
from .observation import Observation

_NOTHING, _WORTH_SAYING, _PAST_LIMIT = range(3)
_CAPACITY = (
    "More CPU for the container, or a load balancer's slow start, may also help, and "
    "minReadySeconds keeps fewer Pods young at once."
)


@dataclass(frozen=True)
class SlowStart:
    url: str
    times: float
    past_limit: bool
    what: str
    fix: str


def slow_starts(observed: Observation, latencies: list[Latency]) -> Iterator[SlowStart]:
    for latency in latencies:
        if (slowdown := latency.slowdown) and (gravity := _gravity(observed, slowdown)):
            what, fix = _what(observed, latency, slowdown), _fix(observed, latency)
            yield SlowStart(latency.url, slowdown.times, gravity == _PAST_LIMIT, what, fix)


def _gravity(observed: Observation, slowdown: Slowdown | None) -> int:
    times = slowdown.times if slowdown else 0
    if times > (observed.plan.max_slowdown or inf):
        return _PAST_LIMIT
    return _WORTH_SAYING if times >= MANY_TIMES else _NOTHING


def _what(observed: Observation, latency: Latency, slowdown: Slowdown) -> str:
    share = f"{100 * slowdown.share:.2g}%"
    return (
        f"In the first {observed.plan.young:g} s after a new Pod became ready, the slowest {share} "
        f"of the requests took {slowdown.ms:,} ms or more. Before the {observed.plan.event_name}, "
        f"that figure was {slowdown.usual_ms:,} ms."
    ) + latency.stays_slow * (
        " Later requests were slow too, so the Pods take longer to warm, or have another trouble. "
        "A longer --young shows which."
    )


def _fix(observed: Observation, latency: Latency) -> str:
    setups = [life.setup for life in observed.new if life.ready is not None]
    protocols = {x.protocol for x in observed.plan.streams if x.label == latency.url}
    if all(setup.asks_for_warm_up for setup in setups):
        advice = (
            "The Pods already ask for a warm-up. See in a new Pod's log that it ran, which needs "
            "the webhook, and that no answer was 4xx or 5xx. List requests that run the same code "
            "as the drill's. If it ran out of time, raise k8s-grace/warm-up-limit."
        )
    else:
        advice = (
            "With the webhook, list the app's usual requests in the Pod annotation "
            'k8s-grace/warm-up, one on each line, such as POST /quote {"cents": 500}. '
            "A new Pod is sent these before it becomes ready."
        )
    if protocols & {"grpc", "websocket"}:
        advice += " A warm-up sends HTTP requests, so it needs a route that runs the same code."
    return f"{advice} {_CAPACITY}"


def gaps(observed: Observation, latencies: list[Latency]) -> Iterator[str]:
    """Why a slow start may have gone unseen."""
    plan = observed.plan
    if not plan.young or observed.cut_short:
        return
    if any(x.ready is not None and x.ready + plan.young > observed.ended for x in observed.new):
        yield f"The drill reached --max-time before the last new Pod was {plan.young:g} s old."
    for latency in latencies:
        if not latency.comparable:
            yield (
                f"Too few requests to {latency.url} succeeded to show a slow start: "
                f"{len(latency.before):,} before the {plan.event_name} and {len(latency.young):,} "
                f"while Pods were young, where each needs {MIN_REQUESTS}. "
                "Raise --rate, --warm-up or --young."
            )
        elif _gravity(observed, latency.possible) > _gravity(observed, latency.slowdown):
            yield (
                f"The drill itself stalled too much to tell how slow young Pods were at "
                f"{latency.url}. Lower --rate, or run it on a quieter machine."
            )
