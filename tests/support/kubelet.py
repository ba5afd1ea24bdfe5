"""One Pod that goes through the webhook's admission, and a stand-in for its kubelet on loopback.

The app's image is this machine's file system, with `image_env` as its ENV. Each container has its
own mount and PID namespaces, and shares the machine's network.
"""

import functools
import http.client
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import Future
from contextlib import closing, suppress
from pathlib import Path
from select import select
from typing import NamedTuple

from k8s_grace_engine.base.settings import Settings

from . import manifests
from .agents import image_files
from .programs import free_port, need, unavailable, wait_for

_AS_ROOT = ["--user", "--map-root-user"] if os.geteuid() else []
_DEVICES = ("null", "zero", "random", "urandom")
_ENTER = 'mount --no-mtab --all --fstab "$0.fstab" && exec chroot "$0" "$@"'
_LEAST_AFTER_SIGTERM = 2  # The kubelet gives that much, however long the hook took.


class Stop(NamedTuple):
    hook: float  # Seconds from the deletion to SIGTERM.
    seconds: float  # From the deletion to the container's end.
    status: int  # 137 if it was killed.


def later(call, after=0):
    """A future of `call()`, which runs in a thread of its own after so many seconds."""
    future = Future()

    def work():
        time.sleep(after)
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


