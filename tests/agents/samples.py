"""Quick and slow cases, and a command in a stand-in for its container."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from drain.processes import Process
from support.agents import Volume
from support.programs import need, unavailable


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


class Pod:
    """A volume with one runtime's agent, and the containers that start on it."""

    def __init__(self, run, runtime):
        self._run = run
        self.volume = Volume(run.new_directory(), runtime)

    def start(self, command, port=None, agent=True, env=(), pid_1=False):
        directory = self._run.new_directory()
        variables = (self.volume.env if agent else {}) | {"PORT": port} | dict(env)
        command = as_pid_1(command) if pid_1 else command
        return self._run(command, port, Container, directory, env=variables, cwd=directory)

    def hook(self, app, delay=1, drain=30, **env):
        command = self.volume.hook_command(delay, drain)
        if app.first_pid != app.pid:
            user = ["--user", "--preserve-credentials"] if os.geteuid() else []
            command = ["nsenter", f"--target={app.first_pid}", *user, "--pid", "--mount", *command]
        return self._run(command, env=self.volume.env | env)
