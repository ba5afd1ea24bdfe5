"""Where a review is worked out, so that a costly one holds up no other."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

from k8s_grace_engine.base.fields import Object, dig_list, dig_text
from k8s_grace_engine.hooks.argv import is_shell

from . import metrics
from .admission import Admission, Answer, Route, unexamined
from .bodies import ORDINARY_BYTES, RefusedRequest
from .review import Review, parse_review

# Of the API server's timeout, the share that we may use; it has rounded the figure up.
_SHARE_OF_TIMEOUT = 0.8
_DEFAULT_TIMEOUT = 10
_SCRIPT_THREADS = 4
# Parsed, each takes up to 200 bytes. That is more of them than etcd would store by default.
_MAX_JSON_MARKS = 1_000_000
_PLAIN_SLEEP = re.compile(r"((/bin/)?(ba)?sh -c )?(/bin/)?sleep [0-9]{1,9}")


class Executors:
    """Three: the event loop, threads for scripts that need reading, and one for large bodies."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._scripts = ThreadPoolExecutor(_SCRIPT_THREADS, "scripts")
        self._large = ThreadPoolExecutor(1, "large")
        # Waiting bodies stay unparsed, so that the cap on their bytes bounds memory.
        self._large_turn = asyncio.Lock()

    async def answer(self, route: Route, body: bytearray, query: bytes) -> tuple[Review, Answer]:
        """Raises MalformedReview or RefusedRequest."""
        if len(body) > ORDINARY_BYTES:
            return await self._answer_large(route, body, _deadline(query))
        review = parse_review(body)
        if route == "mutate" and not _has_script(review.object):
            return review, self._admission.answer(route, review)
        return review, await self._off_the_loop(self._scripts, route, review, _deadline(query))

    async def _answer_large(
        self, route: Route, body: bytearray, deadline: float
    ) -> tuple[Review, Answer]:
        async with AsyncExitStack() as turn:
            try:
                async with asyncio.timeout_at(deadline):
                    await turn.enter_async_context(self._large_turn)
                    loop = asyncio.get_running_loop()
                    review = await loop.run_in_executor(self._large, _parse_large, body)
            except TimeoutError:
                raise RefusedRequest(503, "overloaded", "large reviews took all the time") from None
            if review is None:
                return _unparsed(body)
            return review, await self._off_the_loop(self._large, route, review, deadline)

    async def _off_the_loop(
        self, pool: ThreadPoolExecutor, route: Route, review: Review, deadline: float
    ) -> Answer:
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout_at(deadline):
                return await loop.run_in_executor(pool, self._admission.answer, route, review)
        except TimeoutError:
            metrics.errors("timeout").inc()
            return unexamined(review, "timeout")


def _has_script(pod: Object) -> bool:
    """A few kilobytes of shell can take a second to read, in a hook or as a container's command."""
    spec = pod.get("spec")
    for container in dig_list(spec, "containers") + dig_list(spec, "initContainers"):
        if not isinstance(container, dict):
            continue
        if "command" in container and is_shell(dig_text(container, "command", 0)):
            return True
        if "lifecycle" in container:
            command = dig_list(container, "lifecycle", "preStop", "exec", "command")
            words = " ".join(word for word in command if isinstance(word, str))
            if command and not _PLAIN_SLEEP.fullmatch(words):
                return True
    return False


def _parse_large(body: bytearray) -> Review | None:
    return None if sum(map(body.count, b"{[,")) > _MAX_JSON_MARKS else parse_review(body)


def _unparsed(body: bytearray) -> tuple[Review, Answer]:
    """The API server puts the uid first, so it can be answered even so."""
    uid = re.search(rb'"request":\s*\{\s*"uid":\s*"([-\w]+)"', body[:1024])
    if not uid:
        message = f"the body has over {_MAX_JSON_MARKS:,} opening brackets and commas"
        raise RefusedRequest(413, "too-large", message)
    metrics.errors("too-large").inc()
    review = Review(uid[1].decode(), "", "", "", "", {})
    return review, unexamined(review, "too-large")


def _deadline(query: bytes) -> float:
    stated = re.search(rb"(?:^|&)timeout=([1-9][0-9]?)s", query)
    timeout = int(stated[1]) if stated else _DEFAULT_TIMEOUT
    return asyncio.get_running_loop().time() + timeout * _SHARE_OF_TIMEOUT
