"""The annotation that lists a Pod's warm-up requests."""

import re
from typing import NamedTuple

from ..base.spelling import shown

MOST_LINES = 20
# Escaped, a byte takes at most six, and Linux runs no probe with an argument of over 128 KiB.
MOST_BYTES = 16_000
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_LINE = r"(?:([A-Za-z]+)\s+)?(?::([0-9]{1,5}))?(/\S*)(?:\s+(.+))?"
EXAMPLE = 'write lines such as GET /search?q=tea or POST :8080/quote {"cents": 500}'


class Request(NamedTuple):
    method: str
    port: int | None  # None: the app's
    path: str
    body: str


def read_requests(text: str) -> tuple[list[Request], list[str]]:
    """The requests of the lines that parse, and for each other line, why it does not."""
    if len(text.encode(errors="replace")) > MOST_BYTES:
        return [], [f"it has more than {MOST_BYTES:,} bytes"]
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    lines = [(number, line) for number, line in lines if line and not line.startswith("#")]
    if not 0 < len(lines) <= MOST_LINES:
        return [], [f"it must have from 1 to {MOST_LINES} requests"]
    requests, mistakes = [], []
    for number, line in lines:
        try:
            requests.append(_request(line))
        except ValueError as error:
            mistakes.append(f"line {number}, {shown(line)}, {error}")
    return requests, mistakes


def _request(line: str) -> Request:
    import json
    from urllib.parse import quote

    if not (match := re.fullmatch(_LINE, line)):
        names_a_host = re.match(r"(\w+\s+)?https?://", line)
        raise ValueError(
            "names a host, but goes only to the Pod" if names_a_host else "has no path"
        )
    method, port, path, body = match.groups("")
    if method and method.upper() not in _METHODS:
        raise ValueError(f"has none of the methods {', '.join(_METHODS)}")
    if port and not 0 < int(port) < 65536:
        raise ValueError("has no valid port")
    try:
        json.loads(body or "0")
    except (ValueError, RecursionError):
        raise ValueError("has a body that is not JSON on one line") from None
    path = quote(
        re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", path), safe="/?&=%:@!$'()*+,;[]", errors="replace"
    )
    return Request(
        method.upper() or ("POST" if body else "GET"), int(port) if port else None, path, body
    )
