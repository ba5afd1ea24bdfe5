"""One client for each protocol. Each sends a request once, and names how it failed."""

from typing import Protocol

from ..plan import Plan
from ..tally import Tally
from .addresses import OneAddress
from .http1 import Http1Caller
from .http2 import Http2Caller
from .outcome import Outcome
from .websocket import WebSocketCaller


class Caller(Protocol):
    """Sends on new connections, any number at once; or, one at a time, on one that it keeps."""

    async def send(self) -> Outcome: ...

    async def close(self) -> None: ...


def caller_for(plan: Plan, tally: Tally, resolver: OneAddress) -> Caller:
    match tally.stream.protocol:
        case "http1":
            return Http1Caller(plan, tally.stream, resolver)
        case "http2":
            return Http2Caller(plan, tally.stream, resolver)
        case "websocket":
            return WebSocketCaller(plan, tally, resolver)
        case "grpc":
            from .grpc import GrpcCaller  # late: it loads a large library, which starts threads

            return GrpcCaller(plan, tally.stream, resolver)
