"""Giving each failure its likely cause.

Behind a Service nobody can see which Pod a request went to, so time is the evidence. A route that
outlives its Pod starts to fail at the moment the Pod stops; a route that comes too soon, just
after a new Pod is called ready. So failures are grouped into bursts, and named by how each began.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from math import inf

from .observation import Observation
from .pods import Life
from .tally import TICKS, Failure, tick

STALE_ROUTE = ("missing-prestop", "short-prestop", "broken-prestop")
ROUTE_KINDS = ("refused", "reset", "timeout", "unreachable", "502", "503", "504")
# We hear of a deletion about when the kubelet does, and of an exit a second or two after it.
EARLY = 0.5
_LATE = 2.0
ROUTE_ARRIVES_WITHIN = 15.0


@dataclass(frozen=True)
class Blame:
    failure: Failure
    cause: str
    pod: Life | None  # the Pod that best fits its time


def diagnose(observed: Observation) -> list[Blame]:
    evidence = _Evidence(observed)
    blames = []
    routed: dict[tuple[str, bool], list[Failure]] = defaultdict(list)
    cuts = []
    for failure in observed.failures:
        if blame := evidence.alone(failure):
            blames.append(blame)
        elif failure.like == "reset" and failure.reused:
            cuts.append(failure)
        else:
            routed[failure.stream.label, failure.like in ROUTE_KINDS].append(failure)
    bursts = []
    for failures in routed.values():
        found = list(_bursts(failures, evidence.gap))
        if _are_echoes(found):
            blames += [Blame(failure, "unexplained", None) for failure in failures]
        else:
            bursts += found
    # Where a stop and a start coincide, as they do in a rollout, the clear cases decide.
    starts_fail = any(evidence.starting(x[0]) and not evidence.stopping(x[0]) for x in bursts)
    stale = []
    for burst in bursts:
        blames += evidence.burst(burst, starts_fail)
        if blames[-1].cause in (*STALE_ROUTE, "no-ready-pod"):
            stale.append((burst, blames[-1].cause))
    blames += [evidence.cut(failure, stale) for failure in cuts]
    return sorted(blames, key=lambda blame: blame.failure.sent)


def _bursts(failures: list[Failure], gap: float) -> Iterator[list[Failure]]:
    burst: list[Failure] = []
    latest = -inf
    for failure in sorted(failures, key=lambda x: x.moment):
        # From `sent`, since a proxy may take seconds to give up on a Pod that is gone.
        if burst and failure.sent - latest > gap:
            yield burst
            burst = []
        burst.append(failure)
        latest = failure.moment
    if burst:
        yield burst


def _are_echoes(bursts: list[list[Failure]]) -> bool:
    """Whether all that failed on a route is a timeout here and there.

    A Pod that has stopped, or not yet started, refuses. Only an address that is gone is silent,
    and a route that outlived it would lose more than one request. A stale conntrack entry loses
    exactly one, at any moment, however well that fits some Pod's stop.
    """
    return all(len(x) == 1 and x[0].like in ("timeout", "unreachable") for x in bursts)


class _Evidence:
    def __init__(self, observed: Observation) -> None:
        deleted = [life for life in observed.lives if life.deleted is not None]
        self._stopped = sorted(deleted, key=lambda life: life.stops_serving)
        self._stops = [life.stops_serving for life in self._stopped]
        gone = (inf if life.gone is None else life.gone for life in self._stopped)
        self._all_gone = list(accumulate(gone, max))  # when each, and all before it, had gone
        self._killed = [life for life in deleted if life.killed]
        readied = [(life.ready, life) for life in observed.new if life.ready is not None]
        self._started = [life for _, life in sorted(readied, key=lambda pair: pair[0])]
        self._starts = sorted(ready for ready, _ in readied)
        self._outages = list(gaps(observed.lives, lambda life: life.stops_serving))
        self._congested = _congested(observed)
        # One dead Pod gets its share of a stream by chance. This long a pause comes once in 3,000.
        self.gap = max(1.0, 8 * observed.replicas / observed.plan.streams[0].rate)

    def stopping(self, failure: Failure) -> Life | None:
        """The Pod, if any, that was stopping while the request was under way."""
        slack = max(_LATE, self.gap / 2)
        until = min(failure.ended, failure.moment + EARLY) + EARLY
        for life in reversed(self._stopped[: bisect_right(self._stops, until)]):
            if failure.sent <= max(life.stops_serving + slack, life.ended + EARLY):
                return life
        return None

    def starting(self, failure: Failure) -> Life | None:
        """The Pod, if any, that had just been called ready."""
        index = bisect_right(self._starts, failure.moment + EARLY) - 1
        # A proxy, which may be late, would have answered with a status.
        within = _LATE if failure.like in ("timeout", "unreachable") else ROUTE_ARRIVES_WITHIN
        if index >= 0 and failure.moment - self._starts[index] <= within:
            return self._started[index]
        return None

    def alone(self, failure: Failure) -> Blame | None:
        """The cause of a failure that says nothing of routes."""
        if blame := self._parting(failure):
            return blame
        if failure.like == "reset" and (life := self._killed_at(failure.ended)):
            return Blame(failure, _why_killed(life, failure), life)
        waited = failure.like in ("timeout", "503", "504") and failure.ended - failure.sent > 1
        if waited and int(failure.sent) in self._congested:
            return Blame(failure, "overload", None)
        if failure.like == "refused" and (life := self._unprobed_and_only_suspect(failure)):
            return Blame(failure, "missing-readiness-probe", life)
        if failure.like in ROUTE_KINDS:
            return None
        for life in self._stopped:
            if life.setup.hasty_companion and _between(life.deleted, failure.ended, life.ended):
                return Blame(failure, "sidecar-stops-first", life)
        return None if failure.like.isdigit() else Blame(failure, "unexplained", None)

    def _parting(self, failure: Failure) -> Blame | None:
        """The cause of a failure whose kind shows how a Pod parted with the connection."""
        if failure.kind == "ws-1006" and (life := self.stopping(failure)):
            ignored = life.killed and life.kept_listening
            return Blame(failure, "sigterm-ignored" if ignored else "websocket-cut", life)
        for life in reversed(self._stopped) if failure.kind == "refused-stream" else ():
            if _between(life.deleted, failure.ended, life.ended):
                return Blame(failure, "abrupt-goaway", life)
        return None

    def _unprobed_and_only_suspect(self, failure: Failure) -> Life | None:
        """The address of a Pod that is gone is silent: only one that exists can refuse."""
        index = bisect_right(self._starts, failure.sent) - 1
        if index < 0 or self._started[index].setup.has_readiness_probe:
            return None
        stopped = bisect_right(self._stops, failure.sent + EARLY)
        return (
            None
            if stopped and failure.sent <= self._all_gone[stopped - 1]
            else self._started[index]
        )

    def cut(self, failure: Failure, stale: list[tuple[list[Failure], str]]) -> Blame:
        """The cause of a reset on a connection that had served before."""
        # It is also how HAProxy tells a kept-alive client that its route leads nowhere.
        for burst, cause in stale:
            within = _between(burst[0].sent, failure.sent, burst[-1].sent)
            if within and burst[0].stream.label == failure.stream.label:
                return Blame(failure, cause, self._last_stopped(failure))
        life = self.stopping(failure)
        return Blame(failure, "keep-alive-cut" if life else "unexplained", life)

    def burst(self, burst: list[Failure], starts_fail: bool) -> Iterator[Blame]:
        first, last = burst[0], burst[-1]
        stopping, starting = self.stopping(first), self.starting(first)
        if starting and len(burst) == 1 and first.moment - (starting.ready or 0) > _LATE:
            starting = None  # so long a window takes in most of a rollout, and any stray failure
        down = any(start <= last.moment and first.moment <= end for start, end in self._outages)
        answered = first.like not in ROUTE_KINDS  # by an app, with an error
        # An app's errors that go on after the old Pod has exited come from the new one.
        outlasts = answered and stopping is not None and last.sent > stopping.ended + EARLY
        if starting and (not stopping or outlasts or (starts_fail and stopping.setup.wait > 0)):
            probed = starting.setup.has_readiness_probe
            cause = "early-readiness" if probed else "missing-readiness-probe"
            yield from (Blame(x, cause, self.starting(x) or starting) for x in burst)
        elif stopping and answered:
            cause = "in-flight-cut" if first.like.startswith("5") else "unexplained"
            yield from (Blame(x, cause, self.stopping(x) or stopping) for x in burst)
        elif stopping:
            cause = "no-ready-pod" if down else self._why_stop_hurt(stopping, burst)
            yield from (Blame(x, cause, self._last_stopped(x) or stopping) for x in burst)
        else:
            yield from (Blame(x, "unexplained", None) for x in burst)

    def _why_stop_hurt(self, life: Life, burst: list[Failure]) -> str:
        setup = life.setup
        # No request that was sent after the first failure failed: the route itself was gone.
        only_in_flight = all(
            x.like in ("reset", "502") and x.sent <= burst[0].ended for x in burst
        ) and (setup.waits or len(burst) > 1)
        if life.killed and self._killed_at(burst[0].moment):
            return _why_killed(life, burst[0])
        if setup.waits and setup.wait >= setup.grace:
            return "short-grace"
        if life.left_early:
            return "broken-prestop"
        if only_in_flight:
            return "in-flight-cut"
        if setup.hook_problem:
            return "broken-prestop"
        if len(burst) == 1 and burst[0].sent - life.stops_serving > self.gap:
            return "unexplained"  # a route that lasted so long would have failed others first
        return "short-prestop" if setup.waits else "missing-prestop"

    def _last_stopped(self, failure: Failure) -> Life | None:
        """Of the Pods that could have failed it, the one that asks for the shortest delay."""
        index = bisect_right(self._stops, failure.moment)
        return self._stopped[index - 1] if index else None

    def _killed_at(self, moment: float) -> Life | None:
        for life in self._killed:
            deadline = (life.deleted or 0) + life.setup.grace
            if _between(min(deadline, life.ended - _LATE), moment, life.ended):
                return life
        return None


def _between(start: float | None, moment: float, end: float) -> bool:
    return start is not None and start - EARLY <= moment <= end + EARLY


def _why_killed(life: Life, cut: Failure) -> str:
    # One that took a request well after SIGTERM has not acted on it. Nor do many need 20 s.
    took_it_late = cut.sent > life.stops_serving + _LATE
    # Unless the connection is an old one: a server that has closed its port may serve on there.
    # A proxy, which answers 502, keeps such connections whatever its client does.
    if took_it_late and (cut.reused or cut.like == "502") and not life.kept_listening:
        return "keep-alive-cut"
    ignored = took_it_late or life.setup.time_allowed - life.setup.wait >= 20
    return "sigterm-ignored" if ignored else "short-grace"


def _congested(observed: Observation) -> set[int]:
    """The seconds in which answers came slowly. A dead Pod gives none, and slows no other."""
    counts = Counter[int]()
    for tally in observed.tallies:
        for moment, count in tally.slow.items():
            if moment < tick(observed.began + 0.5):
                return set()  # it is slow by nature
            counts[moment // TICKS] += count
    # A few are no sign: the kernel repeats a lost SYN after 1 s and 3 s.
    least = max(3, 0.02 * observed.plan.rate)
    return {at + near for at, count in counts.items() if count >= least for near in range(-3, 4)}


def gaps(lives: list[Life], stop: Callable[[Life], float | None]) -> Iterator[tuple[float, float]]:
    """The spans in which every Pod was past its `stop`, or not yet ready."""
    ends = [(life.ready, stop(life)) for life in lives if life.ready is not None]
    covered = -inf
    for start, end in [*sorted((x, inf if y is None else y) for x, y in ends), (inf, inf)]:
        if start > covered > -inf:
            yield covered, start
        covered = max(covered, end)
