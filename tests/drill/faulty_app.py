"""A server for the planted faults. Its argument is how it stops; START and WORK are seconds.

abrupt   exits at once on SIGTERM
polite   says `Connection: close` for a while, finishes what it has begun, and exits
rude     takes no more connections, finishes what it has begun, and drops each kept-alive
         connection as its next request comes: the race, lost every time
held     takes no more connections, and serves the kept-alive ones for ever, like server.close()
deaf     ignores SIGTERM
"""

import asyncio
import os
import signal
import sys
import time

MODE = sys.argv[1]
stopping = asyncio.Event()
busy = 0


async def serve(reader, writer):
    global busy
    try:
        while head := await reader.readuntil(b"\r\n\r\n"):
            if stopping.is_set() and MODE == "rude":
                break
            busy += 1
            await asyncio.sleep(0 if b"/ready" in head else float(os.environ.get("WORK", 0)))
            busy -= 1
            close = b"onnection: close" in head or (stopping.is_set() and MODE == "polite")
            said = b"Connection: close\r\n" if close else b""
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n%s\r\n" % said)
            if close:
                break
    except (asyncio.IncompleteReadError, ConnectionError):
        pass
    writer.close()


async def main():
    stop = (lambda: os._exit(0)) if MODE == "abrupt" else stopping.set
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop)
    time.sleep(float(os.environ.get("START", 0)))
    server = await asyncio.start_server(serve, port=8000)
    await stopping.wait()
    if MODE != "deaf":
        server.close()
    if MODE in ("held", "deaf"):
        await asyncio.Event().wait()
    await asyncio.sleep(2)
    while busy:
        await asyncio.sleep(0.05)
    os._exit(0)


asyncio.run(main())