class Pod:
    """`with Pod(...) as pod` starts it and waits until it is ready. Leaving the block kills it.

    agent      The value of k8s-grace/agent. With None the Pod gets a sleep.
    files      Names and texts, written to `home`, which is HOME and the default working directory.
    image_env, env_from, env
               The image's ENV, a ConfigMap that envFrom names, and the container's env.
    settings   Annotations, less their prefix. The default is a delay of 2 s.
    container  Fields that replace the container's own, such as a probe. None removes one.
    mounts     Further paths in the app's image, each with the file or directory that it shows.
    flags      The webhook's own Settings.
    ready      False for a command that does not listen on PORT.

    In the command and in all values, @HOME and @PORT stand for the Pod's own.
    """

    def __init__(
        self,
        command,
        agent=None,
        *,
        files=(),
        image_env=(),
        env_from=(),
        env=(),
        settings=None,
        grace=30,
        cwd=None,
        container=(),
        mounts=(),
        ready=True,
        flags=None,
        port=None,
    ):
        _need_namespaces()
        self._scratch = tempfile.TemporaryDirectory(prefix="pod-")
        self._directory = Path(self._scratch.name)
        self.port, self.home = port or free_port(), self._directory / "home"
        self.home.mkdir()
        for name, text in dict(files).items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)
        usual = {"PATH": os.environ["PATH"], "HOME": "@HOME", "TMPDIR": "@HOME", "PORT": "@PORT"}
        self._image_env = self._filled(usual | dict(image_env))
        self._config_map, self._mounts = self._filled(env_from), dict(mounts)
        self._cwd, self._waits, self._process = cwd or self.home, ready, None
        self._agents = _agents_image(agent, self._directory / "agents") if agent else None

        fields = {
            "command": [self._fill(word) for word in command],
            "ports": [{"name": "http", "containerPort": self.port}],
            "readinessProbe": {"tcpSocket": {"port": self.port}},
            "env": [{"name": k, "value": v} for k, v in self._filled(env).items()] or None,
            "envFrom": [{"configMapRef": {"name": "web"}}] if env_from else None,
        }
        asked = {"delay": 2} if settings is None else settings
        asked = asked | ({"agent": agent} if agent else {})
        self.admitted = manifests.admit(
            manifests.pod(
                manifests.container(**fields | dict(container)),
                annotations={f"k8s-grace/{name}": str(value) for name, value in asked.items()},
                terminationGracePeriodSeconds=grace,
            ),
            flags or Settings(),
        )
        self.spec = self.admitted.pod["spec"]
        (self.app,) = self.spec["containers"]

    def __enter__(self):
        try:
            for container in self.spec.get("initContainers", ()):
                self._start(container)
                assert self.wait() == 0, self.log_of(container["name"])
            self.restart()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        print(self.log, end="")  # pytest shows it if the test has failed.
        self._scratch.cleanup()

    def restart(self):
        """Start the app's container, or start it anew on the same volumes."""
        self.kill()
        self._start(self.app)
        self._handle(self.app.get("lifecycle", {}).get("postStart", {}))
        for name in ("startupProbe", "readinessProbe") if self._waits else ():
            self.wait_until(functools.partial(self._handle, self.app.get(name, {})), name, 240)

    def delete(self, grace=None):
        """Begin to stop it as the kubelet does, and return a future of its `Stop`."""
        grace = self.admitted.grace if grace is None else grace
        began, self.signalled = time.monotonic(), threading.Event()

        def stop():
            with suppress(subprocess.TimeoutExpired):
                self._handle(self.app.get("lifecycle", {}).get("preStop", {}), grace)
            hook = time.monotonic() - began
            self.signal(signal.SIGTERM)
            self.signalled.set()
            with suppress(subprocess.TimeoutExpired):
                self.wait(max(grace - int(hook), _LEAST_AFTER_SIGTERM))
            self.kill()
            return Stop(hook, time.monotonic() - began, self.wait())

        return later(stop)

    def exec(self, command, timeout=60):
        """Run a command in the app's container, and return its CompletedProcess."""
        user = ["--user", "--preserve-credentials"] if _AS_ROOT else []
        enter = ["nsenter", f"--target={self.pid}", *user, "--mount", "--pid", "--root"]
        words = [*enter, *self._environment(self.app), *map(str, command)]
        return subprocess.run(words, capture_output=True, text=True, timeout=timeout)

    def signal(self, number=signal.SIGTERM):
        if self.running and self.pid:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        if not (self._process and self.running):
            return
        with suppress(ProcessLookupError), open(os.pidfd_open(self.pid), "rb") as first:
            self._process.kill()  # unshare hands it on, and the kernel ends the whole namespace.
            select([first], [], [], 60)
        self._process.wait()

    def wait(self, seconds=60):
        """The container's exit code, once it has ended."""
        status = self._process.wait(seconds)
        if status == 1 and "unshare: sigprocmask unblock failed" in self.log:
            return 128 + signal.SIGKILL  # It could not pass that signal on to itself.
        return 128 - status if status < 0 else status

    def wait_until(self, condition, what, seconds=60):
        def met():
            running, value = self.running, condition()
            assert value or running, f"the app exited before {what}: {self.log[-2000:]}"
            return value

        return wait_for(met, what, seconds)

    def wait_log(self, text):
        self.wait_until(lambda: text in self.log, f"{text!r} in the log")

    def get(self, path="/", headers=()):
        """The response, with its body as `text`, over a new connection."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET", path, headers=dict(headers))
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def retires(self, path="/"):
        """Delete it, and say whether an agent then asks a client to close its connection."""
        stop = self.delete()
        self.wait_until(lambda: self.lines or stop.done(), "a line from the agent or the hook")
        return self.get(path).getheader("Connection", "").lower() == "close"

    @property
    def running(self):
        return self._process.poll() is None

    @property
    def log(self):
        """What the app's container has printed, in all its starts."""
        return self.log_of(self.app["name"])

    def log_of(self, name):
        path = self._directory / f"{name}.log"
        return path.read_text(errors="replace") if path.exists() else ""

    @property
    def lines(self):
        """What the agents and the hook have logged, less the prefix."""
        return re.findall(r"k8s-grace: (.*)", self.log)

    @property
    def messages(self):
        """Each container's termination message, by the container's name."""
        return {path.stem: path.read_text() for path in self._directory.glob("*.message")}

    def path(self, inside):
        """Where this machine has a path of the app's volumes, such as /k8s-grace/state/web."""
        mount = next(m for m in self.app["volumeMounts"] if inside.startswith(m["mountPath"]))
        return self._volume(mount) / Path(inside).relative_to(mount["mountPath"])

    def _fill(self, text):
        return str(text).replace("@HOME", str(self.home)).replace("@PORT", str(self.port))

    def _filled(self, values):
        return {name: self._fill(value) for name, value in dict(values).items()}

    def _volume(self, mount):
        return self._directory / "volumes" / mount["name"] / mount.get("subPath", "")

    def _variables(self, container):
        """What the manifest sets. Only these can be referred to as $(NAME)."""
        found = dict(self._config_map) if container.get("envFrom") else {}
        for entry in container.get("env", ()):
            found[entry["name"]] = _expanded(entry.get("value", ""), found)
        return found

    def _environment(self, container):
        image = self._image_env if container["image"] == self.app["image"] else {}
        values = image | self._variables(container)
        return ["env", "-i", "-C", self._cwd, *(f"{k}={v}" for k, v in values.items())]

    def _start(self, container):
        message = self._directory / f"{container['name']}.message"
        message.write_text("")
        mounts = {container.get("terminationMessagePath", "/dev/termination-log"): message}
        is_apps = container["image"] == self.app["image"]
        mounts |= self._mounts if is_apps else {"/agents": self._agents}
        for mount in container.get("volumeMounts", ()):
            mounts[mount["mountPath"]] = source = self._volume(mount)
            if not source.exists():
                source.mkdir(parents=True)
                source.chmod(0o777)
        root = _new_root(Path(tempfile.mkdtemp(dir=self._directory)), mounts)
        variables = self._variables(container)
        words = container.get("command", ["/agents/hook"]) + container.get("args", [])
        command = [*self._environment(container), *(_expanded(w, variables) for w in words)]
        self.pid = None  # Of the container's first process, as this machine sees it.
        with (self._directory / f"{container['name']}.log").open("a") as log:
            self._process = subprocess.Popen(
                [*_unshare(), "sh", "-c", _ENTER, root, *command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={"PATH": f"{os.environ['PATH']}:/usr/sbin"},
            )
        while self.running and not self._has_entered(root):
            time.sleep(0.005)

    def _has_entered(self, root):
        with suppress(OSError, ValueError):
            unshare = self._process.pid
            self.pid = int(Path(f"/proc/{unshare}/task/{unshare}/children").read_text())
            return os.path.samefile(f"/proc/{self.pid}/root", root)

    def _handle(self, handler, timeout=240):
        """Run a probe's or a hook's handler, and say whether it went well."""
        if "sleep" in handler:
            with suppress(subprocess.TimeoutExpired):
                self.wait(min(handler["sleep"]["seconds"], timeout))
        elif "exec" in handler:
            return self.exec(handler["exec"]["command"], timeout).returncode == 0
        elif "tcpSocket" in handler:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0
        elif "httpGet" in handler:
            try:
                path = handler["httpGet"].get("path", "/")
                return self.get(path, {"User-Agent": "kube-probe/1.34"}).status < 400
            except (OSError, http.client.HTTPException):
                return False
        return True


def _agents_image(agent, directory):
    """What the agents' image has at /agents."""
    for name, source in image_files(agent).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, directory / name)
    return directory


