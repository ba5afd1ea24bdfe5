"""The app that these tests run. SAMPLE holds its options, and it notes in EVENTS what happens."""

import asyncio
import json
import logging
import os
import signal
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.responses import PlainTextResponse, StreamingResponse
from starlette.routing import Route, WebSocketRoute

import k8s_grace_drain
from k8s_grace_drain import Drain, Instance, notice

logging.basicConfig(level=logging.INFO)
options = json.loads(os.environ["SAMPLE"])
EVENTS = Path(os.environ["EVENTS"])


def note(event):
    with EVENTS.open("a") as events:
        events.write(f"{os.getpid()} {event}\n")


def flag(name):
    return EVENTS.with_name(name).exists()


async def until(name):
    while not flag(name):
        await asyncio.sleep(0.02)


async def work(request):
    await request.body()
    await asyncio.sleep(0.02)
    return PlainTextResponse(str(os.getpid()))


async def held(request):
    note("held")
    try:
        await until("release")
    except asyncio.CancelledError:
        note("rolled back")
        raise
    note("released")
    return PlainTextResponse("done")


async def stubborn(request):
    note("held")
    while True:
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(60)


async def large(request):
    return PlainTextResponse("x" * 2**25, background=BackgroundTask(note, "held"))


async def with_background(request):
    async def job():
        await until("finish job")
        note("job done")

    return PlainTextResponse("accepted", background=BackgroundTask(job))


async def stream(request):
    async def chunks():
        yield "hello "
        await notice(request.scope).wait()
        yield "goodbye"

    return StreamingResponse(chunks())


async def echo(socket):
    await socket.accept()
    async for text in socket.iter_text():
        await socket.send_text(text)


async def ticker(socket):
    await socket.accept()
    while True:
        await socket.send_text("tick")
        await asyncio.sleep(0.01)


async def polite(socket):
    await socket.accept()
    await notice(socket.scope).wait()


async def feed(socket):
    """Pushes what a queue brings, which is nothing more. ?subscribe reads one message first."""
    await socket.accept()
    if "subscribe" in socket.query_params:
        await socket.receive_text()
    news = asyncio.Queue()
    news.put_nowait("tick")
    try:
        while True:
            patient = "timeout" not in socket.query_params
            await socket.send_text(
                await (news.get() if patient else asyncio.wait_for(news.get(), 600))
            )
    finally:
        await asyncio.sleep(0.01)
        note("unsubscribed")


async def busy(socket):
    """Has work to finish after its socket has closed, in the way that the query names."""
    await socket.accept()
    way = socket.url.query
    if way == "notice":
        await notice(socket.scope).wait()
    elif way == "disconnect":
        await socket.receive()
    else:
        await socket.receive_text()
    if way == "acknowledged":
        await socket.send_text("tick")
    if way == "pool":  # As asyncpg waits for a connection.
        pool = asyncio.Queue()
        asyncio.ensure_future(until("release")).add_done_callback(pool.put_nowait)
        await pool.get()
    await until("release")
    note("released")


@asynccontextmanager
async def lifespan(app):
    note("startup")
    if flag("own handler"):  # As tracing and logging libraries install them.
        servers = signal.getsignal(signal.SIGTERM)
        signal.signal(signal.SIGTERM, lambda *given: (note("own handler"), servers(*given)))
    while flag("hold startup"):
        await asyncio.sleep(0.02)
    yield
    note("shutdown")


def django_app():
    from django.conf import settings
    from django.core.asgi import get_asgi_application
    from django.http import HttpResponse
    from django.urls import path

    def view(request):
        time.sleep(0.02)
        return HttpResponse(str(os.getpid()))

    global urlpatterns
    urlpatterns = [path("work", view)]
    settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])
    return get_asgi_application()


class NotingRegistry:
    interval, lag = 0.1, float(os.environ.get("LAG", 0))

    async def register(self):
        note("register")

    async def heartbeat(self):
        note("beat")
        return True

    async def deregister(self):
        if flag("registry fails"):
            raise ConnectionError("registry is away")
        while flag("registry hangs"):
            await asyncio.sleep(0.02)
        note("deregister")


def registries(kind=None, **arguments):
    if kind is None:
        return [NotingRegistry()]
    instance = Instance("sample", "127.0.0.1", int(os.environ["PORT"]))
    return [getattr(k8s_grace_drain, kind)(instance, **arguments)]


def hang():
    time.sleep(600)


async def hang_in_executor():
    await asyncio.to_thread(time.sleep, 600)


def fail():
    raise RuntimeError("the pool is broken")


async def close():
    note("closed")


async def shut_down(request):
    """What an agent does before SIGTERM arrives."""
    asyncio.ensure_future(app.shut_down(delay=float(request.url.query))).add_done_callback(
        lambda _: note("shut down")
    )
    return PlainTextResponse("begun")


if options.pop("django", False):
    app = django_app()
else:
    routes = [
        Route(f"/{view.__name__}", view, methods=["GET", "POST"])
        for view in (work, held, stubborn, large, with_background, stream, shut_down)
    ]
    routes += [
        WebSocketRoute(f"/{view.__name__}", view) for view in (echo, ticker, polite, feed, busy)
    ]
    app = Starlette(routes=routes, lifespan=lifespan)

if not options.pop("bare", False):
    app = Drain(
        app,
        warm_up=[lambda: not flag("cold")],
        on_drained=[globals()[name] for name in options.pop("on_drained", ["close"])],
        registries=registries(**options.pop("registry", {})),
        **options,
    )
