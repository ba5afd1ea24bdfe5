"""The Node and Python sample apps under real servers, each in a stand-in for its container."""

import http.client
import os
import signal
import ssl
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pytest

from drain.processes import Process
from support.agents import Volume
from support.programs import free_port, need, unavailable, wait_for
from support.runtimes import APPS, QUIET_NODE, certificate, node, node_app, python, python_packages

GUNICORN = "-m gunicorn --bind 127.0.0.1:{port} --keep-alive 600 --timeout 600"
UVICORN = "-m uvicorn --host 127.0.0.1 --port {port} --timeout-keep-alive 600 --no-access-log"
GUNICORN_TLS = "--certfile tls.pem --keyfile tls.pem"
UVICORN_TLS = "--ssl-certfile tls.pem --ssl-keyfile tls.pem"

OLDEST = "gunicorn==20.1.0 setuptools==75.8.0 uvicorn==0.17.6 httptools==0.6.4 wsproto==1.2.0"
GUNICORN_23 = "gunicorn==23.0.0"
NEWEST = "gunicorn[gevent]==27.0.1 uvicorn[standard]==0.58.0 packaging zttp"


class Server(NamedTuple):
    runtime: str
    arguments: str
    version: str | None = None  # Of the runtime.
    packages: str | None = None  # For pip, or the name of a Node app.
    workers: int = 1

    @property
    def tls(self):
        return any(word in self.arguments for word in ("tls.pem", " https", " http2"))


def gunicorn(flags, version=None, packages=None, workers=1, app="sample:wsgi"):
    arguments = f"{GUNICORN} --workers {workers} {flags} {app}"
    return Server("python", arguments, version, packages, workers)


def uvicorn(flags="", version=None, packages=None, workers=1, app="sample:asgi"):
    arguments = f"{UVICORN} --workers {workers} {flags} {app}"
    return Server("python", arguments, version, packages, workers)


def cases(quick, matrix):
    """Parameters by name. Those of `matrix` run only with `-m matrix`."""
    slow = [pytest.param(case, id=name, marks=pytest.mark.matrix) for name, case in matrix.items()]
    return [*(pytest.param(case, id=name) for name, case in quick.items()), *slow]


def as_pid_1(command):
    """The command as the first process of a new PID namespace."""
    user = ["--user", "--map-root-user"] if os.geteuid() else []
    unshare = [need("unshare", "util-linux"), *user, "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        unavailable("needs root, or unprivileged user namespaces")
    return [*unshare, "--kill-child", *command]


class Container(Process):
    """One start of a container's command."""

    @property
    def first_pid(self):
        """As the host sees it."""
        if Path(self.popen.args[0]).name != "unshare":
            return self.pid
        return int(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text())

    @property
    def lines(self):
        """What the agent and the hook logged."""
        lines = self.log.splitlines()
        return [line.removeprefix("k8s-grace: ") for line in lines if "k8s-grace: " in line]

    @property
    def states(self):
        return [line.partition(":")[0] for line in self.lines]

    def signal(self, number=signal.SIGTERM):
        os.kill(self.first_pid, number)

    def wait_files(self, pattern, count=1):
        self.wait_until(lambda: len(list(self.directory.glob(pattern))) >= count, pattern)

    def release(self):
        (self.directory / "release").touch()


class Pod:
    """A volume with one runtime's agent, the containers that start on it, and their clients."""

    def __init__(self, run, runtime, resources):
        self._run, self._resources = run, resources
        self.volume = Volume(run.new_directory(), runtime)

    def start(self, command, port=None, agent=True, env=(), path=(), pid_1=False, **options):
        directory = options.pop("directory", None) or self._run.new_directory()
        ours = self.volume.env if agent else {}
        entries = filter(None, [ours.get("PYTHONPATH"), *path])
        variables = ours | QUIET_NODE | {"PYTHONPATH": ":".join(map(str, entries)), "PORT": port}
        # gunicorn keeps a control socket there, and npm its logs.
        variables |= {"HOME": directory, "XDG_RUNTIME_DIR": directory, "TMPDIR": directory}
        command = as_pid_1(command) if pid_1 else command
        options.setdefault("cwd", directory)
        return self._run(command, port, Container, directory, env=variables | dict(env), **options)

    def output(self, command, **options):
        """All that a program prints, once it has ended well."""
        program = self.start(command, **options)
        assert program.wait() == 0
        return program.log

    def serve(self, server, wrap=list, path=(), **options):
        port, directory = free_port(), self._run.new_directory()
        path = [*path, APPS / "python"]
        program = (node if server.runtime == "node" else python)(server.version)
        stock = server.runtime == "node" and server.packages
        if stock:
            options["cwd"] = node_app(server.packages)
        elif server.packages:
            path.append(python_packages(server.packages, server.version))
        if server.tls:
            (directory / "tls.pem").write_text(certificate())
        command = wrap([program, *server.arguments.format(port=port).split()])
        app = self.start(command, port, path=path, directory=directory, **options)
        app.server = server
        app.wait_until(lambda: self._is_ready(app), "an answer")
        if not stock:
            app.wait_files("worker.*", server.workers)
        return app

    def _is_ready(self, app):
        try:
            with closing(self.connect(app)) as connection:
                return ask(connection, "/ready").status == 200
        except OSError:
            return False

    def connect(self, app):
        connection = http.client.HTTPConnection("127.0.0.1", app.port, timeout=30)
        self._resources.callback(connection.close)
        connection.connect()
        connection.auto_open = False
        if app.server.tls:
            trust = ssl.create_default_context(cafile=app.directory / "tls.pem")
            connection.sock = trust.wrap_socket(connection.sock, server_hostname="localhost")
        return connection

    def begin(self, app, path):
        """A connection on which the app holds a request."""
        connection = self.connect(app)
        connection.request("GET", path)
        app.wait_files("held")
        return connection

    def hook(self, app, delay=1, drain=30, **env):
        command = self.volume.hook_command(delay, drain)
        if app.first_pid != app.pid:
            user = ["--user", "--preserve-credentials"] if os.geteuid() else []
            command = ["nsenter", f"--target={app.first_pid}", *user, "--pid", "--mount", *command]
        return self._run(command, env=self.volume.env | env)

    def paused_hook(self, app, **options):
        """A hook that stays in its delay until it gets SIGCONT, however slow the machine."""
        order = self.volume.state / "order"
        order.unlink(missing_ok=True)
        hook = self.hook(app, **options)
        while not order.exists() and hook.popen.poll() is None:
            time.sleep(0.002)
        hook.signal(signal.SIGSTOP)
        self.wait_busy(app.server.workers)
        return hook

    def wait_busy(self, count):
        wait_for(lambda: len(list(self.volume.state.glob("busy.*"))) >= count, "every worker")


def ask(connection, path, **headers):
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    response.body = response.read()
    return response


def incoming(connection):
    """What the server sends on a connection. It stays open when the client closes its own."""
    return connection.sock.makefile("rb")


def assert_still_waiting(app, hook):
    app.wait_log("k8s-grace: draining")
    time.sleep(0.5)  # Twice what an idle connection is given.
    assert hook.popen.poll() is None
