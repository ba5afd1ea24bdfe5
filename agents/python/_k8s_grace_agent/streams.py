"""When WebSockets and event streams are ended, whichever server has them."""

from __future__ import annotations

import os

SPREAD = 3  # Seconds, so that their clients do not all come back at once.
TO_END = 2  # Seconds for the client to answer a close, and for the app's handler to return.

# Read before the app can change its variables.
KEEP = os.environ.get("K8S_GRACE_STREAMS") == "keep"
NOTICE = os.environ.get("K8S_GRACE_WEBSOCKET_NOTICE")


def random_pause() -> float:
    # Not `random`, which the app may have seeded, and whose numbers are then its own.
    return SPREAD * int.from_bytes(os.urandom(2), "big") / (1 << 16)


def is_event_stream(method: str, headers: dict[str, str]) -> bool:
    """Whether this response has no end of its own, and a client that reconnects."""
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    return method == "GET" and media_type == "text/event-stream" and "content-length" not in headers
