"""Real servers of HTTP/2, gRPC and WebSockets, on loopback."""

import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from socket import SHUT_RDWR

import grpc
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from support.programs import need


def tls_from(certs):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certs / "tls.crt", certs / "tls.key")
    return context


@contextmanager
def node_http2(*certs):
    """Gives the address of http2_server.cjs."""
    command = [need("node", "nodejs"), Path(__file__).with_name("http2_server.cjs"), *certs]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield f"127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


class _AnyMethod(grpc.GenericRpcHandler):
    def __init__(self, calls):
        self.calls = calls

    def service(self, details):
        def answer(message, context):
            self.calls.append(
                (details.method, message, context.peer(), details.invocation_metadata)
            )
            if code := getattr(grpc.StatusCode, details.method.rpartition("/")[2], None):
                context.abort(code, "upstream: Connection refused")
            yield b"\x08\x02"  # to a health check: NOT_SERVING

        return grpc.unary_stream_rpc_method_handler(answer)


@contextmanager
def grpcio(certs=None):
    """Answers any method, and fails one that is named like a status."""
    calls = []
    server = grpc.server(ThreadPoolExecutor(4), [_AnyMethod(calls)])
    if certs:
        pair = (certs / "tls.key").read_bytes(), (certs / "tls.crt").read_bytes()
        port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    server.address, server.calls = f"127.0.0.1:{port}", calls
    server.start()
    try:
        yield server
    finally:
        server.stop(0).wait()


@contextmanager
def websockets(tls=None):
    """Keeps every socket that it has opened in `sockets`, and what came on them in `messages`."""

    def hold(socket):
        server.sockets.append(socket)
        with suppress(ConnectionClosed):
            for message in socket:
                server.messages.append(message)
                socket.send(message)

    with serve(hold, "127.0.0.1", 0, ssl=tls, close_timeout=1) as server:
        server.address = f"127.0.0.1:{server.socket.getsockname()[1]}"
        server.sockets, server.messages = [], []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        for each in server.sockets:  # or it waits for clients whose event loop has ended
            with suppress(OSError):
                each.socket.shutdown(SHUT_RDWR)