def _expanded(text, variables):
    return re.sub(r"\$\$|\$\((\w+)\)", lambda m: variables.get(m[1], m[0]) if m[1] else "$", text)


def _new_root(root, mounts):
    """Make `root` a container's root, to be filled from the fstab that is written beside it."""
    root.chmod(0o755)
    (root / "dev/shm").mkdir(parents=True)
    (root / "proc").mkdir()
    for name, target in ("fd", ""), ("stdin", "0"), ("stdout", "1"), ("stderr", "2"):
        (root / "dev" / name).symlink_to(f"/proc/self/fd/{target}")
    shown = {f"/dev/{name}": f"/dev/{name}" for name in _DEVICES}
    for path in Path("/").iterdir():
        if path.is_symlink():
            (root / path.name).symlink_to(path.readlink())
        elif path.is_dir() and not (root / path.name).exists():
            shown[str(path)] = path
    table = [f"proc {root}/proc proc defaults"]
    for inside, source in (shown | mounts).items():
        point = root / inside.lstrip("/")
        if f"/{Path(inside).parts[1]}" in shown.keys() - {inside}:
            assert os.path.exists(inside), f"a mount at {inside} would write to this machine"
        elif Path(source).is_dir():
            point.mkdir(parents=True, exist_ok=True)
        else:
            point.parent.mkdir(parents=True, exist_ok=True)
            point.touch()
        table.append(
            " ".join(str(p).replace(" ", r"\040") for p in (source, point, "none", "rbind"))
        )
    Path(f"{root}.fstab").write_text("\n".join(table) + "\n")
    return root


def _unshare():
    return [need("unshare", "util-linux"), *_AS_ROOT, "--mount", "--pid", "--fork", "--kill-child"]


@functools.cache
def _refusal():
    return subprocess.run([*_unshare(), "--mount-proc", "true"], capture_output=True).stderr


def _need_namespaces():
    if refusal := _refusal():
        unavailable(f"needs root, or unprivileged user namespaces: {refusal.decode().strip()}")
