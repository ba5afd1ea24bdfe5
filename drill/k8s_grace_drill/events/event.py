"""What the drill needs of any way to stop Pods."""

from abc import ABC, abstractmethod

from ..cluster import Cluster
from ..observation import Disruption


class Event(ABC):
    participle: str  # "Nothing was ..."
    phase: str  # for the progress line

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.disruption = Disruption()

    @abstractmethod
    async def check(self) -> None:
        """Decide what to do, and try it as a dry run. Raises DrillError to refuse."""

    @abstractmethod
    def obstacle(self) -> str:
        """Why the workload, as it is now, is not fit for it."""

    @property
    @abstractmethod
    def intent(self) -> str:
        """Completes "This will ..."."""

    @property
    @abstractmethod
    def cautions(self) -> list[str]:
        """What else the user should know before saying yes."""

    @abstractmethod
    async def begin(self) -> None:
        """Raises Rejected only if it has changed nothing."""

    async def proceed(self, hold: float) -> None:  # noqa: B027
        """Whatever follows `begin`. It is cancelled if the drill stops. Raises DrillError."""

    async def finish(self) -> None:  # noqa: B027
        """Runs after `begin`, however the drill ends. It reports in `disruption.unfinished`."""

    def derailed(self) -> str:
        """Why it cannot come to its end any more."""
        return ""

    def recovered(self) -> bool:
        """Whether the workload has all its replicas again, besides the Pods that are to stop."""
        workload = self.cluster.workload
        # The workload's status is behind its Pods', and at first still counts those that stop.
        return workload.steady and self.cluster.timeline.serving >= workload.replicas

    def refusal(self) -> str:
        obstacle = self.obstacle()
        return obstacle and f"{self.cluster.workload.title} {obstacle}"
