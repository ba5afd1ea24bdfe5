"""Sending a WebSocket's client elsewhere: a notice, then a close with 1012 (service restart)."""

import asyncio
import json
import random
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from ._asgi import App, Message, Receive, Scope, Send
from ._calls import awaited_by

Notice = Mapping[str, object] | str | bytes | None

_HANDLER_KEY = "k8s_grace.handler"
_TO_LEARN = 1  # Seconds for a handler to find by itself that its socket has closed.


class _SentAway(ConnectionError):
    """An OSError, which is what ASGI has `send` raise on a closed connection."""


def frame(notice: Notice) -> Message | None:
    if notice is None:
        return None
    if isinstance(notice, bytes):
        return {"type": "websocket.send", "bytes": notice}
    text = notice if isinstance(notice, str) else json.dumps(dict(notice))
    return {"type": "websocket.send", "text": text}


@dataclass
class _Handler:
    """What the app's handler of one WebSocket has done so far."""

    task: asyncio.Task[object] | None
    told: bool = False  # It knows of the close, or has asked to, and so ends by itself.
    receiving: bool = False
    has_read: bool = False
    owes_answer: bool = False

    @property
    def is_stranded(self) -> bool:
        """It waits for more to push, and has no work of its client's that cancelling would lose."""
        if self.told or self.receiving or self.owes_answer:
            return False
        waits = awaited_by(self.task) if self.task else ()
        on_queue = any(getattr(x, "cr_code", None) is asyncio.Queue.get.__code__ for x in waits)
        return on_queue or not self.has_read

    async def read(self, receive: Receive) -> Message:
        self.receiving = True
        try:
            message = await receive()
        finally:
            self.receiving = False
        if message["type"] == "websocket.receive":
            self.has_read = self.owes_answer = True
        elif message["type"] == "websocket.disconnect":
            self.told = True
        return message


def mark_as_told(scope: Mapping[str, Any]) -> None:
    if handler := scope.get(_HANDLER_KEY):
        handler.told = True


@dataclass(frozen=True)
class Farewell:
    """The app, with each of its WebSockets sent away once `due` is set."""

    app: App
    due: asyncio.Event
    notice: Message | None
    spread: float

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        accepted = asyncio.Event()
        sent_away = False
        handler = scope[_HANDLER_KEY] = _Handler(asyncio.current_task())
        limit = asyncio.timeout(None)

        async def send_away() -> None:
            nonlocal sent_away
            await accepted.wait()
            await self.due.wait()
            await asyncio.sleep(random.uniform(0, self.spread))
            sent_away = True
            with suppress(OSError, RuntimeError):  # The client left first.
                if self.notice:
                    await send(self.notice)
                await send({"type": "websocket.close", "code": 1012})

        async def send_while_open(message: Message) -> None:
            if sent_away:
                handler.told = True
                if message["type"] == "websocket.close":
                    return
                raise _SentAway("the WebSocket was closed, because the server is shutting down")
            if message["type"] == "websocket.close":
                handler.told = True
                farewell.cancel()
            await send(message)
            handler.owes_answer = False
            if message["type"] == "websocket.accept":
                accepted.set()

        async def end_if_stranded() -> None:
            # ASGI tells of a close only through receive and send, and it may call neither again.
            await asyncio.wait([farewell])
            while not handler.told:
                await asyncio.sleep(_TO_LEARN)
                if handler.is_stranded:
                    limit.reschedule(0)
                    return

        farewell = asyncio.create_task(send_away())
        watch = asyncio.create_task(end_if_stranded())
        try:
            async with limit:
                await self.app(scope, partial(handler.read, receive), send_while_open)
            watch.cancel()
            if accepted.is_set() and self.due.is_set():
                # A handler that returned on seeing the notice still owes its client ours.
                await asyncio.wait([farewell])
        except Exception as error:
            # Starlette raises its own exception from ours. Neither is the app's fault.
            ours = isinstance(error, _SentAway) or isinstance(error.__context__, _SentAway)
            if not ours and not (limit.expired() and isinstance(error, TimeoutError)):
                raise
            await asyncio.wait([farewell])
        finally:
            farewell.cancel()
            watch.cancel()
