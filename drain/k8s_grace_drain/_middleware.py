"""Drain, the ASGI middleware."""

import asyncio
import functools
import inspect
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, cast

from . import _settings
from ._asgi import App, Receive, Scope, Send, closing_connection, is_wsgi, refuse
from ._calls import Callback, callbacks
from ._life import Life
from ._lifespan import Lifespan
from ._plan import Plan
from ._registries.protocol import Registry
from ._routes import OPS, Routes
from ._server import Server
from ._state import State
from ._websocket import Farewell, Notice, frame, mark_as_told

_NOTICE_KEY = "k8s_grace.notice"
_RECONNECT = MappingProxyType({"action": "reconnect_other_node"})


class Drain:
    """Wraps an ASGI app so that it joins and leaves service without losing a request.

    On SIGTERM it fails readiness, deregisters, serves on for `delay` while it retires kept-alive
    connections, refuses new requests, waits up to `drain` for those in flight, runs `on_drained`
    and lets the server exit.

    Args:
        delay: Seconds, or text such as "2m". Default: K8S_GRACE_DELAY, else what the webhook
            planned, else 10. A default grows to the registries' lag, as far as the grace period
            that the webhook reports allows.
        drain: Likewise. Default: K8S_GRACE_DRAIN, else what the webhook planned, else 15.
        warm_up: Checks, each retried until it neither raises nor returns False. The app is not
            ready, and not registered, before all have passed.
        on_drained: Run in order once nothing is in flight. Like checks, they take no arguments;
            plain functions run on a thread.
        registries: Where the instance is listed while it is serving.
        token: Turns on /ops/v1/on and /ops/v1/down for callers that send it as a bearer token.
            Default: K8S_GRACE_TOKEN. Empty means none.
        trust_loopback: Turns them on for loopback callers, with no token.
        wait_for_on: Stay in `starting` until /ops/v1/on is called.
        ready_path: The readiness route. None leaves every such path to the app.
        websocket_notice: Sent to each WebSocket before its close: a mapping (as JSON), text,
            bytes, or None for nothing.
    """

    def __init__(
        self,
        app: App,
        *,
        delay: float | str | None = None,
        drain: float | str | None = None,
        warm_up: Iterable[Callback] = (),
        on_drained: Iterable[Callback] = (),
        registries: Iterable[Registry] = (),
        token: str | None = None,
        trust_loopback: bool = False,
        wait_for_on: bool = False,
        ready_path: str | None = "/healthz/ready",
        websocket_notice: Notice = _RECONNECT,
    ) -> None:
        if not callable(app):
            raise TypeError(f"Drain wraps an ASGI app, not {type(app).__name__}")
        if is_wsgi(app):  # A WSGI server sends no lifespan, so this is the only start-up we see.
            raise TypeError(
                "Drain wraps an ASGI app, and this one is WSGI. Remove Drain, and give the Pod "
                "the annotation `k8s-grace/agent: python`, which needs no change to the app"
            )
        # Calling an instance looks up its __call__ each time, which shows on a trivial route.
        self._app: App = app if inspect.isroutine(app) else cast(Any, app).__call__
        self._routes = Routes(
            ready_path,
            _settings.ops_token(token),
            _settings.switch(trust_loopback, "trust_loopback"),
        )
        self._ready_path = ready_path or OPS
        self._plan = Plan(
            delay=_settings.duration("delay", delay, _settings.DELAY),
            drain=_settings.duration("drain", drain, _settings.DRAIN),
            grace=_settings.grace(delay),
            warm_up=callbacks(warm_up, "warm_up"),
            on_drained=callbacks(on_drained, "on_drained"),
            registries=tuple(registries),
            wait_for_on=_settings.switch(wait_for_on, "wait_for_on"),
            takes_orders=self._routes.takes_orders,
        )
        self._websocket_notice = frame(websocket_notice)
        # Made on the server's loop, after any fork, and anew for each lifespan.
        self._life: Life | None = None

    @property
    def state(self) -> State:
        return self._life.state if self._life else State.STARTING

    async def shut_down(self, *, delay: float = 0) -> None:
        """Do all that SIGTERM does, except stop the server. Returns once stopped.

        A later SIGTERM goes straight to the server.
        """
        await asyncio.shield(self._running().end(_settings.seconds(delay, "delay")))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        life, app = self._life, self._app
        # An ordinary request skips this block, and pays for no further call or wrapper.
        if (
            life is None
            or not life.member.steady
            or scope["type"] != "http"
            # Perhaps one of our routes, behind any root_path. `in` costs less than a method call.
            or OPS in scope["path"]
            or self._ready_path in scope["path"]
        ):
            if scope["type"] == "lifespan":
                # Found now, before the app's start-up can put a handler of its own in the way.
                begin = functools.partial(self._begin, Server())
                return await Lifespan(receive, send, begin, self._close).run(app, scope)
            if scope["type"] not in ("http", "websocket"):
                return await app(scope, receive, send)
            life = self._running()
            if scope["type"] == "websocket":
                spread = min(1, self._plan.drain / 2)
                app = Farewell(app, life.notice, self._websocket_notice, spread)
            else:
                if not life.member.steady:
                    receive, send = closing_connection(scope, receive, send)
                if path := self._routes.match(scope):
                    return await self._routes.answer(path, life, scope, send)
            if life.notice.is_set():
                return await refuse(scope, send)

        scope[_NOTICE_KEY] = life.notice
        work = app(scope, receive, send)
        life.in_flight[work] = scope
        try:
            return await work
        except asyncio.CancelledError:
            if not life.has_cut:  # What we cut is in the log already, without a traceback each.
                raise
        finally:
            del life.in_flight[work]

    def _running(self) -> Life:
        """The present life, begun now if the server sent no lifespan."""
        if self._life is None or self._life.loop is not asyncio.get_running_loop():
            self._life = Life(self._plan, Server())
        return self._life

    async def _begin(self, server: Server) -> None:
        self._life = Life(self._plan, server)
        await self._life.catch_up()

    async def _close(self) -> None:
        if self._life:
            await self._life.close()


def notice(scope: Mapping[str, Any]) -> asyncio.Event:
    """An event that is set when this request should wind up, because draining has begun.

    Pass `request.scope`. In an app that is not wrapped in Drain, the event is never set.
    """
    mark_as_told(scope)
    event: asyncio.Event = scope.get(_NOTICE_KEY) or asyncio.Event()
    return event
