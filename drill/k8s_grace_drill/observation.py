"""All that one drill saw. Times are seconds on `time.monotonic`."""

from dataclasses import dataclass, field
from datetime import datetime

from .plan import Plan
from .pods import Life
from .tally import Failure, Tally


@dataclass
class Disruption:
    """What an eviction or a scale-down chose to do, and met with."""

    node: str | None = None
    budgets: list[str] | None = None  # that cover the Pods there; None if they cannot be seen
    held: bool = False  # a budget refused an eviction
    scaled_to: int | None = None
    restored: bool | None = None  # the replica count, if it was changed
    unfinished: str = ""  # what was left undone, in sentences


@dataclass(frozen=True)
class Observation:
    workload: str  # deployment/NAME
    namespace: str
    context: str
    replicas: int
    plan: Plan
    date: datetime  # of the event
    began: float
    restarted: float  # the event began
    ended: float  # the load stopped
    available: float | None  # the new Pods were all available
    finished: float | None  # and the last old Pod was gone
    tallies: list[Tally]
    lives: list[Life]
    cut_short: str = ""  # why the load stopped before the drill was over
    watch_problem: str = ""
    # By URL label: whether its host is a Service that selects these Pods. Absent: no Service.
    selects: dict[str, bool] = field(default_factory=dict)
    disruption: Disruption = field(default_factory=Disruption)

    @property
    def failures(self) -> list[Failure]:
        return sorted((x for tally in self.tallies for x in tally.failures), key=lambda x: x.sent)

    @property
    def sent(self) -> int:
        return sum(tally.sent for tally in self.tallies)

    @property
    def failed(self) -> int:
        return sum(len(tally.failures) for tally in self.tallies)

    @property
    def old(self) -> list[Life]:
        """Those that the event stops."""
        return [life for life in self.lives if life.must_go]

    @property
    def new(self) -> list[Life]:
        return [life for life in self.lives if not life.old]
