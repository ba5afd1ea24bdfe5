"""What is particular to the Python agent."""

import signal
import socket
import subprocess
import sys
import tarfile
import time

import pytest

from agents.samples import (
    GUNICORN_23,
    NEWEST,
    ask,
    assert_still_waiting,
    cases,
    gunicorn,
    uvicorn,
)
from support import ROOT
from support.programs import unavailable
from support.runtimes import APPS, python, python_packages

VERSIONS = cases({"python": None}, {"python3.9": "3.9", "python3.13": "3.13"})
OPENTELEMETRY = (
    "opentelemetry-distro==0.66b2 opentelemetry-instrumentation-flask==0.66b2 flask==3.1.3 "
    + GUNICORN_23
)
NO_EXPORTERS = {f"OTEL_{kind}_EXPORTER": "none" for kind in ("TRACES", "METRICS", "LOGS")}
RELEASE = "86555ad"
SHOW_SITE = """
import sys
print(sys.path, getattr(sys.modules.get("sitecustomize", sys), "__file__", "none"))
"""


@pytest.fixture
def pod(new_pod):
    return new_pod("python")


def start_signals(pod, way, version=None, **options):
    app = pod.start([python(version), APPS / "python/signals.py", way], **options)
    app.wait_log("ready")
    return app


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("way", "status", "said"),
    [
        ("none", 143, []),
        ("restored", 143, []),
        ("forks", 143, []),
        ("handler", 7, []),
        ("loop", 7, []),
        ("raises", 143, ["cleaned up"]),
    ],
)
def test_sigterm_for_pid_1(pod, version, way, status, said):
    app = start_signals(pod, way, version, pid_1=True)
    app.signal()
    assert app.wait() == status
    assert app.log.splitlines() == ["ready", *said]


def test_without_the_agent_pid_1_ignores_sigterm(pod):
    app = start_signals(pod, "none", pid_1=True, agent=False)
    app.signal()
    time.sleep(0.3)
    assert app.popen.poll() is None


def test_any_other_process_still_dies_of_the_signal_itself(pod):
    app = start_signals(pod, "none")
    app.signal()
    assert app.wait() == -signal.SIGTERM


@pytest.mark.parametrize("agent", cases({"agent": True}, {"control": False}))
@pytest.mark.parametrize("pid_1", cases({"pid-1": True}, {"not-pid-1": False}))
def test_uvicorn_ends_as_it_does_without_the_agent(pod, tmp_path, agent, pid_1):
    (tmp_path / "tidy.py").write_text(
        "import atexit\nfrom sample import asgi\natexit.register(print, 'atexit ran')"
    )
    app = pod.serve(uvicorn(app="tidy:asgi"), path=[tmp_path], agent=agent, pid_1=pid_1)
    app.signal()
    ending = (app.wait(), "atexit ran" in app.log)
    assert ending == ((0, True) if pid_1 else (-signal.SIGTERM, False))


def test_the_hook_waits_for_the_queue_behind_a_sync_worker(pod):
    app = pod.serve(gunicorn(""))
    held = pod.begin(app, "/held")
    queue = [pod.connect(app) for _ in range(20)]
    for connection in queue:
        connection.request("GET", "/work")
    hook = pod.hook(app, delay=0.3)
    assert_still_waiting(app, hook)
    app.release()
    assert hook.wait() == 0
    app.kill()
    assert {connection.getresponse().read() for connection in [held, *queue]} == {b"done"}


@pytest.mark.parametrize(
    "server",
    cases(
        {"sync": gunicorn("")},
        {
            "gthread": gunicorn("--threads 2"),
            "gthread23": gunicorn("--threads 2", None, GUNICORN_23),
        },
    ),
)
def test_an_idle_connection_does_not_hold_gunicorn_open(pod, server):
    app = pod.serve(server._replace(arguments=f"{server.arguments} --graceful-timeout 600"))
    idle = pod.connect(app)
    assert pod.hook(app, delay=0.3).wait() == 0
    assert idle.sock.recv(1) == b""
    app.signal()
    assert app.wait() == 0
    assert app.states == ["leaving", "draining", "stopped"]


@pytest.mark.matrix
def test_a_retired_connection_is_not_reset_over_a_body_that_the_app_left_unread(pod):
    app = pod.serve(gunicorn("--threads 2", None, GUNICORN_23))
    pod.paused_hook(app)
    connection = pod.connect(app)
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    connection.request("POST", "/big", bytes(30_000))
    assert connection.getresponse().read() == bytes(32 << 20)


