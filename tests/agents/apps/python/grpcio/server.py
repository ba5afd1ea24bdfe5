"""A gRPC app that knows nothing of k8s-grace, on HOST and PORT, with grpc.health.v1.

/sample.Sample/Work takes plain bytes, waits as many ms as their digits say, and answers `done`.
The arguments choose among: `aio`; `tls`, with $HOME/tls.pem; `handler`, to stop on SIGTERM;
`polls`, to wait for the end a moment at a time; and `http`, for /healthz on $HOME/health-port.
"""

import asyncio
import http.server
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2_grpc

CHOSEN = sys.argv[1:]
TIMEOUT = 0.1 if "polls" in CHOSEN else None


class Healthz(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()


def prepare(server, work, checks):
    methods = {"Work": grpc.unary_unary_rpc_method_handler(work)}
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler("sample.Sample", methods)]
    )
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    host = os.environ.get("HOST", "127.0.0.1")
    if "http" in CHOSEN:
        beside = http.server.ThreadingHTTPServer((host, 0), Healthz)
        (Path.home() / "health-port").write_text(str(beside.server_port))
        threading.Thread(target=beside.serve_forever, daemon=True).start()
    address = f"{host}:{os.environ['PORT']}"
    if "tls" in CHOSEN:
        pem = (Path.home() / "tls.pem").read_bytes()
        server.add_secure_port(address, grpc.ssl_server_credentials([(pem, pem)]))
    else:
        server.add_insecure_port(address)


def serve():
    def work(request, context):
        time.sleep(int(request or 0) / 1000)
        return b"done"

    def stop(*_):
        print("got SIGTERM", flush=True)
        server.stop(10)

    server = grpc.server(ThreadPoolExecutor(30))
    prepare(server, work, health.HealthServicer())
    if "handler" in CHOSEN:
        signal.signal(signal.SIGTERM, stop)
    server.start()
    while server.wait_for_termination(TIMEOUT):
        pass


async def serve_aio():
    async def work(request, context):
        await asyncio.sleep(int(request or 0) / 1000)
        return b"done"

    def stop():
        print("got SIGTERM", flush=True)
        stopping.append(asyncio.create_task(server.stop(10)))

    server, stopping = grpc.aio.server(), []
    prepare(server, work, health.aio.HealthServicer())
    if "handler" in CHOSEN:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop)
    await server.start()
    while await server.wait_for_termination(TIMEOUT):
        pass
    await asyncio.gather(*stopping)


asyncio.run(serve_aio()) if "aio" in CHOSEN else serve()
print("cleaned up", flush=True)
