"""What a port is used for."""

import re
from functools import lru_cache

_SIDE_WORDS = re.compile(
    r"(c|http)?metrics?|prom|prometheus|exporter|monitoring|telemetry|stats|pprof|profiling"
    r"|health(z|checks?|port|probe)?|liveness|livez|readiness|readyz?|probes?"
)


@lru_cache(maxsize=1024)
def is_side_port(name: str) -> bool:
    """Whether a port's name says plainly that it is for metrics or health."""
    words = re.findall(r"[a-z]+", name.lower())
    return any(map(_SIDE_WORDS.fullmatch, words)) and not {"api", "web", "ui"}.intersection(words)
