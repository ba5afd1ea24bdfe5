"""The routes that the agent's tests ask for, as WSGI and as ASGI, for Python 3.9 and later.

Files in the working directory tell when a request is held, and when it may go on.
"""

import asyncio
import os
import time
from pathlib import Path

BIG = 32 << 20
OWN = [
    ("Connection", "keep-alive"),
    ("Keep-Alive", "timeout=9"),
    ("Set-Cookie", "a=1"),
    ("Set-Cookie", "b=2"),
]
SWITCH = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"

Path(f"worker.{os.getpid()}").touch()


def hold():
    Path("held").touch()
    while not Path("release").exists():
        time.sleep(0.01)


def wsgi(environ, start_response):
    path = environ["PATH_INFO"]
    if path == "/socket":  # As Flask-Sock does, it takes the socket for as long as it lasts.
        environ["gunicorn.socket"].sendall(SWITCH)
        environ["gunicorn.socket"].recv(1)
    if path == "/work":
        time.sleep(0.02)
    if path == "/held":
        hold()
    start_response("200 OK", OWN if path == "/own" else [])
    if path == "/big":
        Path("held").touch()
        yield bytes(BIG)
        return
    yield b"do"
    if path == "/stream":
        hold()
    yield b"ne"


async def asgi(scope, receive, send):
    if scope["type"] == "lifespan":
        for phase in "startup", "shutdown":
            await receive()
            await send({"type": f"lifespan.{phase}.complete"})
    elif scope["type"] == "websocket":
        await receive()
        await send({"type": "websocket.accept"})
        await receive()
    else:
        await _answer(scope["path"], send)


async def _answer(path, send):
    if path == "/work":
        await asyncio.sleep(0.02)
    if path == "/held":
        await asyncio.to_thread(hold)
    headers = [(name.encode(), value.encode()) for name, value in OWN if path == "/own"]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    if path == "/big":
        await send({"type": "http.response.body", "body": bytes(BIG)})
        Path("held").touch()
        return
    await send({"type": "http.response.body", "body": b"do", "more_body": True})
    if path == "/stream":
        await asyncio.to_thread(hold)
    await send({"type": "http.response.body", "body": b"ne"})
    if path == "/background":
        await asyncio.to_thread(hold)
