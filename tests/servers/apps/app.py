"""GET /N says that it has begun, and takes N seconds. So do the other apps here."""

import asyncio
import time
from pathlib import Path


def begin(path):
    if seconds := float(path[1:]):
        Path("began").touch()
    return seconds


def wsgi(environ, start_response):
    time.sleep(begin(environ["PATH_INFO"]))
    start_response("200 OK", [("Content-Length", "4")])
    return [b"done"]


async def asgi(scope, receive, send):
    await asyncio.sleep(begin(scope["path"]))
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"done"})
