"""The ways to stop a workload's Pods, one file each."""

from .event import Event
from .evict import Evict
from .restart import Restart
from .scale_down import ScaleDown

__all__ = ["EVENTS", "Event"]

EVENTS: dict[str, type[Event]] = {"restart": Restart, "evict": Evict, "scale-down": ScaleDown}
