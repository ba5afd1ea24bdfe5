"""The HTTP routes."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import generate_latest
from starlette import routing
from starlette.types import Receive, Scope, Send

from k8s_grace_drain import Drain, State

from . import logs, metrics
from .admission import Admission, Route, report
from .bodies import BodyReader, RefusedRequest
from .executors import Executors
from .review import MalformedReview

# With the default shutdown delay and a margin, this fits a Pod's default grace period.
_DRAIN_SECONDS = 15


def create_app(admission: Admission, unready: Callable[[], str], shutdown_delay: float) -> Drain:
    """`unready` says why the API server should not call this replica, or nothing."""

    def obstacle() -> str:
        return unready() or ("" if app.state is State.SERVING else app.state)

    api = create_api(admission, obstacle)
    # K8S_GRACE_DELAY and the like are for the Pods that we patch, so none may reach Drain.
    app = Drain(api, delay=shutdown_delay, drain=_DRAIN_SECONDS, token="", ready_path=None)
    return app


def create_api(admission: Admission, unready: Callable[[], str]) -> FastAPI:
    # With its telemetry on, FastAPI looks for a provider at each request.
    api = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    bodies, executors = BodyReader(), Executors(admission)
    metrics.BYTES_IN_FLIGHT.set_function(lambda: bodies.in_flight)
    metrics.READY.set_function(lambda: not unready())

    for route in "mutate", "validate":
        endpoint = _Reviews(route, bodies, executors)
        api.router.routes.append(routing.Route(f"/{route}", endpoint, methods=["POST"]))

    @api.get("/healthz/live")
    async def live() -> Response:
        return PlainTextResponse("ok")

    @api.get("/healthz/ready")
    async def ready() -> Response:
        why = unready()
        return PlainTextResponse(why or "ok", 503 if why else 200)

    @api.get("/metrics")
    async def scrape() -> Response:
        return Response(generate_latest(), media_type="text/plain; version=0.0.4")

    return api


@dataclass(frozen=True)
class _Reviews:
    """A plain ASGI endpoint: FastAPI's own would add a quarter to a review's time."""

    route: Route
    bodies: BodyReader
    executors: Executors

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._respond(scope, receive)
        await response(scope, receive, send)

    async def _respond(self, scope: Scope, receive: Receive) -> Response:
        route, began, body = self.route, time.perf_counter(), bytearray()
        try:
            await self.bodies.read(scope, receive, body)
            review, answer = await self.executors.answer(route, body, scope["query_string"])
        except MalformedReview as error:
            return _refuse(route, RefusedRequest(400, "malformed", str(error)))
        except RefusedRequest as refused:
            return _refuse(route, refused)
        finally:
            self.bodies.release(body)
        report(route, review, answer)
        metrics.seconds(route).observe(time.perf_counter() - began)
        return Response(answer.reply, media_type="application/json")


def _refuse(route: Route, refused: RefusedRequest) -> Response:
    metrics.errors(refused.cause).inc()
    logs.write(
        "warning", "refused", {"route": route, "cause": refused.cause, "error": str(refused)}
    )
    headers = {"Connection": "close"} if refused.status == 408 else None
    return JSONResponse({"error": str(refused)}, refused.status, headers)
