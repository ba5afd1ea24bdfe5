"""uvicorn's HTTP/1 protocols: retiring a connection, and telling how far its request has got."""

from __future__ import annotations

import asyncio
import functools
import inspect
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from .arrivals import Arrivals
from .idle import unread
from .log import Guard, Unknown

_PROTOCOLS = "uvicorn.protocols.http."
_HTTP_1 = ("h11_impl", "httptools_impl", "zttp_impl")
_BODY_PAUSES = (0.002, 0.01, 0.05)  # Seconds for a body that was sent just after its head.

leaving = False
arrivals: Arrivals | None = None
_patched: dict[str, Any] = {}  # Each implementation's class of cycles.


def patch(protocol: Any) -> None:
    """Done from the start: an app keeps the `send` that it was called with."""
    if not any(cls.__module__.startswith(_PROTOCOLS) for cls in getattr(protocol, "__mro__", ())):
        raise Unknown(f"the uvicorn protocol {protocol!r}")
    modules = {name: sys.modules.get(_PROTOCOLS + name) for name in _HTTP_1}
    found: dict[str, Any] = {name: module for name, module in modules.items() if module}
    cycles = [getattr(module, "RequestResponseCycle", None) for module in found.values()]
    if not cycles or not all(hasattr(c, "send") and hasattr(c, "run_asgi") for c in cycles):
        raise Unknown(f"uvicorn {sys.modules['uvicorn'].__version__}")
    for name in found.keys() - _patched.keys():
        _patched[name] = found[name].RequestResponseCycle
        if name == "httptools_impl":
            _note_end_of_body(found[name].HttpToolsProtocol)
        elif name == "zttp_impl":
            _note_unparsed_bytes(found[name].ZttpProtocol)
        _patch_send(_patched[name])


def connection_of(cycle: Any) -> Any:
    """None once the app has returned."""
    return getattr(cycle.on_response, "__self__", None)


def socket_of(connection: Any) -> Any:
    """The kernel is asked what is queued, since a TLS transport does not count what lies below."""
    with suppress(AttributeError):  # One that is closing may have let go of that already.
        return connection.transport.get_extra_info("socket")
    return None


def is_receiving(connection: Any) -> bool:
    """Whether a request has begun to arrive, and not ended. Its answer may have gone out."""
    return not connection.transport.is_closing() and (
        _is_uploading(connection) or _has_next_head(connection)
    )


def begin_noting_arrivals(connections: Iterable[Any]) -> None:
    for connection in connections:
        if getattr(connection, "cycle", None):
            connection.k8s_grace_is_old = True
    for cycle_class in _patched.values():
        cycle_class.run_asgi = _noting_arrival(cycle_class.run_asgi)


def _noting_arrival(run_asgi: Any) -> Any:
    def run_noted(cycle: Any, *args: Any, **kwargs: Any) -> Any:
        note_arrival(connection_of(cycle), cycle.scope)
        return run_asgi(cycle, *args, **kwargs)

    return run_noted


def note_arrival(connection: Any, scope: Any) -> None:
    with Guard():
        if arrivals and not hasattr(connection, "k8s_grace_is_old"):
            connection.k8s_grace_is_old = True
            path = scope["raw_path"]  # Text, for a WebSocket in early versions.
            path = path if isinstance(path, bytes) else path.encode(errors="replace")
            user_agent = dict(scope["headers"]).get(b"user-agent", b"")
            arrivals.note(path.removeprefix(scope["root_path"].encode()), user_agent)


def _is_uploading(connection: Any) -> bool:
    if state := getattr(getattr(connection, "conn", None), "their_state", None):  # h11
        return str(state) == "SEND_BODY"
    return bool(connection.cycle and connection.cycle.more_body)


def _has_next_head(connection: Any) -> bool:
    """Whether the parser holds bytes that follow the connection's latest request."""
    cycle = connection.cycle
    if hasattr(connection, "pipeline"):  # httptools makes a scope at a request's first byte.
        return connection.scope is not (cycle.scope if cycle else None)
    if hasattr(connection.conn, "trailing_data"):  # h11
        return bool(connection.conn.trailing_data[0])
    return getattr(connection, "k8s_grace_bytes_after", connection) is cycle


def _is_last(cycle: Any) -> bool:
    """Whether the client has sent all of this request, and nothing after it.

    A close would reset a client that is still writing, which would then never read the answer.
    """
    connection = connection_of(cycle)
    return (
        connection.cycle is cycle
        and not getattr(connection, "k8s_grace_is_pipelining", False)
        and not is_receiving(connection)
        and not unread(socket_of(connection))
    )


def _patch_send(cycle_class: Any) -> None:
    send = cycle_class.send

    # It hands on uvicorn's coroutine, since one of its own would cost three times as much.
    @functools.wraps(send)
    def send_noted(cycle: Any, message: Any) -> Any:
        if not cycle.response_started:
            cycle.k8s_grace_head = message
            if leaving:
                return send_closing(cycle, message)
        return send(cycle, message)

    async def send_closing(cycle: Any, message: Any) -> Any:
        return await send(cycle, await _closing(cycle, message))

    # asgiref's async_to_sync asks whether `send` is a coroutine function.
    if sys.version_info >= (3, 12):
        inspect.markcoroutinefunction(send_noted)
    else:
        vars(send_noted)["_is_coroutine"] = vars(asyncio.coroutines)["_is_coroutine"]
    cycle_class.send = send_noted


async def _closing(cycle: Any, message: Any) -> Any:
    with suppress(Exception):  # A malformed message is uvicorn's to refuse, in its own words.
        if message["type"] != "http.response.start" or message["status"] < 200:
            return message
        for pause in _BODY_PAUSES:
            if cycle.more_body:
                await asyncio.sleep(pause)
        is_last = _is_last(cycle)
        # An app's Drain asks for a close even while the client is still writing.
        if is_last or "k8s_grace.notice" in cycle.scope:
            headers = [
                (name, value)
                for name, value in message.get("headers", ())
                if name.lower() not in (b"connection", b"keep-alive")
            ]
            if is_last:
                cycle.keep_alive = False
                headers.append((b"connection", b"close"))
            return {**message, "headers": headers}
    return message


def _note_end_of_body(protocol_class: Any) -> None:
    """uvicorn does not, once the answer has gone out."""
    complete = protocol_class.on_message_complete

    def complete_noted(connection: Any) -> None:
        complete(connection)
        if connection.cycle:
            connection.cycle.more_body = False

    protocol_class.on_message_complete = complete_noted


def _note_unparsed_bytes(protocol_class: Any) -> None:
    """zttp's parser does not show what it holds."""
    receive = protocol_class.data_received

    def receive_noted(connection: Any, data: bytes) -> None:
        cycle = connection.cycle
        was_whole = not cycle or not cycle.more_body
        receive(connection, data)
        if connection.cycle is not cycle:
            # A body with these bytes only keeps its connection for one more request.
            connection.k8s_grace_is_pipelining = data.count(b" HTTP/1.") > 1
        elif was_whole:
            connection.k8s_grace_bytes_after = cycle
            connection.k8s_grace_is_pipelining = True

    protocol_class.data_received = receive_noted
