"""How long requests took before the event, while new Pods were young, and once they were warm."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, exp, log

from .observation import Observation
from .tally import Durations, percentile, tick

MANY_TIMES = 5
MIN_REQUESTS = 50  # before, and while young
_MIN_EXCESS_MS = 100
_MIN_TICKS = 5  # that had a slow request. At a high rate, one hiccup holds up many requests
_MAX_CHANCE = 0.001
_MIN_BEFORE_SECONDS = 10


@dataclass(frozen=True)
class Phase:
    """The successful requests to one URL that were sent in some part of the drill."""

    measured: list[int]  # milliseconds, in rising order
    least: list[int]  # the same, less the drill's own stalls
    worst_measured: list[int]  # of each tick
    worst_least: list[int]

    @classmethod
    def of(cls, ticks: list[Durations]) -> "Phase":
        return cls(
            sorted(ms for x in ticks for ms in x.measured),
            sorted(ms for x in ticks for ms in x.least),
            sorted(max(x.measured) for x in ticks),
            sorted(max(x.least) for x in ticks),
        )

    @property
    def swapped(self) -> "Phase":
        return Phase(self.least, self.measured, self.worst_least, self.worst_measured)

    def __len__(self) -> int:
        return len(self.measured)

    @property
    def p50(self) -> int | None:
        return percentile(self.measured, 0.5)

    @property
    def p99(self) -> int | None:
        return percentile(self.measured, 0.99)


@dataclass(frozen=True)
class Slowdown:
    """The slowest `share` of the requests took `ms` or more, and before the event `usual_ms`."""

    share: float
    ms: int
    usual_ms: int

    @property
    def times(self) -> float:
        return round(self.ms / self.usual_ms, 1)


@dataclass(frozen=True)
class Latency:
    url: str  # its label
    before: Phase
    young: Phase
    warm: Phase
    slowdown: Slowdown | None  # at least, whatever the drill's own stalls added
    possible: Slowdown | None  # if those stalls hid one
    stays_slow: bool  # the warm requests were many times slower too

    @property
    def comparable(self) -> bool:
        return min(len(self.before), len(self.young)) >= MIN_REQUESTS


def compare(observed: Observation) -> list[Latency]:
    """One for each URL: two paths to the same Pods may differ much in their usual latency."""
    span = observed.plan.young
    young = {
        moment
        for life in observed.new
        if life.ready is not None and span
        for moment in range(tick(life.ready), tick(life.ready + span))
    }
    # The start of a long --warm-up is left out, since old Pods that stood idle are cold too.
    counted = max((observed.restarted - observed.began) / 2, _MIN_BEFORE_SECONDS)
    first, event = tick(observed.restarted - counted), tick(observed.restarted)
    last_young = max(young, default=None)

    def phase_of(moment: int) -> str:
        if moment in young:
            return "young"
        if moment < event:
            return "before" if moment >= first else ""
        return "warm" if last_young is not None and moment > last_young else "between"

    found = []
    for label in observed.plan.labels:
        phases: dict[str, dict[int, Durations]] = {
            name: {} for name in ("", "before", "between", "young", "warm")
        }
        for tally in (x for x in observed.tallies if x.stream.label == label):
            for moment, durations in tally.durations.items():
                phases[phase_of(moment)].setdefault(moment, Durations()).extend(durations)
        made = {name: Phase.of([*ticks.values()]) for name, ticks in phases.items() if name}
        found.append(_latency(label, **made))
    return found


def _latency(url: str, before: Phase, between: Phase, young: Phase, warm: Phase) -> Latency:
    calm = before, between, warm
    slowdown = _slowdown(young, before, sorted(ms for x in calm for ms in x.measured))
    possible = _slowdown(young.swapped, before.swapped, sorted(ms for x in calm for ms in x.least))
    later = _slowdown(warm, before, before.measured)
    stays_slow = later is not None and later.times >= MANY_TIMES
    return Latency(url, before, young, warm, slowdown, possible, stays_slow)


def _slowdown(phase: Phase, before: Phase, calm: list[int]) -> Slowdown | None:
    """The worst that chance does not explain.

    A young Pod may get any share of the requests, so no one percentile will do. Each share of the
    slowest requests is compared with the same share before the event.
    """
    if min(len(phase), len(before)) < MIN_REQUESTS:
        return None
    found = []
    for count in _counts(len(phase)):
        share, ms = count / len(phase), phase.least[-count]
        usual = max(before.measured[-ceil(share * len(before))], 1)
        if ms - usual < _MIN_EXCESS_MS or _at_least(phase.worst_least, ms) < _MIN_TICKS:
            continue
        # `calm` has more requests to show that slow ones are rare, but the rollout may slow it too.
        chance = min(
            _chance(count, len(phase), _at_least(others, (ms + usual) / 2), len(others))
            for others in (before.measured, calm)
        )
        if chance <= _MAX_CHANCE:
            found.append(Slowdown(share, ms, usual))
    return max(found, key=lambda x: (x.times, x.share), default=None)


def _counts(requests: int) -> Iterator[int]:
    count = _MIN_TICKS
    while count < requests // 2:
        yield count
        count += count // 5
    yield requests // 2


def _at_least(rising: list[int], ms: float) -> int:
    return len(rising) - bisect_left(rising, ms)


def _chance(slow: int, requests: int, other_slow: int, other_requests: int) -> float:
    """At most how often so many of the slow requests fall in one sample by luck (Chernoff)."""
    fair, seen = requests / (requests + other_requests), slow / (slow + other_slow)
    if seen <= fair:
        return 1
    others = other_slow * log((1 - fair) / (1 - seen)) if other_slow else 0
    return exp(slow * log(fair / seen) + others)
