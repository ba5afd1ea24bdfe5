"""The real programs that tests run: ours, and those of others."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from filelock import FileLock

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "k8s-grace"
FROM_CONDA_FORGE = {
    "actionlint": "actionlint",
    "consul": "consul",
    "helm": "kubernetes-helm",
    "helmfile": "helmfile",
    "kustomize": "kustomize",
    "shellcheck": "shellcheck",
    "traefik": "traefik",
}


def ours(command):
    """The path of one of this project's commands, in the environment under test."""
    return str(Path(sys.executable).with_name(command))


def unavailable(message):
    """Skip the test, except in CI, where a missing program must not pass for a green run."""
    if os.environ.get("CI") == "true":
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


def conda_bin(name, *packages):
    """The bin directory of a cached conda-forge environment; None without micromamba."""
    prefix = CACHE / name
    done = prefix / ".complete"
    if not done.exists():
        if not shutil.which("micromamba"):
            return None
        CACHE.mkdir(parents=True, exist_ok=True)
        with FileLock(CACHE / "install.lock"):
            if not done.exists():
                create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
                subprocess.run([*create, "--prefix", prefix, *packages], check=True)
                done.touch()
    return prefix / "bin"


def need(program, debian_package=None):
    """The path of somebody else's program, installed from conda-forge where that is possible."""
    if found := shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin"):
        return found
    if package := FROM_CONDA_FORGE.get(program):
        if directory := conda_bin(program, package):
            return str(directory / program)
        return unavailable(f"needs {program} on PATH, or micromamba to install it")
    return unavailable(f"needs {program}: apt-get install {debian_package or program}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as held:
        return held.getsockname()[1]


def wait_for(condition, what, seconds=60):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value
