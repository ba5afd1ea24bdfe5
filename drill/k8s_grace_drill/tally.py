"""What became of the requests. Times are seconds on `time.monotonic`."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil

from .plan import GRPC_REFUSALS, Stream

TICKS = 10  # a second
_LIKE = {
    "refused-stream": "reset",
    "ws-1006": "reset",
    "ws-1013": "503",
    "ws-1014": "502",
    "grpc-unavailable": "503",
    "grpc-deadline-exceeded": "504",
    "grpc-resource-exhausted": "429",
    **dict.fromkeys(GRPC_REFUSALS, "400"),
}


@dataclass(frozen=True, slots=True)
class Failure:
    stream: Stream
    kind: str
    sent: float
    ended: float
    reused: bool = False

    @property
    def like(self) -> str:
        """The kind that the same fault has over HTTP/1, which is all that the diagnosis knows."""
        return _LIKE.get(self.kind, "500" if self.kind.startswith(("grpc-", "ws-")) else self.kind)

    @property
    def moment(self) -> float:
        """When it went wrong. One that never reached a Pod was lost from the start."""
        return self.sent if self.like in ("timeout", "unreachable", "503", "504") else self.ended


class Durations:
    """How long some successes took, in milliseconds. Arrays keep an hour's worth small."""

    __slots__ = ("least", "measured")

    def __init__(self) -> None:
        self.measured = array("I")
        self.least = array("I")  # less the time for which the drill itself stalled meanwhile

    def add(self, seconds: float, stalled: float = 0) -> None:
        self.measured.append(round(seconds * 1000))
        self.least.append(round(max(seconds - stalled, 0) * 1000))

    def extend(self, other: "Durations") -> None:
        self.measured += other.measured
        self.least += other.least


@dataclass
class Tally:
    stream: Stream
    answered: Counter[int] = field(default_factory=Counter)  # successes, by the tick of sending
    unsent: Counter[int] = field(default_factory=Counter)  # due, but the drill could not send them
    slow: Counter[int] = field(default_factory=Counter)  # successes that took half the timeout
    durations: defaultdict[int, Durations] = field(default_factory=lambda: defaultdict(Durations))
    failures: list[Failure] = field(default_factory=list)
    silent_closes: Counter[int] = field(default_factory=Counter)  # by the tick of noticing
    abandoned: int = 0  # still in flight when the user would wait no longer
    cached: int = 0
    resent: int = 0  # gRPC calls that a server turned away unread
    closes: Counter[int] = field(default_factory=Counter)  # WebSockets that ended, by their code

    @property
    def sent(self) -> int:
        return self.answered.total() + len(self.failures) + self.abandoned

    @property
    def kinds(self) -> dict[str, int]:
        return dict(Counter(failure.kind for failure in self.failures).most_common())

    def latency(self, share: float) -> int | None:
        """The milliseconds within which this share of the successes came."""
        return percentile(sorted(ms for x in self.durations.values() for ms in x.measured), share)


def percentile(rising: Sequence[int], share: float) -> int | None:
    return rising[ceil(share * len(rising)) - 1] if rising else None


def tick(moment: float) -> int:
    return int(moment * TICKS)
