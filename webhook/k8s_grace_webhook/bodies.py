"""Reading request bodies, within limits on each and on all together."""

import asyncio

from starlette.types import Receive, Scope

MIB = 1024 * 1024
# The API server takes objects up to 3 MiB, and escaping can make a review six times that.
MAX_BODY_BYTES = 32 * MIB
# Nearly every review is smaller, and takes a millisecond or so.
ORDINARY_BYTES = 128 * 1024
# Large bodies share the first figure. The rest is kept for ordinary ones.
_LARGE_IN_FLIGHT = 64 * MIB
_ALL_IN_FLIGHT = 80 * MIB
READ_SECONDS = 10


class RefusedRequest(Exception):
    def __init__(self, status: int, cause: str, message: str) -> None:
        super().__init__(message)
        self.status, self.cause = status, cause


class BodyReader:
    """Bytes count as they arrive, so that merely announcing a large body reserves nothing."""

    def __init__(self) -> None:
        self.in_flight = 0

    async def read(self, scope: Scope, receive: Receive, body: bytearray) -> None:
        """Fill `body`, or raise RefusedRequest. Either way, `release` it afterwards."""
        for name, value in scope["headers"]:
            if name == b"content-length" and int(value) > MAX_BODY_BYTES:
                raise _too_large()
        try:
            async with asyncio.timeout(READ_SECONDS):
                while await self._read_more(receive, body):
                    pass
        except TimeoutError:
            raise RefusedRequest(
                408, "slow-client", f"the body took over {READ_SECONDS} s"
            ) from None

    async def _read_more(self, receive: Receive, body: bytearray) -> bool:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise RefusedRequest(400, "slow-client", "the client left before the end of the body")
        chunk = message.get("body", b"")
        size = len(body) + len(chunk)
        if size > MAX_BODY_BYTES:
            raise _too_large()
        limit = _ALL_IN_FLIGHT if size <= ORDINARY_BYTES else _LARGE_IN_FLIGHT
        if self.in_flight + len(chunk) > limit:
            raise RefusedRequest(
                503, "overloaded", f"over {limit // MIB} MiB of bodies are in flight"
            )
        body += chunk
        self.in_flight += len(chunk)
        return bool(message.get("more_body"))

    def release(self, body: bytearray) -> None:
        self.in_flight -= len(body)


def _too_large() -> RefusedRequest:
    return RefusedRequest(
        413, "too-large", f"the body is over the limit of {MAX_BODY_BYTES // MIB} MiB"
    )
