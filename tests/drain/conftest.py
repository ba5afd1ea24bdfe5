import itertools
import json
import os
import re

import pytest

from drain.nacos import nacos, own_network  # noqa: F401
from drain.processes import HERE, TOKEN, Process, Sample
from support.programs import free_port, need, ours

SERVERS = {
    "uvicorn": "uvicorn --port {port} --no-access-log",
    "asyncio": "uvicorn --port {port} --no-access-log --loop asyncio --http h11",
    "workers": "uvicorn --port {port} --no-access-log --workers 2",
    "gunicorn": "gunicorn -b 127.0.0.1:{port} -k uvicorn_worker.UvicornWorker -w 2",
    "gunicorn-asgi": "gunicorn -b 127.0.0.1:{port} -k asgi",
}


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if re.match("K8S_GRACE_(?!TEST_)", name)]:
        monkeypatch.delenv(name)


@pytest.fixture
def run(tmp_path):
    """Start a program. It is killed after the test, and its log is shown if that fails."""
    started, numbers = [], itertools.count()

    def new_directory():
        directory = tmp_path / f"process-{next(numbers)}"
        directory.mkdir()
        return directory

    def run(command, port=None, kind=Process, directory=None, **options):
        started.append(kind(command, directory or new_directory(), port, **options))
        return started[-1]

    run.new_directory = new_directory
    yield run
    for process in started:
        process.kill()
        print(f"--- {process.popen.args}\n{process.log[-6000:]}")


@pytest.fixture
def sample(run, tmp_path):
    """Start sample_app.py. All instances in a test share one TMPDIR, as on one host."""
    (tmp_path / "tmp").mkdir()

    def start(server="uvicorn", *arguments, port=None, flags=(), env=(), ready=True, **options):
        port, directory = port or free_port(), run.new_directory()
        for name in flags:
            (directory / name).touch()
        program, *words = SERVERS[server].format(port=port).split()
        variables = {
            "SAMPLE": json.dumps({"delay": 0, "token": TOKEN} | options),
            "EVENTS": directory / "events",
            "PORT": port,
            "PYTHONPATH": HERE,
            "TMPDIR": tmp_path / "tmp",
            "HOME": directory,  # gunicorn keeps a control socket there.
            "XDG_RUNTIME_DIR": directory,
        }
        command = [ours(program), *words, *arguments, "sample_app:app"]
        app = run(command, port, Sample, directory, env=variables | dict(env), cwd=directory)
        if ready:
            app.wait_status(200, "/work" if options.get("bare") else "/ops/v1/check")
            if server in ("workers", "gunicorn"):
                app.wait_log("Application startup complete", 2)
        return app

    return start


@pytest.fixture
def nginx(run):
    """Start nginx around the contents of an http block."""

    def start(http, port, program=None):
        directory = run.new_directory()
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (directory / "nginx.conf").write_text(
            f"daemon off; pid nginx.pid; events {{}} http {{ access_log off; {temporary}\n{http} }}"
        )
        command = [program or need("nginx"), "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
        return run(command, port, directory=directory)

    return start
