"""The Python sample apps under real servers, as the arguments of a `Pod`."""

import http.client
import socket
import time
from contextlib import closing

from support.kubelet import Pod
from support.runtimes import APPS, python, python_packages

GUNICORN = "-m gunicorn --bind 127.0.0.1:@PORT --keep-alive 600 --timeout 600"
UVICORN = "-m uvicorn --host 127.0.0.1 --port @PORT --timeout-keep-alive 600 --no-access-log"

OLDEST = "gunicorn==20.1.0 setuptools==75.8.0 uvicorn==0.17.6 httptools==0.6.4 wsproto==1.2.0"
GUNICORN_23 = "gunicorn==23.0.0"
NEWEST = "gunicorn[gevent]==27.0.1 uvicorn[standard]==0.58.0 packaging zttp"
UNCOUNTED = "waitress==3.0.2 tornado==6.6.2 flask==3.1.3"
GRPCIO = " ".join((APPS / "python/grpcio/requirements.txt").read_text().split())


def program(arguments, version=None, packages=None, **variables):
    """A function that installs what it needs, and gives the arguments of `Pod`."""

    def options():
        path = [
            "@HOME",
            APPS / "python",
            *([python_packages(packages, version)] if packages else ()),
        ]
        # gunicorn keeps a control socket in XDG_RUNTIME_DIR.
        image = {"PYTHONPATH": ":".join(map(str, path)), "XDG_RUNTIME_DIR": "@HOME"}
        return {"command": [python(version), *arguments.split()], "image_env": image | variables}

    return options


def gunicorn(flags="", version=None, packages=None, app="sample:wsgi"):
    return program(f"{GUNICORN} {flags} {app}", version, packages)


def uvicorn(flags="", version=None, packages=None, app="sample:asgi"):
    return program(f"{UVICORN} {flags} {app}", version, packages)


def uncounted(name):
    return program(f"{APPS}/python/uncounted.py {name}", packages=UNCOUNTED)


def grpcio(words=""):
    return program(f"{APPS}/python/grpcio/server.py {words}", packages=GRPCIO)


class PythonPod(Pod):
    """With the agent, and a delay that no test outlasts unless it gives another."""

    def __init__(self, server, agent="python", delay=100, drain=30, **options):
        settings = {"delay": delay, "drain": drain}
        super().__init__(agent=agent, settings=settings, **server() | options)
        self._connections = []

    def __exit__(self, *error):
        for connection in self._connections:
            connection.close()
        super().__exit__(*error)

    @property
    def state(self):
        return self.path("/k8s-grace/state/web")

    @property
    def states(self):
        return [line.partition(":")[0] for line in self.lines if not line.startswith("container=")]

    @property
    def reports(self):
        texts = [path.read_text() for path in self.state.glob("report.*[0-9]")]
        return [dict(word.split("=") for word in text.split()) for text in texts]

    def connect(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        self._connections.append(connection)
        connection.connect()
        connection.auto_open = False
        return connection

    def hold(self, path="/held"):
        """A connection on which the app holds a request until `release`."""
        connection = self.connect()
        connection.request("GET", path)
        self.wait_marks("held")
        return connection

    def release(self):
        (self.home / "release").touch()

    def wait_marks(self, pattern, count=1):
        self.wait_until(lambda: len(list(self.home.glob(pattern))) >= count, pattern)

    def leave(self, workers=1):
        """Delete it once it serves, and wait until every worker knows. Gives the future."""
        self.wait_marks("worker.*", workers)
        self.get("/work")
        stop = self.delete()
        self.wait_until(lambda: len(self.reports) >= workers, "every worker's report")
        return stop

    def assert_hook_waits(self):
        self.wait_log("k8s-grace: draining")
        time.sleep(0.5)  # Twice what an idle connection is given.
        assert not self.signalled.is_set()

    def seconds_until_closed(self):
        """Of a new connection that says nothing."""
        began = time.monotonic()
        with closing(socket.create_connection(("127.0.0.1", self.port), timeout=30)) as silent:
            assert silent.recv(1) == b""
        return time.monotonic() - began


def ask(connection, path, **headers):
    connection.request("GET", path, headers={k.replace("_", "-"): v for k, v in headers.items()})
    response = connection.getresponse()
    response.body = response.read()
    return response
