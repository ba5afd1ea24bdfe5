"""What the user asked of Drain, checked."""

import math
from dataclasses import dataclass

from ._calls import Callback
from ._log import log
from ._registries.protocol import Registry, timing
from ._settings import MARGIN


@dataclass(frozen=True)
class Plan:
    delay: float
    drain: float
    grace: float | None  # Seconds from SIGTERM to SIGKILL. None: the delay is exact.
    warm_up: tuple[Callback, ...]
    on_drained: tuple[Callback, ...]
    registries: tuple[Registry, ...]
    wait_for_on: bool
    takes_orders: bool

    def __post_init__(self) -> None:
        if self.wait_for_on and not self.takes_orders:
            raise ValueError(
                "wait_for_on needs a token (K8S_GRACE_TOKEN) or trust_loopback: "
                "without one, /ops/v1/on is off and the app would never be ready"
            )
        for registry in self.registries:
            if not isinstance(registry, Registry):
                raise TypeError(
                    f"{type(registry).__name__} is not a Registry: it needs register, heartbeat, "
                    "deregister, interval and lag"
                )
            timing(registry.interval, registry.lag)

    @property
    def lag(self) -> float:
        return max((registry.lag for registry in self.registries), default=0)

    def longest_delay(self, killed_after: float | None) -> float:
        """How long to serve on after leaving the registries. `killed_after` is gunicorn's limit."""
        if self.grace is None:
            return self.delay
        room = min(self.grace, killed_after or math.inf) - self.drain - MARGIN
        return max(self.delay, min(self.lag, room))

    def warn_if_too_short(self, killed_after: float | None) -> None:
        if self.lag > (delay := self.longest_delay(None)):
            log.warning(
                "Callers may use %s's old answer for %g s after this instance has deregistered, "
                "but the delay is %g s. Set K8S_GRACE_DELAY=%d and "
                "terminationGracePeriodSeconds: %d",
                type(max(self.registries, key=lambda registry: registry.lag)).__name__,
                self.lag,
                delay,
                math.ceil(self.lag),
                math.ceil(math.ceil(self.lag) + self.drain + MARGIN),
            )
        budget = math.ceil(delay + self.drain + MARGIN)
        if killed_after is not None and killed_after < budget:
            log.warning(
                "gunicorn kills its workers %g s after SIGTERM, which leaves too little for the "
                "delay and the drain. Set --graceful-timeout %d",
                killed_after,
                budget,
            )
