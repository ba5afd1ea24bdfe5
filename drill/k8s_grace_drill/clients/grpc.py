"""gRPC, through grpcio."""

import asyncio
import base64
import os
import re

from ..plan import Plan, Stream
from .addresses import OneAddress
from .outcome import KINDS_OF_ERRNOS, Outcome, kind_of

# Read as the library loads. It would log each GOAWAY, and pause for each credential plugin.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import grpc

_HEALTH_CHECK = "/grpc.health.v1.Health/Check"
_OPTIONS = (
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # or all channels would share one connection
    ("grpc.max_receive_message_length", -1),
)
# grpcio tells how a connection failed only in words, and calls nearly all of it UNAVAILABLE.
_NEVER_CONNECTED = "failed to connect to all addresses"
_STREAM_LOST = re.compile(r"Stream removed|Socket closed|(recv|send)msg:|Received RST_STREAM")
_TURNED_AWAY = re.compile(
    r"(Stream removed \()?"
    r"(GOAWAY received|Transport closed|RST_STREAM \(Received RST_STREAM with error code 7\))"
)
_HTTP_STATUS = re.compile(r"Received http2 header with status: (\d{3})")
_WHY_NOT_CONNECTED = {
    **{os.strerror(number): kind for number, kind in KINDS_OF_ERRNOS.items()},
    "Timeout occurred": "timeout",
    "Failed parsing HTTP/2": "not-http2",
    "ALPN": "not-http2",
    "NO_APPLICATION_PROTOCOL": "not-http2",
    "SSL_ERROR_SSL": "tls",
    "erification": "tls",
    "peer certificate": "tls",
}


class GrpcCaller:
    def __init__(self, plan: Plan, stream: Stream, resolver: OneAddress) -> None:
        self._plan, self._stream, self._resolver = plan, stream, resolver
        self._kept: grpc.aio.Channel | None = None
        self._method = stream.grpc_method or _HEALTH_CHECK
        self._message = (plan.body or b"") if stream.grpc_method else b""
        fields = plan.fields(stream)
        self._metadata = tuple(
            (name, base64.b64decode(f"{value}==") if name.endswith("-bin") else value)
            for name, value in fields
            if name not in ("content-type", "user-agent")
        )
        self._options = [
            *_OPTIONS,
            ("grpc.default_authority", plan.authority(stream)),
            ("grpc.primary_user_agent", dict(fields).get("user-agent", "")),
        ]

    async def send(self) -> Outcome:
        outcome = await self._call()
        if outcome.failure != "refused-stream":
            return outcome
        # The app never saw it. gRPC's libraries send such a call again with no retry policy
        # (gRFC A6), so counting it as lost would fail a server that leaves as it should.
        return (await self._call())._replace(resent=True)

    async def _call(self) -> Outcome:
        channel, self._kept = self._kept, None
        # Left to reconnect, a channel would return to its address, and fail calls as it backs off.
        if channel and channel.get_state() is not grpc.ChannelConnectivity.READY:
            await channel.close()
            channel = None
        reused, failure = channel is not None, ""
        try:
            async with asyncio.timeout(self._plan.timeout):
                channel = channel or await self._open()
                # A single answer is a stream of one. A health check may say NOT_SERVING: that
                # is how a Pod that still serves tells of its leaving.
                method: grpc.aio.UnaryStreamMultiCallable[bytes, bytes]
                method = channel.unary_stream(self._method)
                async for _ in method(self._message, metadata=self._metadata):
                    pass
        except grpc.aio.AioRpcError as error:
            failure = _failure_of(error)
        except OSError as error:
            failure = kind_of(error)
        finally:
            answered = not failure or failure.startswith("grpc-") or failure.isdigit()
            if answered and self._stream.connection == "kept-alive":
                self._kept = channel
            elif channel:
                await channel.close()
        return Outcome("" if failure in self._plan.expected else failure, reused)

    async def _open(self) -> grpc.aio.Channel:
        address, port = await self._resolver.next_for(self._stream), self._stream.port
        target = f"ipv6:[{address}]:{port}" if ":" in address else f"ipv4:{address}:{port}"
        if not self._stream.secure:
            return grpc.aio.insecure_channel(target, self._options)
        credentials = grpc.ssl_channel_credentials(self._plan.trust.roots())
        return grpc.aio.secure_channel(target, credentials, self._options)

    async def close(self) -> None:
        if self._kept:
            await self._kept.close()


def _failure_of(error: grpc.aio.AioRpcError) -> str:
    code, said = error.code(), error.details() or ""
    if said.startswith(_NEVER_CONNECTED):
        return next((kind for words, kind in _WHY_NOT_CONNECTED.items() if words in said), "reset")
    if status := _HTTP_STATUS.match(said):  # from a proxy that knows no gRPC
        return status[1]
    if code is grpc.StatusCode.UNAVAILABLE and _TURNED_AWAY.match(said):
        return "refused-stream"
    if _STREAM_LOST.match(said):
        return "not-grpc" if code is grpc.StatusCode.UNKNOWN else "reset"
    return "grpc-" + code.name.lower().replace("_", "-")
