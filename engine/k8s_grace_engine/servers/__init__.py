"""The servers that people run, and how each of them stops.

`table.py` has a row for each. `read_shutdown` finds a container's row, and reads its settings.
"""

from .model import UNRECOGNISED, Server, Shutdown, Timeout
from .recognition import is_setting, read_shutdown

__all__ = ["UNRECOGNISED", "Server", "Shutdown", "Timeout", "is_setting", "read_shutdown"]