@pytest.mark.parametrize("protocol", ["h11", "httptools"])
def test_uvicorn_keeps_a_connection_whose_body_is_still_arriving(pod, protocol):
    app = pod.serve(uvicorn(f"--http {protocol}"))
    pod.paused_hook(app)
    connection = pod.connect(app)
    connection.request("POST", "/", bytes(8 << 20))
    assert connection.getresponse().read() == b"done"
    assert ask(connection, "/").will_close


def test_gunicorns_master_does_not_watch(pod):
    app = pod.serve(gunicorn("--preload", workers=2)._replace(workers=1))
    pod.hook(app, delay=600)
    pod.wait_busy(2)
    assert not (pod.volume.state / f"busy.{app.pid}").exists()


def test_an_unknown_worker_is_one_line_however_many_there_are(pod):
    app = pod.serve(gunicorn("-k asgi", workers=2, app="sample:asgi"))
    hook = pod.hook(app, delay=0)
    assert hook.wait() == 0
    assert "no agent answered" in hook.log
    assert not ask(pod.connect(app), "/").will_close
    worker = "gunicorn.workers.gasgi.ASGIWorker"
    assert app.lines == [f"the agent is off: it does not know the gunicorn worker {worker}"]


@pytest.mark.matrix
def test_an_unknown_version_is_one_line(pod, tmp_path):
    settings = tmp_path / "settings.py"
    settings.write_text("from gunicorn.http.wsgi import Response\ndel Response.force_close")
    app = pod.serve(gunicorn(f"--threads 2 -c {settings}", None, GUNICORN_23, workers=2))
    assert app.lines == ["the agent is off: it does not know gunicorn 23.0.0"]


@pytest.mark.matrix
def test_an_unknown_uvicorn_protocol_is_one_line(pod, tmp_path):
    (tmp_path / "own.py").write_text(
        "from uvicorn.protocols.http.h11_impl import H11Protocol\n"
        "def protocol(**arguments): return H11Protocol(**arguments)"
    )
    app = pod.serve(uvicorn("--http own:protocol"), path=[tmp_path])
    hook = pod.hook(app, delay=0)
    assert hook.wait() == 0
    assert "no agent answered" in hook.log
    assert not ask(pod.connect(app), "/").will_close
    (line,) = app.lines
    assert line.startswith("the agent is off: it does not know the uvicorn protocol")


@pytest.mark.matrix
def test_gevent_may_patch_the_standard_library_before_gunicorn_forks(pod, tmp_path):
    settings = tmp_path / "settings.py"
    settings.write_text("import gevent.monkey\ngevent.monkey.patch_all()")
    app = pod.serve(gunicorn(f"-k gevent -c {settings}", "3.13", NEWEST))
    hook = pod.paused_hook(app)
    assert ask(pod.connect(app), "/").will_close
    hook.signal(signal.SIGCONT)
    app.wait_log("stopped: nothing is in flight")
    assert app.states == ["leaving", "draining", "stopped"]


def test_other_processes_print_nothing_and_write_nothing_while_the_hook_runs(pod):
    pod.hook(pod.start(["sleep", "600"]), delay=600)
    child = "import gunicorn.workers.gthread, uvicorn, time; time.sleep(0.3)"
    script = (
        f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}], check=True)"
    )
    assert pod.output([python(), "-c", script]) == ""
    assert {path.stem for path in pod.volume.state.iterdir()} == {"order"}


@pytest.mark.parametrize(
    "version", [*VERSIONS, *cases({}, {"python2.7": "2.7", "python3.6": "3.6"})]
)
@pytest.mark.parametrize(
    "theirs",
    [None, "import sys; print(sys.path)", "import absent", "1 / 0"],
    ids=["none", "own", "lacking", "raising"],
)
def test_the_app_finds_its_path_and_sitecustomize_as_without_the_agent(
    pod, tmp_path, version, theirs
):
    if theirs:
        (tmp_path / "sitecustomize.py").write_text(theirs)
    command = [python(version), "-B", "-c", SHOW_SITE]
    expected = pod.output(command, path=[tmp_path], agent=False)
    assert pod.output(command, path=[tmp_path, "$(PYTHONPATH)"]) == expected


