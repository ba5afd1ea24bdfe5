"""How the Python agent gets into a process, and what the process can see of that."""

import pytest

from agents.python_servers import GUNICORN, GUNICORN_23, UVICORN, PythonPod, ask, program
from agents.samples import cases
from support.kubelet import Pod
from support.programs import free_port
from support.runtimes import python, python_packages

SHOW_SITE = """
import os, sys
print(sys.path, os.environ.get("PYTHONPATH"))
print(getattr(sys.modules.get("sitecustomize", sys), "__file__", "none"))
"""
THEIRS = {
    "none/other.py": "",
    "own/sitecustomize.py": "import os, sys; print(sys.path, os.environ['PYTHONPATH'])",
    "lacking/sitecustomize.py": "import absent",
    "raising/sitecustomize.py": "1 / 0",
}
CHAINING = """
import importlib.machinery, importlib.util, os, sys
sys.path.remove(os.path.dirname(__file__))
spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
spec.loader.exec_module(importlib.util.module_from_spec(spec))
print("theirs went on")
"""
OPENTELEMETRY = (
    "opentelemetry-distro==0.66b2 opentelemetry-instrumentation-flask==0.66b2 flask==3.1.3 "
    + GUNICORN_23
)
DATADOG = "ddtrace==4.16.1"


@pytest.fixture(scope="module")
def shell():
    """Runs a command in a container with the agent, and gives all that it printed."""
    files = THEIRS | {"chaining/sitecustomize.py": CHAINING, "old/gunicorn.py": "print('imported')"}
    with Pod(["sleep", "600"], "python", files=files, ready=False, settings={"delay": 100}) as pod:

        def run(*command):
            done = pod.exec(["env", *command])
            assert done.returncode == 0, done.stderr
            return done.stderr + done.stdout

        run.pod = pod
        yield run


@pytest.mark.parametrize(
    "version", cases({"python": None}, {v: v for v in ("2.7", "3.6", "3.9", "3.13")})
)
def test_the_app_finds_its_path_and_sitecustomize_as_without_the_agent(shell, version):
    settings = [f"PYTHONPATH={shell.pod.home}/{name.split('/')[0]}" for name in THEIRS]
    for setting in ["OTHER=", "PYTHONPATH=:relative:", *settings]:
        command = [setting, python(version), "-B", "-c", SHOW_SITE]
        assert shell(*command) == shell("-u", "LD_PRELOAD", *command)


def test_a_child_gets_the_agent_anew_and_with_no_server_neither_shows_it(shell):
    shell.pod.delete()
    state = shell.pod.path("/k8s-grace/state/web")
    shell.pod.wait_until((state / "order").exists, "the order")
    child = "import gunicorn.workers.gthread, uvicorn, sys, time; time.sleep(0.3); "
    child += "print('_k8s_grace_agent' in sys.modules)"
    script = f"""
import _thread, subprocess, sys
subprocess.run([sys.executable, "-c", {child!r}], check=True)
print(_thread._count(), *sorted(name for name in sys.modules if name.startswith("_k8s")))
"""
    loaded = "_k8s_grace_agent _k8s_grace_agent.imports _k8s_grace_agent.log"
    assert shell(python(), "-c", script) == f"True\n0 {loaded}\n"
    assert not [*state.glob("report.*"), *state.glob("said.*")]


def test_another_agent_can_chain_to_ours(shell):
    theirs = shell.pod.home / "chaining"
    script = "import sys; print('_k8s_grace_agent' in sys.modules, sys.modules['sitecustomize'])"
    path = f"PYTHONPATH={theirs}:/k8s-grace/python"
    assert shell("-u", "LD_PRELOAD", path, python(), "-c", script) == (
        f"theirs went on\nTrue <module 'sitecustomize' from '{theirs}/sitecustomize.py'>\n"
    )


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["2.7", "3.6"])
def test_an_old_python_says_so_only_beside_a_server(shell, version):
    said = shell("PYTHONPATH=old", python(version), "-c", "import gunicorn")
    assert said == "k8s-grace: the agent is off: it needs Python 3.9 or later\nimported\n"


@pytest.mark.matrix
@pytest.mark.parametrize("way", ["launcher", "path"])
def test_opentelemetry_and_the_agent_both_load(way):
    packages = python_packages(OPENTELEMETRY)
    app = (
        "import flask, sample\n"
        "from opentelemetry.trace import get_current_span\n"
        "app = flask.Flask(__name__)\n"
        "app.get('/<_>')(lambda _: str(get_current_span().is_recording()))"
    )
    exporters = {f"OTEL_{kind}_EXPORTER": "none" for kind in ("TRACES", "METRICS", "LOGS")}
    launcher = f"{packages}/bin/opentelemetry-instrument {python()} " * (way == "launcher")
    arguments = f"{launcher}{GUNICORN} --threads 2 traced:app"
    options = program(arguments, None, OPENTELEMETRY, **exporters)()
    if way == "path":  # As its operator injects it.
        entry = packages / "opentelemetry/instrumentation/auto_instrumentation"
        options["env"] = {"PYTHONPATH": f"{entry}:{options['image_env']['PYTHONPATH']}"}
    with PythonPod(lambda: options, files={"traced.py": app}) as pod:
        pod.leave()
        response = ask(pod.connect(), "/traced")
        assert (response.body, response.will_close) == (b"True", True)


@pytest.mark.matrix
@pytest.mark.parametrize("way", ["launcher", "import", "before-ours"])
def test_datadog_and_the_agent_both_load_and_atexit_still_runs(way):
    """Datadog's handler of SIGTERM, which uvicorn calls last, raises the signal again."""
    packages = python_packages(DATADOG)
    app = (
        "import ddtrace.auto\n" * (way == "import")
        + "import sys\nfrom sample import asgi\n"
        + "assert 'ddtrace.bootstrap.preload' in sys.modules"
    )
    off = "INSTRUMENTATION_TELEMETRY REMOTE_CONFIGURATION CRASHTRACKING RUNTIME_METRICS".split()
    quiet = {f"DD_{name}_ENABLED": "false" for name in off}
    quiet |= {"DD_TRACE_AGENT_URL": f"http://127.0.0.1:{free_port()}", "DD_AGENT_HOST": "127.0.0.1"}
    launcher = f"{packages}/bin/ddtrace-run {python()} " * (way == "launcher")
    options = program(f"{launcher}{UVICORN} traced:asgi", None, DATADOG, **quiet)()
    if way == "before-ours":  # As when its own preloaded library acts after our loader.
        path = (
            f"{packages}/ddtrace/bootstrap:/k8s-grace/python:{options['image_env']['PYTHONPATH']}"
        )
        options["command"][:0] = ["env", "-u", "LD_PRELOAD", f"PYTHONPATH={path}"]
    with PythonPod(lambda: options, delay=1, files={"traced.py": app}) as pod:
        pod.get("/at-exit?mark=exited")
        assert pod.delete().result().status == 0
        assert pod.states == ["leaving", "draining", "stopped"]
        assert (pod.home / "exited").exists()
