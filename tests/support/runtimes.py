"""Node and Python in several versions, and stock apps with their packages, each installed once."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import ROOT
from .agents import cached
from .programs import conda_bin, need, unavailable

APPS = ROOT / "tests/agents/apps"
QUIET_NODE = {"npm_config_update_notifier": "false", "NEXT_TELEMETRY_DISABLED": "1"}


def _from_conda_forge(program, package, version):
    directory = conda_bin(f"{program}-{version}", f"{package}={version}")
    if not directory:
        unavailable(f"needs micromamba, to install {package} {version}")
    return str(directory / program)


def node(version=None):
    """The path of Node: the one on PATH, or a major version."""
    return _from_conda_forge("node", "nodejs", version) if version else need("node", "nodejs")


def python(version=None):
    """The path of Python: the one that runs the tests, or a version such as "3.9"."""
    return _from_conda_forge("python", "python", version) if version else sys.executable


def node_app(name):
    return node_project(APPS / "node" / name)


def node_project(directory):
    """A copy of it with its node_modules, built if it has a build script."""
    npm = need("npm")

    def build(source, out):
        shutil.copytree(source, out, dirs_exist_ok=True)
        install = ["install", "--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts"]
        for words in install, ["run", "build", "--if-present"]:
            subprocess.run([npm, *words], cwd=out, env=os.environ | QUIET_NODE, check=True)

    return cached(f"node-{directory.name}", directory, build)


def node_routes(kind, version=None):
    """The arguments of a Pod that serves the routes which a sleep and an agent are compared on."""
    return {
        "command": [node(version), APPS / "node/routes.cjs", kind],
        "image_env": {"NODE_PATH": node_app("neighbours") / "node_modules"},
    }


@functools.cache
def certificate():
    """A key and its certificate for localhost and web, as one PEM text."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    names = "-subj /CN=localhost -addext subjectAltName=DNS:localhost,DNS:web -keyout - -out -"
    command = [need("openssl"), *request.split(), *names.split()]
    return subprocess.run(command, capture_output=True, check=True, text=True).stdout


def _pip_install(interpreter, target, *arguments):
    install = [interpreter, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*install, "--no-warn-conflicts", "--target", target, *arguments], check=True)


def python_packages(requirements, version=None):
    """A directory for PYTHONPATH with these packages, which are separated by spaces."""
    interpreter = python(version)
    with tempfile.TemporaryDirectory() as wanted:
        Path(wanted, "wanted").write_text(f"{version or sys.version} {requirements}")
        return cached(
            "python-packages",
            Path(wanted),
            lambda _, out: _pip_install(interpreter, out, *requirements.split()),
        )


def flask_app():
    """Run `python -m gunicorn --threads 8 -b HOST:PORT app:app` there."""
    return python_project("flask")


def python_project(name):
    """A copy of a sample app with its packages beside it, for Python 3.11."""

    def build(source, out):
        shutil.copytree(source, out, dirs_exist_ok=True)
        wheels = ["--python-version=3.11", "--only-binary=:all:"]
        _pip_install(sys.executable, out, *wheels, "--requirement", source / "requirements.txt")

    return cached(f"python-{name}", APPS / "python" / name, build)
