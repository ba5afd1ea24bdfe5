"""Passed, failed, or a zero that was not earned."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from .advice import retire_connections
from .causes import Cause, Delay, measured_delay
from .diagnosis import Blame, diagnose
from .latency import Latency, compare
from .observation import Observation
from .outages import explain_all, placement, risks, with_outages
from .slow_start import SlowStart, gaps, slow_starts
from .tally import TICKS, Tally, tick

Result = Literal["passed", "failed", "inconclusive"]
EXIT_STATUS: dict[Result, int] = {"passed": 0, "failed": 1, "inconclusive": 3}

_MAX_UNSENT_SHARE = 0.01
_MAX_BLIND_SECONDS = 1.0
# Requests a second to each URL. Half go on new connections, so if every Pod is dead for 0.3 s
# while its route stands, three are expected to fail, and one run in twenty sees none.
_MIN_RATE = 20


@dataclass(frozen=True)
class Verdict:
    observed: Observation
    blames: list[Blame]
    causes: list[Cause]
    delay: Delay | None
    rate_held: bool
    doubts: list[str]  # each of them keeps a zero from passing
    notes: list[str]
    latencies: list[Latency]
    slow_starts: list[SlowStart]

    @property
    def _too_slow(self) -> list[float]:
        return [x.times for x in self.slow_starts if x.past_limit]

    @property
    def result(self) -> Result:
        if self.blames or self._too_slow:
            return "failed"
        return "inconclusive" if self.doubts else "passed"

    @property
    def headline(self) -> str:
        sent, failed = self.observed.sent, self.observed.failed
        if failed:
            return f"FAILED: {failed:,} of {sent:,} requests failed ({failed / sent:.2%})"
        if self._too_slow:
            return (
                f"FAILED: requests were {max(self._too_slow):g} times slower while Pods were young "
                f"(--max-slowdown {self.observed.plan.max_slowdown:g}); 0 of {sent:,} were lost"
            )
        if self.doubts:
            return f"INCONCLUSIVE: no failure seen in {sent:,} requests, which proves nothing"
        return f"PASSED: 0 of {sent:,} requests failed" + (
            ", but new Pods were slow at first" * bool(self.slow_starts)
        )


def least_rate(replicas: int) -> int:
    """With under one a second for each Pod, a single one can be dead for a second unseen."""
    return max(_MIN_RATE, replicas)


def conclude(observed: Observation) -> Verdict:
    blames = with_outages(observed, diagnose(observed))
    delay = measured_delay(blames)
    slipped = _slipped(observed)
    doubts = [*_doubts(observed), *filter(None, [slipped])]
    causes = explain_all(observed, blames, delay)
    notes = list(_notes(observed))
    near_misses = list(_near_misses(observed, causes))
    (doubts if observed.plan.strict else notes)[:0] = near_misses
    latencies = compare(observed)
    # A limit that could not be checked must not pass.
    (doubts if observed.plan.max_slowdown else notes).extend(gaps(observed, latencies))
    slow = list(slow_starts(observed, latencies))
    return Verdict(observed, blames, causes, delay, not slipped, doubts, notes, latencies, slow)


def _slipped(observed: Observation) -> str:
    unsent = sum(tally.unsent.total() for tally in observed.tallies)
    blind = max(map(_longest_blind_spell, observed.tallies))
    if unsent <= _MAX_UNSENT_SHARE * (observed.sent + unsent) and blind <= _MAX_BLIND_SECONDS:
        return ""
    return (
        f"The drill could not hold the rate: {unsent:,} of {observed.sent + unsent:,} requests "
        f"were not sent, for up to {blind:.1f} s on end. "
        "Lower --rate, or run it on a quieter machine."
    )


def _longest_blind_spell(tally: Tally) -> float:
    """The longest time in which requests were due, and none went."""
    sent = tally.answered.keys() | {tick(failure.sent) for failure in tally.failures}
    longest, start = 0, None
    for moment in sorted(sent | tally.unsent.keys()):
        if moment in sent:
            start = None
        else:
            start = moment if start is None else start
            longest = max(longest, moment - start + 1)
    return longest / TICKS


def _doubts(observed: Observation) -> Iterator[str]:
    if observed.cut_short:
        gone = sum(life.gone is not None for life in observed.old)
        rolls_on = observed.plan.event == "restart" and not observed.finished
        yield (
            f"The drill stopped early, with {gone} of {len(observed.old)} old Pods gone: "
            f"{observed.cut_short}." + " The rollout was not undone." * rolls_on
        )
    if observed.disruption.unfinished:
        yield observed.disruption.unfinished
    if abandoned := sum(tally.abandoned for tally in observed.tallies):
        yield f"{abandoned:,} requests were still unanswered when the drill ended."
    if cached := sum(tally.cached for tally in observed.tallies):
        yield f"{cached:,} answers came from a cache (they had an Age header), not from a Pod."
    if observed.plan.event == "restart" and observed.finished and not observed.plan.indirect:
        for tally in observed.tallies:
            kind = tally.stream.protocol, tally.stream.connection
            if kind == ("websocket", "kept-alive") and not tally.closes:
                yield (
                    f"No WebSocket to {tally.stream.label} ended, though every Pod was replaced. "
                    "If a gateway holds the sockets and calls these Pods, give --indirect."
                )
    if observed.plan.rate < (needed := least_rate(observed.replicas)):
        yield f"The rate is too low to show a short gap: use --rate {needed} or more."


def _near_misses(observed: Observation, causes: list[Cause]) -> Iterator[str]:
    if (closes := _silent_closes(observed)) and "keep-alive-cut" not in [x.name for x in causes]:
        worst = max(observed.tallies, key=lambda tally: tally.silent_closes.total())
        yield (
            f"Kept-alive connections closed without notice as Pods stopped: {closes:,}. They were "
            f"idle, but a request sent at that instant is lost. "
            + retire_connections(observed.old[0].setup, worst.stream.protocol)
        )
    if observed.failed:
        return
    yield from risks(observed)
    if killed := sum(bool(life.killed) for life in observed.old):
        yield f"Pods that were SIGKILLed, which loses whatever is under way: {killed}."
    if any(not life.setup.waits for life in observed.old):
        yield (
            "The Pods have no preStop hook. Unless the app itself waits after SIGTERM, this zero "
            "holds only while routes are withdrawn as fast as they were today."
        )
    elif any(not life.setup.waits for life in observed.new):
        yield "The new Pods lack the preStop hook of the old, so this zero says nothing of them."


def _notes(observed: Observation) -> Iterator[str]:
    if observed.watch_problem:
        yield f"The Pods' times may be late, since the watch broke: {observed.watch_problem}"
    if unknown := sum(life.gone is not None and not life.exit_known for life in observed.old):
        yield f"Pods whose exit status was not seen, and that may have been SIGKILLed: {unknown}."
    yield from placement(observed)
    if resent := sum(tally.resent for tally in observed.tallies):
        yield (
            f"gRPC calls that crossed a GOAWAY, were turned away unread, and went again on a new "
            f"connection: {resent:,}. gRPC's libraries do the same, unless retries are disabled."
        )
    if observed.failed:
        return
    for label in observed.plan.labels:
        if label not in observed.selects:
            yield f"The drill cannot see whether {label} leads to these Pods."
        elif not observed.selects[label]:
            yield f"{label} is a Service for other Pods. This result holds only if they call these."


def _silent_closes(observed: Observation) -> int:
    # A connection is used once a second, so its loss may be noticed that much later.
    spans = [(life.stops_serving - 0.5, life.ended + 2) for life in observed.old]
    return sum(
        count
        for tally in observed.tallies
        for moment, count in tally.silent_closes.items()
        if any(start <= moment / TICKS <= end for start, end in spans)
    )
