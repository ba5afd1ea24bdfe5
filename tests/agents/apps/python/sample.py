"""The routes of ../../against_a_sleep/README.md, as WSGI and as ASGI, for Python 3.9 and later.

Three more wait for the file `release`, after they have left the mark `held`: `/held` before it
answers, `/background` after, and `/quiet-events` after its one event. The WebSocket
`/push?mark=` only sends, and leaves the mark when that fails.
"""

import asyncio
import atexit
import inspect
import os
import sys
import threading
import time
from pathlib import Path
from urllib.parse import parse_qsl

HOME = Path(os.environ["HOME"])
BIG = 16 << 20
EVENTS = [("Content-Type", "text/event-stream")]
HEADERS = {
    "/own": [("Connection", "keep-alive"), ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")],
    "/stream": EVENTS,
    "/events": EVENTS,
    "/quiet-events": EVENTS,
}


def mark(name):
    if name:
        (HOME / name).touch()


def hold():
    mark("held")
    while not (HOME / "release").exists():
        time.sleep(0.01)


def begin(path, query):
    """Does what every server does alike. Gives the request's mark and its seconds."""
    values = dict(parse_qsl(query))
    name, seconds = values.get("mark"), int(values.get("ms", 0)) / 1000
    if path == "/work":
        mark(name)
    elif path == "/at-exit":
        atexit.register(mark, name)
    elif path == "/after":
        threading.Timer(seconds, mark, [name]).start()
    return name, seconds


def wsgi(environ, start_response):
    path = environ["PATH_INFO"]
    name, seconds = begin(path, environ["QUERY_STRING"])
    if path == "/work":
        environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        time.sleep(seconds)
    elif path == "/held":
        hold()
    elif path == "/socket":  # As Flask-Sock does, it takes the socket for as long as it lasts.
        environ["gunicorn.socket"].sendall(b"HTTP/1.1 101 Switching Protocols\r\n\r\n")
        environ["gunicorn.socket"].recv(1)
    start_response("202 Accepted" if path == "/after" else "200 OK", list(HEADERS.get(path, ())))
    if path in ("/events", "/quiet-events"):
        return _events(path, name)
    return _pieces(seconds) if path == "/stream" else [bytes(BIG) if path == "/big" else b"done"]


def _pieces(seconds):
    yield b"do"
    time.sleep(seconds)
    yield b"ne"


def _events(path, name):
    try:
        while True:
            yield b"data: tick\n\n"
            hold() if path == "/quiet-events" else time.sleep(0.1)
    finally:
        mark(name)


async def asgi(scope, receive, send):
    if scope["type"] == "lifespan":
        for phase in "startup", "shutdown":
            await receive()
            await send({"type": f"lifespan.{phase}.complete"})
    elif scope["type"] == "websocket":
        await receive()
        await send({"type": "websocket.accept"})
        if scope["path"] == "/push":
            await _push(send, dict(parse_qsl(scope["query_string"].decode()))["mark"])
        while (message := await receive())["type"] == "websocket.receive":
            await send({"type": "websocket.send", "text": message["text"]})
    else:
        await _answer(scope, receive, send)


async def _push(send, name):
    try:
        while True:
            await send({"type": "websocket.send", "text": "tick"})
            await asyncio.sleep(0.1)
    finally:
        mark(name)


async def _answer(scope, receive, send):
    # Django's asgiref asks this, in the way that suits the version of Python.
    assert (inspect if sys.version_info >= (3, 12) else asyncio).iscoroutinefunction(send)
    path = scope["path"]
    name, seconds = begin(path, scope["query_string"].decode())

    async def write(body, more=False):
        await send({"type": "http.response.body", "body": body, "more_body": more})

    async def until_disconnected():
        while (await receive())["type"] != "http.disconnect":
            pass

    if path == "/work":
        while (await receive()).get("more_body"):
            pass
        await asyncio.sleep(seconds)
    elif path == "/held":
        hold()  # The loop is blocked meanwhile.
    headers = [(key.encode(), value.encode()) for key, value in HEADERS.get(path, ())]
    status = 202 if path == "/after" else 200
    await send({"type": "http.response.start", "status": status, "headers": headers})
    if path in ("/events", "/quiet-events"):
        gone = asyncio.ensure_future(until_disconnected())
        while not gone.done():
            await write(b"data: tick\n\n", more=True)
            await asyncio.wait([gone], timeout=0.1 if path == "/events" else None)
        mark(name)
    elif path == "/stream":
        await write(b"do", more=True)
        await asyncio.sleep(seconds)
        await write(b"ne")
    else:
        await write(bytes(BIG) if path == "/big" else b"done")
    if path == "/background":
        await asyncio.to_thread(hold)


mark(f"worker.{os.getpid()}")