def test_another_agent_can_chain_to_ours(pod, tmp_path):
    ours = pod.volume.env["PYTHONPATH"]
    (tmp_path / "sitecustomize.py").write_text(
        "import importlib.machinery, importlib.util, sys\n"
        f"sys.path.remove({str(tmp_path)!r})\n"
        "spec = importlib.machinery.PathFinder.find_spec('sitecustomize')\n"
        "spec.loader.exec_module(importlib.util.module_from_spec(spec))\n"
        "print('theirs went on')"
    )
    script = "import sys; print('_k8s_grace_agent' in sys.modules, sys.modules['sitecustomize'])"
    said = pod.output([python(), "-c", script], env={"PYTHONPATH": f"{tmp_path}:{ours}"})
    assert (
        said
        == f"theirs went on\nTrue <module 'sitecustomize' from '{tmp_path}/sitecustomize.py'>\n"
    )


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["2.7", "3.6"])
def test_an_old_python_says_so_only_beside_a_server(pod, tmp_path, version):
    (tmp_path / "gunicorn.py").write_text("print('imported')")
    said = pod.output([python(version), "-c", "import gunicorn"], path=[tmp_path])
    assert said == "k8s-grace: the agent is off: it needs Python 3.9 or later\nimported\n"


@pytest.mark.matrix
@pytest.mark.parametrize("launcher", [True, False], ids=["opentelemetry-instrument", "path"])
def test_opentelemetry_and_the_agent_both_load(pod, tmp_path, launcher):
    packages = python_packages(OPENTELEMETRY)
    (tmp_path / "traced.py").write_text(
        "import flask, sample\n"
        "from opentelemetry.trace import get_current_span\n"
        "app = flask.Flask(__name__)\n"
        "app.get('/<_>')(lambda _: str(get_current_span().is_recording()))"
    )
    server = gunicorn("--threads 2", None, OPENTELEMETRY, app="traced:app")
    if launcher:
        instrument = [sys.executable, packages / "bin/opentelemetry-instrument"]
        options = {"wrap": lambda command: [*instrument, *command], "path": [tmp_path]}
    else:
        options = {
            "path": [packages / "opentelemetry/instrumentation/auto_instrumentation", tmp_path]
        }
    app = pod.serve(server, env=NO_EXPORTERS, **options)
    pod.paused_hook(app)
    response = ask(pod.connect(app), "/traced")
    assert (response.body, response.will_close) == (b"True", True)


def released_drain(directory):
    archive = directory / "drain.tar"
    command = ["git", "archive", f"--output={archive}", f"{RELEASE}:drain"]
    if subprocess.run(command, cwd=ROOT, capture_output=True).returncode:
        unavailable("needs the repository's history")
    with tarfile.open(archive) as files:
        files.extractall(directory, filter="data")
    return directory


@pytest.mark.parametrize(
    "case",
    cases(
        {"uvicorn": (uvicorn(app="drained:app"), False)},
        {
            "released": (uvicorn(app="drained:app"), True),
            "released-workers": (uvicorn(workers=2, app="drained:app"), True),
            "gunicorn": (
                gunicorn("-k uvicorn_worker.UvicornWorker", workers=2, app="drained:app"),
                False,
            ),
        },
    ),
)
def test_an_app_with_drain_waits_once(pod, tmp_path, case):
    server, released = case
    path = [released_drain(tmp_path)] if released else []
    # Only the app has this variable, so a second wait would outlast the test.
    app = pod.serve(server, path=path, env={"K8S_GRACE_DELAY": 600})
    app.wait_log("Application startup complete", server.workers)
    app.wait_status(200, "/healthz/ready")
    held = pod.begin(app, "/held")
    hook = pod.hook(app, delay=1)
    app.wait_status(503, "/healthz/ready")
    assert_still_waiting(app, hook)
    app.release()
    assert held.getresponse().read() == b"done"
    assert hook.wait() == 0
    assert (app.directory / "drained").exists()
    assert not (app.directory / "unused-drained").exists()
    app.signal()
    app.wait()
    assert app.log.count("Application shutdown complete") == server.workers
    assert app.states == ["leaving", "draining", "stopped"]


def test_a_longer_delay_that_drain_was_given_is_not_shortened(pod):
    app = pod.serve(uvicorn(app="drained:app"), env={"OWN_DELAY": "10m"})
    hook = pod.hook(app, delay=0.3)
    assert_still_waiting(app, hook)
    assert (app.status("/healthz/ready"), app.status("/work")) == (503, 200)
