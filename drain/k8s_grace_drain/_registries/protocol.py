"""What Drain needs of a service registry."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from .._settings import seconds

CALL_LIMIT = 3  # Seconds that any one call to a registry may take.

# A name or an IP address, with no scheme or port, and not the wildcard that servers listen on.
_HOST = re.compile(r"(?!0\.0\.0\.0$|::$)([\w.-]+|[0-9a-fA-F.]*(:[0-9a-fA-F.]*){2,})")


@dataclass(frozen=True)
class Instance:
    """This instance, as its callers should find it. In a Pod, `host` is the Pod's IP."""

    service: str
    host: str
    port: int
    metadata: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.service, str) or not self.service or "/" in self.service:
            raise ValueError(f"service must be a name with no slash, not {self.service!r}")
        if not isinstance(self.host, str) or not _HOST.fullmatch(self.host):
            raise ValueError(f"host must be an address that callers can reach, not {self.host!r}")
        if not isinstance(self.port, int) or not 0 < self.port < 65536:
            raise ValueError(f"port must be an integer from 1 to 65535, not {self.port!r}")
        for name, value in self.metadata.items():
            if not isinstance(value, str):  # Consul would refuse every registration.
                raise ValueError(f"metadata[{name!r}] must be text, not {type(value).__name__}")

    @property
    def id(self) -> str:
        return f"{self.service}-{self.host}-{self.port}"


@runtime_checkable
class Registry(Protocol):
    """One instance's entry in one registry.

    Drain makes one call at a time, gives each 3 s, and retries one that raises. Another worker
    may take over at any moment, so no call may rely on an earlier one in the same process.
    """

    @property
    def interval(self) -> float:
        """Seconds between heartbeats."""

    @property
    def lag(self) -> float:
        """Seconds for which callers may still come after `deregister`."""

    async def register(self) -> None:
        """Create the entry, or replace it."""

    async def heartbeat(self) -> bool:
        """Renew the entry. False if the registry no longer knows it."""

    async def deregister(self) -> None:
        """Remove the entry. It is no error if there is none."""


class RegistryError(Exception):
    """A registry refused a call. The message is logged, so it never holds a credential."""


def timing(interval: float, lag: float) -> tuple[float, float]:
    if not (interval := seconds(interval, "interval")):
        raise ValueError("interval must be more than 0")
    return interval, seconds(lag, "lag")
