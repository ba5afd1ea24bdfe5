"""The ASGI types, and the little that we send by ourselves."""

import inspect
import json
from collections.abc import Awaitable, Callable, Iterable, Mapping, MutableMapping
from typing import Any

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
# Frameworks disagree on how to type the three arguments, and any of them is welcome.
App = Callable[[Any, Any, Any], Awaitable[None]]


def is_wsgi(app: Callable[..., object]) -> bool:
    """Whether the app takes WSGI's two arguments, and not ASGI's three."""
    try:
        own, wrapped = (inspect.signature(app, follow_wrapped=deep) for deep in (False, True))
    except ValueError:  # Compiled code need not tell.
        return False
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in own.parameters.values()):
        return "start_response" in wrapped.parameters  # A decorator that passes on what it gets.
    return _takes(own, 2) and not _takes(own, 3)


def _takes(signature: inspect.Signature, count: int) -> bool:
    try:
        signature.bind(*[None] * count)
    except TypeError:
        return False
    return True


async def reply(
    send: Send,
    status: int,
    content: Mapping[str, str],
    headers: Iterable[tuple[bytes, bytes]] = (),
    kind: str = "http.response",
) -> None:
    body = json.dumps(content).encode()
    headers = [
        (b"content-type", b"application/json"),
        (b"content-length", b"%d" % len(body)),
        (b"cache-control", b"no-store"),
        *headers,
    ]
    await send({"type": f"{kind}.start", "status": status, "headers": headers})
    await send({"type": f"{kind}.body", "body": body})


async def refuse(scope: Scope, send: Send) -> None:
    """The closed gate: the app has not seen this request, so any client may send it again."""
    content, retry = {"error": "shutting down"}, [(b"retry-after", b"1")]
    if scope["type"] == "http":
        await reply(send, 503, content, retry)
    elif "websocket.http.response" in (scope.get("extensions") or {}):
        await reply(send, 503, content, retry, "websocket.http.response")
    else:
        await send({"type": "websocket.close", "code": 1012})


def closing_connection(scope: Scope, send: Send) -> Send:
    """A `send` whose response tells the client not to use this connection again."""
    if scope.get("http_version", "1.1") not in ("1.0", "1.1"):
        return send  # HTTP/2 forbids the header.

    async def send_with_close(message: Message) -> None:
        if message["type"] == "http.response.start":
            others = [h for h in message.get("headers", ()) if h[0].lower() != b"connection"]
            message = {**message, "headers": [*others, (b"connection", b"close")]}
        await send(message)

    return send_with_close
