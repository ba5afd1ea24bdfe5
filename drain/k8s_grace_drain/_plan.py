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

    def warn_if_too_short(self, killed_after: float | None) -> None:
        slowest = max(self.registries, key=lambda registry: registry.lag, default=None)
        if slowest and slowest.lag > self.delay:
            log.warning(
                "Callers may use %s's old answer for %g s after this instance has deregistered, "
                "but the delay is %g s. Set K8S_GRACE_DELAY=%d and "
                "terminationGracePeriodSeconds: %d",
                type(slowest).__name__,
                slowest.lag,
                self.delay,
                math.ceil(slowest.lag),
                math.ceil(math.ceil(slowest.lag) + self.drain + MARGIN),
            )
        budget = math.ceil(self.delay + self.drain + MARGIN)
        if killed_after is not None and killed_after < budget:
            log.warning(
                "gunicorn kills its workers %g s after SIGTERM, which may be in mid-drain. "
                "Set --graceful-timeout %d",
                killed_after,
                budget,
            )
