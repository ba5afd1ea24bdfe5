"""What each protocol can send, and what to try when its first request fails."""

import re
from collections.abc import Sequence
from contextlib import suppress

import orjson

from .errors import DrillError
from .plan import Plan, Stream

_FIRST_AID = {
    "tls": "see --cacert and --insecure",
    "dns": "a Service's name resolves only inside the cluster",
    "timeout": "is it reachable from here? See also --timeout",
    "not-http2": "it does not speak HTTP/2 there: for HTTP/1, use http:// or https://",
    "not-grpc": "it speaks HTTP/2, but not gRPC: use h2c:// or h2://",
    "grpc-unimplemented": "name a method that it has, as in grpc://HOST:PORT/shop.Cart/GetCart, "
    "or give --expect grpc-unimplemented",
    "3": "redirects are not followed, as they may never reach a Pod: give the final URL",
    "4": "check --method, --header and --data, or accept the status with --expect",
}
_SECURE = {"http1": "https", "http2": "h2", "grpc": "grpcs", "websocket": "wss"}
_NOT_IN_HTTP2 = ("te", "upgrade", "keep-alive", "proxy-connection")
_BASE64 = r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}(==)?|[A-Za-z0-9+/]{3}=?)?"


def default_method(streams: Sequence[Stream], body: bytes | None) -> str:
    protocols = {stream.protocol for stream in streams}
    if protocols & {"http1", "http2"}:
        return "GET" if body is None else "POST"
    return "POST" if "grpc" in protocols else "GET"


def check(plan: Plan) -> None:
    """Refuse what a URL's protocol cannot send, and what no URL would."""
    protocols = {stream.protocol for stream in plan.streams}
    if not protocols & {"http1", "http2"} and plan.method != default_method(plan.streams, None):
        raise DrillError("--method is for HTTP. A gRPC method is the URL's path")
    if plan.body is not None and all(
        stream.protocol == "grpc" and not stream.grpc_method for stream in plan.streams
    ):
        raise DrillError("--data needs a method, as in grpc://HOST:PORT/shop.Cart/GetCart")
    for name, _ in plan.headers if protocols & {"http2", "grpc"} else ():
        if name.lower() in _NOT_IN_HTTP2:
            raise DrillError(f"the drill cannot send a {name} header over HTTP/2")
    for stream in plan.streams:
        if stream.protocol == "grpc":
            _check_grpc(plan, stream)


def _check_grpc(plan: Plan, stream: Stream) -> None:
    if stream.url.query_string or not re.fullmatch(r"(/[\w.-]+){2,}|", stream.grpc_method):
        raise DrillError("a gRPC URL is grpc://HOST:PORT, or grpc://HOST:PORT/SERVICE/METHOD")
    if stream.secure and plan.trust.insecure:
        raise DrillError(
            "gRPC's library always checks a certificate, so grpcs:// takes no --insecure. "
            "Give --cacert, and -H 'Host: NAME' if the certificate has another name"
        )
    if stream.grpc_method and _is_json(plan.body or b""):
        raise DrillError(
            "--data is JSON, but a gRPC method takes an encoded message: "
            "write one with protoc --encode, and give it as @FILE"
        )
    for name, value in plan.fields(stream):
        allowed = _BASE64 if name.endswith("-bin") else "[ -~]*"
        if not (re.fullmatch(r"[a-z0-9_.-]+", name) and re.fullmatch(allowed, value)):
            raise DrillError(
                "for gRPC, a header's name has letters, digits, - _ and . only, and its value is "
                "printable ASCII, or base64 if the name ends in -bin"
            )


def _is_json(body: bytes) -> bool:
    with suppress(orjson.JSONDecodeError):
        return isinstance(orjson.loads(body.removeprefix(b"\xef\xbb\xbf")), dict)
    return False


def first_aid(stream: Stream, kind: str) -> str:
    """For a URL that fails before any Pod has been stopped."""
    if stream.protocol == "websocket" and kind[0] in "24":
        return "it did not open a WebSocket: check the path, and --header for Origin or a token"
    if stream.protocol == "grpc" and kind == "tls":
        return "see --cacert, and -H 'Host: NAME' for the certificate's name"
    if kind.startswith("grpc-") and kind not in _FIRST_AID:
        return "check --header and --data, or see --expect"
    if kind in ("reset", "not-http"):
        hints = [] if stream.secure else [f"if it wants TLS, use {_SECURE[stream.protocol]}://"]
        if stream.protocol == "http1":
            schemes = "h2:// or grpcs://" if stream.secure else "h2c:// or grpc://"
            hints.insert(0, f"if it speaks only HTTP/2 or gRPC, use {schemes}")
        return "; ".join(hints)
    return _FIRST_AID.get(kind) or _FIRST_AID.get(kind[0], "")
