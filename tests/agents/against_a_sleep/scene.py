"""One Pod's deletion, as the shapes of traffic see it."""

import http.client
import socket
import ssl
import threading
import time
from contextlib import ExitStack

from support.programs import wait_for

from .http2 import Connection

# How long before the delay's end the routes are withdrawn, so that new connections go elsewhere.
WITHDRAWN = -0.7


class Lost(Exception):
    """What a shape lost."""

    def __init__(self, what, count=1):
        super().__init__(what)
        self.count = count


def expect(seen, right):
    if seen != right:
        raise Lost(f"{seen!r:.200}, not {right!r:.200}")


class Scene(ExitStack):
    """Times are in seconds from the end of the delay: the sleep's SIGTERM comes at 0."""

    def __init__(self, pod, server, delay, shapes):
        super().__init__()
        self.pod, self.server, self.delay = pod, server, delay
        self.has_agent = "initContainers" in pod.spec
        self.ready = threading.Barrier(shapes + 1)
        self._deleted, self._own = threading.Event(), threading.local()

    def delete(self):
        self.stop, self._zero = self.pod.delete(), time.monotonic() + self.delay
        try:
            if self.has_agent:  # On a busy machine the hook takes a while to start.
                order = self.pod.path("/k8s-grace/state/web/order")
                while not order.exists() and not self.stop.done():
                    time.sleep(0.005)
                self._zero = time.monotonic() + self.delay
        finally:
            self._deleted.set()

    @property
    def now(self):
        return time.monotonic() - self._zero if self._deleted.is_set() else -self.delay

    @property
    def has_begun(self):
        """Whether this thread's shape is past what it does before the deletion."""
        return hasattr(self._own, "waited")

    def at(self, moment):
        """Wait until then. The Pod is deleted once every shape has called this."""
        if not self.has_begun:
            self.ready.wait(120)
            self._own.waited = self._deleted.wait()
        time.sleep(max(moment - self.now, 0))

    def leaving(self):
        """Wait until the delay has begun, and every worker's agent has had time to see that."""
        self.at(0.5 - self.delay)
        if self.has_agent and self.server.known:
            said = self.pod.path("/k8s-grace/state/web/said.leaving")
            wait_for(lambda: said.exists() or self.stop.done(), "the agent")

    def ms_until(self, moment):
        return max(round((moment - self.now) * 1000), 0)

    def has_mark(self, name):
        return (self.pod.home / name).exists()

    def wait_mark(self, name):
        wait_for(lambda: self.stop.done() or self.has_mark(name), name)
        if not self.has_mark(name):
            raise Lost(f"the app never left the mark {name!r}")

    def connect(self, protocol="http/1.1"):
        sock = socket.create_connection(("127.0.0.1", self.pod.port), timeout=30)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.server.tls:
            trust = ssl.create_default_context(cafile=self.pod.home / "tls.pem")
            trust.set_alpn_protocols([protocol])
            sock = trust.wrap_socket(sock, server_hostname="localhost")
        return self.enter_context(sock)

    def http(self):
        connection = http.client.HTTPConnection("web")
        connection.sock, connection.auto_open = self.connect(), False
        return connection

    def http2(self):
        return Connection(self.connect("h2"))
