"""The HTTP routes."""

import time
from collections.abc import Callable

import orjson
from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from starlette.routing import Route as HttpRoute
from starlette.types import Receive, Scope, Send

from k8s_grace_drain import Drain, State

from . import logs, metrics
from .admission import Admission, Route, report
from .bodies import BodyReader, RefusedRequest
from .executors import Executors
from .review import MalformedReview

# With the default shutdown delay and a margin, this fits a Pod's default grace period.
_DRAIN_SECONDS = 15
_JSON = (b"content-type", b"application/json")


class ReviewEndpoint:
    """Plain ASGI: FastAPI's request and dependency objects would cost as much as the decision."""

    def __init__(self, route: Route, bodies: BodyReader, executors: Executors) -> None:
        self._route, self._bodies, self._executors = route, bodies, executors
        self._seconds = metrics.seconds(route)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()
        body = bytearray()
        try:
            await self._bodies.read(scope, receive, body)
            review, answer = await self._executors.answer(self._route, body, scope["query_string"])
        except MalformedReview as error:
            status, reply = self._refuse(RefusedRequest(400, "malformed", str(error)))
        except RefusedRequest as refusal:
            status, reply = self._refuse(refusal)
        else:
            status, reply = 200, answer.reply
            report(self._route, review, answer)
            self._seconds.observe(time.perf_counter() - began)
        finally:
            self._bodies.release(body)
        await _reply(send, status, reply)

    def _refuse(self, refusal: RefusedRequest) -> tuple[int, bytes]:
        metrics.errors(refusal.cause).inc()
        fields = {"route": self._route, "cause": refusal.cause, "error": str(refusal)}
        logs.write("warning", "refused", {**fields})
        return refusal.status, orjson.dumps({"error": str(refusal)})


async def _reply(send: Send, status: int, body: bytes) -> None:
    headers = [_JSON, (b"content-length", b"%d" % len(body))]
    if status == 408:
        headers.append((b"connection", b"close"))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


def create_app(admission: Admission, unready: Callable[[], str], shutdown_delay: float) -> Drain:
    """`unready` says why the API server should not call this replica, or nothing."""
    bodies, executors = BodyReader(), Executors(admission)
    routes: tuple[Route, ...] = ("mutate", "validate")
    endpoints = {f"/{route}": ReviewEndpoint(route, bodies, executors) for route in routes}
    api = FastAPI(
        openapi_url=None,
        routes=[
            HttpRoute(path, endpoint, methods=["POST"]) for path, endpoint in endpoints.items()
        ],
    )

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        # Reviews go straight to their endpoint, past middleware that has nothing to do for them.
        endpoint = scope.get("method") == "POST" and endpoints.get(scope["path"])
        await (endpoint or api)(scope, receive, send)

    # K8S_GRACE_DELAY and the like are for the Pods that we patch, so none may reach Drain.
    app = Drain(dispatch, delay=shutdown_delay, drain=_DRAIN_SECONDS, token="", ready_path=None)

    def obstacle() -> str:
        return unready() or ("" if app.state is State.SERVING else app.state)

    metrics.BYTES_IN_FLIGHT.set_function(lambda: bodies.in_flight)
    metrics.READY.set_function(lambda: not obstacle())

    @api.get("/healthz/live")
    async def live() -> Response:
        return PlainTextResponse("ok")

    @api.get("/healthz/ready")
    async def ready() -> Response:
        why = obstacle()
        return PlainTextResponse(why or "ok", 503 if why else 200)

    @api.get("/metrics")
    async def scrape() -> Response:
        return Response(generate_latest(), media_type="text/plain; version=0.0.4")

    return app
