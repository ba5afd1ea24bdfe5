"""What became of the requests. Times are seconds on `time.monotonic`."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate

from .plan import GRPC_REFUSALS, Stream

TICKS = 10  # a second; successes are only counted, so that memory does not grow with the rate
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


@dataclass
class Tally:
    stream: Stream
    answered: Counter[int] = field(default_factory=Counter)  # successes, by the tick of sending
    unsent: Counter[int] = field(default_factory=Counter)  # due, but the drill could not send them
    slow: Counter[int] = field(default_factory=Counter)  # successes that took half the timeout
    milliseconds: Counter[int] = field(default_factory=Counter)  # how long the successes took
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
        values = sorted(self.milliseconds)
        needed = share * self.milliseconds.total()
        so_far = accumulate(self.milliseconds[value] for value in values)
        return next((v for v, count in zip(values, so_far, strict=True) if count >= needed), None)


def tick(moment: float) -> int:
    return int(moment * TICKS)
