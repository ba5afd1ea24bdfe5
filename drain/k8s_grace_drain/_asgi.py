"""The ASGI types, and the little that we send by ourselves."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Iterable, Mapping, MutableMapping
from contextlib import suppress
from typing import Any

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
# Frameworks disagree on how to type the three arguments, and any of them is welcome.
App = Callable[[Any, Any, Any], Awaitable[None]]

_UPLOAD_SILENCE = 2  # Seconds after which a client is taken to have given up its upload.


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


def closing_connection(scope: Scope, receive: Receive, send: Send) -> tuple[Receive, Send]:
    """A pair whose response tells the client not to use this connection again."""
    if scope.get("http_version", "1.1") not in ("1.0", "1.1"):
        return receive, send  # HTTP/2 forbids the header.
    framing = b"content-length", b"transfer-encoding"
    uploading = any(name in framing for name, _ in scope.get("headers", ()))

    async def receive_and_note() -> Message:
        nonlocal uploading
        message = await receive()
        uploading = uploading and message.get("more_body", False)
        return message

    async def send_with_close(message: Message) -> None:
        if message["type"] == "http.response.start":
            others = [h for h in message.get("headers", ()) if h[0].lower() != b"connection"]
            message = {**message, "headers": [*others, (b"connection", b"close")]}
        elif uploading and message["type"] == "http.response.body" and not message.get("more_body"):
            # The server closes as the response ends. With a body unread that is a reset, in which
            # an early answer, such as a 401, is lost.
            await send({**message, "more_body": True})
            with suppress(TimeoutError):
                while uploading:
                    await asyncio.wait_for(receive_and_note(), _UPLOAD_SILENCE)
            message = {"type": "http.response.body", "body": b""}
        await send(message)

    return receive_and_note, send_with_close
