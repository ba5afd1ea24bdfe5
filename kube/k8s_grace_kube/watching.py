"""Keeping up with some objects for good: list, watch, and pick up again after any break."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Generic, NamedTuple, TypeVar

import orjson
from httpx2 import AsyncClient, Response, Timeout

from k8s_grace_engine.base.fields import Object, dig, dig_text

from .errors import ClusterError, asking
from .listing import EXPIRED, Listed, Selection, check, list_all

T = TypeVar("T")
# The server ends each watch after this long, so a longer silence is a dead connection.
_WATCH_SECONDS = 60
_SLACK_SECONDS = 10
_FIRST_PAUSE = 0.1
# A knock at a closed port costs nobody anything. A server that refuses is left in peace for longer.
_LONGEST_PAUSE, _LONGEST_AFTER_REFUSAL = 2, 15
_AHEAD_OF_SERVER = 504  # "Too large resource version", as after etcd was restored


class Changed(NamedTuple, Generic[T]):
    item: T
    deleted: bool


class Failed(NamedTuple):
    error: ClusterError


class Watching(NamedTuple):
    """A watch is open, so any failure is over."""


async def follow(
    http: AsyncClient, selection: Selection, keep: Callable[[Object], T]
) -> AsyncGenerator[Listed[T] | Changed[T] | Failed | Watching]:
    """Never ends, and raises no ClusterError. Each Listed replaces all that came before it.

    After a break it goes on where it was, so no change is lost or told twice. It lists again only
    if the server has forgotten that place.
    """
    version, pause = "", _FIRST_PAUSE
    while True:
        started, longest = time.monotonic(), _LONGEST_PAUSE
        try:
            if not version:
                listed = await list_all(http, selection, keep)
                version = listed.version
                yield listed
                del listed
            async with aclosing(_watch(http, selection, version)) as events:
                async for change, item in events:
                    version = dig_text(item, "metadata", "resourceVersion") or version
                    if change == "OPENED":
                        yield Watching()
                    elif change != "BOOKMARK":
                        yield Changed(keep(item), change == "DELETED")
        except ClusterError as error:
            if error.status in (EXPIRED, _AHEAD_OF_SERVER):
                version = ""
            if error.status != EXPIRED:  # which is routine
                yield Failed(error)
            longest = _LONGEST_AFTER_REFUSAL if error.status else longest
        lasted = time.monotonic() - started > _LONGEST_AFTER_REFUSAL
        pause = _FIRST_PAUSE if lasted else min(2 * pause, longest)
        await asyncio.sleep(pause * random.uniform(0.5, 1))


async def _watch(
    http: AsyncClient, selection: Selection, version: str
) -> AsyncGenerator[tuple[str, Object]]:
    what = f"watch {selection.plural}"
    parameters = selection.parameters | {
        "watch": "true",
        "resourceVersion": version,
        "allowWatchBookmarks": "true",
        "timeoutSeconds": str(_WATCH_SECONDS),
    }
    timeout = Timeout(http.timeout.connect, read=_WATCH_SECONDS + _SLACK_SECONDS)
    headers = selection.headers(of_list=False)
    with asking(what):
        async with http.stream(
            "GET", selection.path, params=parameters, headers=headers, timeout=timeout
        ) as response:
            await check(response)
            yield "OPENED", {}
            async for line in _lines(response):
                event = orjson.loads(line)
                if event["type"] == "ERROR":
                    break
                yield event["type"], event["object"]
            else:
                return
    message, code = dig_text(event, "object", "message"), dig(event, "object", "code")
    raise ClusterError(f"cannot {what}: {message}", code or 0)


async def _lines(response: Response) -> AsyncIterator[bytes]:
    """Not `aiter_lines`, which also ends a line at U+0085, and Go leaves that as it is in JSON."""
    begun: list[bytes] = []
    async for chunk in response.aiter_bytes():
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield b"".join([*begun, end])
            begun.clear()
        begun.append(rest)
