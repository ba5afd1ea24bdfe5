"""The delay that the hook works out, with real processes. Seconds are scaled down by settings."""

import os
import sys
import time

import pytest

from k8s_grace_engine.base.settings import Settings
from support.agents import Volume
from support.kubelet import Pod, later
from support.programs import wait_for


@pytest.fixture
def volume(tmp_path):
    return Volume(tmp_path, "node")


def state(volume):
    path = volume.state / "order"
    return path.read_text().partition(" ")[0] if path.exists() else ""


def waited(volume, run, flags, report="", arrival="", seconds=3, **env):
    """How long the hook stays `leaving`, with this test for its agent."""
    began = time.monotonic()
    hook = run([*volume.hook_command(1, 5), *flags.split()], env=volume.env | env)
    wait_for(lambda: state(volume), "the first order")
    (volume.state / f"report.{os.getpid()}").write_text(f"state=draining busy=0 {report}")
    (volume.state / "said.leaving").touch()
    while state(volume) == "leaving":
        if arrival and time.monotonic() < began + seconds:
            with (volume.state / "arrivals").open("a") as arrivals:
                print(time.time(), arrival, file=arrivals)
        time.sleep(0.05)
    assert hook.wait() == 0
    assert ("the registry's callers may go on" in hook.log) == ("lag=600" in report)
    assert ('the last for "/" from "Poller/1"' in hook.log) == ("Poller" in arrival)
    return float(volume.message.read_text().partition("waited=")[2].split()[0])


def test_it_serves_on_while_requests_come_and_says_when_the_last_did(volume, run):
    assert waited(volume, run, "--max-delay=600 --quiet=2", arrival="/pay curl/8") >= 3
    assert "last-request=" in volume.message.read_text()


def test_the_drill_is_a_caller_whatever_path_it_asks_for(volume, run):
    waited(volume, run, "", arrival="/healthz k8s-grace-drill")
    assert "last-request=" in volume.message.read_text()


def test_it_waits_for_a_registry_but_no_longer_than_the_cap(volume, run):
    assert 2 <= waited(volume, run, "--max-delay=2", "lag=600") < 60


def test_at_the_cap_it_names_the_caller_that_kept_it(volume, run):
    flags, own = "--max-delay=2 --quiet=600", {"K8S_GRACE_CHECK_PATHS": "/ curl/"}
    assert waited(volume, run, flags, arrival="/ Poller/1", **own) >= 2


@pytest.mark.parametrize(
    ("flags", "report", "arrival", "env"),
    [
        ("--quiet=600", "", "/pay ELB-HealthChecker/2.0", {}),
        ("--quiet=600", "", "/grpc.health.v1.Health/Check grpc_health_probe grpc-go/1", {}),
        ("--quiet=600", "", "/api/v1/health curl/8", {}),
        ("--quiet=600", "", "/ curl/8", {"K8S_GRACE_CHECK_PATHS": "/ curl/"}),
        ("--quiet=600", "", "/up curl/8", {"K8S_GRACE_CHECK_PATHS": "/a,/up"}),
        ("--quiet=600", "fixed=1", "/pay curl/8", {}),
        ("", "", "/pay curl/8", {}),
        ("--quiet=600", "lag=600", "/pay curl/8", {"K8S_GRACE_DELAY": "1"}),
    ],
)
def test_what_does_not_prolong_it(volume, run, flags, report, arrival, env):
    assert waited(volume, run, f"--max-delay=40 {flags}", report, arrival, 40, **env) < 30


def test_a_sidecars_hook_adds_what_the_app_added(volume, run):
    beside = volume.env | {"K8S_GRACE_AGENT_DIR": volume.state.with_name("proxy")}
    began = time.monotonic()
    sidecar = run([volume.path / "hook", "follow", "--delay=3"], env=beside)
    waited(volume, run, "--max-delay=600", "lag=3")
    assert sidecar.wait() == 0 and 5 <= time.monotonic() - began < 60


UNWELL = """
const server = require("http").createServer(({ url }, reply) => {
  if (url === "/alive") %s;
  else reply.end();
});
server.listen(process.env.PORT, "127.0.0.1");
process.on("SIGTERM", () => setTimeout(process.exit, 2500));
"""


@pytest.mark.parametrize(
    ("answer", "is_restart"),
    [
        ("reply.writeHead(503).end()", True),
        pytest.param("return", True, marks=pytest.mark.matrix),
        pytest.param("reply.end()", False, marks=pytest.mark.matrix),
    ],
)
def test_a_restart_waits_for_no_caller_so_that_the_app_has_time_to_shut_down(answer, is_restart):
    command, flags = ["node", "-e", UNWELL % answer], Settings(delay=1)
    probe = {"livenessProbe": {"httpGet": {"path": "/alive", "port": "http"}}}
    with Pod(command, "node", settings={}, container=probe, flags=flags) as pod:
        stop = pod.delete(grace=10)
        while not pod.signalled.wait(0.2):
            pod.get()
        assert stop.result().status == (0 if is_restart else 137)
        assert ("taken for a restart" in pod.log) == is_restart


def test_a_drain_that_runs_out_takes_nothing_from_the_apps_time_after_sigterm():
    command, flags = ["node", "-e", UNWELL % "return"], Settings(delay=1, drain=2, margin=1)
    with Pod(command, "node", settings={}, grace=4, flags=flags) as pod:
        later(lambda: pod.get("/alive"))
        stop = pod.delete().result()
        assert (stop.hook >= 3, stop.status) == (True, 0)


REAPER = """
import os, signal, subprocess
server = subprocess.Popen(["busybox", "httpd", "-f", "-p", "127.0.0.1:" + os.environ["PORT"]])
signal.signal(signal.SIGTERM, lambda *_: server.terminate())
try:
    while True:
        os.wait()
except ChildProcessError:
    pass
"""


def test_a_first_process_that_waits_for_all_its_children_does_not_wait_for_ours():
    command = [sys.executable, "-c", REAPER]
    with Pod(command, "python", settings={}, grace=5, flags=Settings(delay=1, drain=1)) as pod:
        assert pod.delete().result().status == 0


SERVER = 'require("net").createServer().listen(process.env.PORT, "127.0.0.1")'


@pytest.mark.parametrize(
    "script",
    [
        f"node -e '{SERVER}'; echo never",
        f"exec node -e 'process.on(\"SIGTERM\", () => 0); {SERVER}'",
        f"exec env -u LD_PRELOAD node -e '{SERVER}'",
        "while true; do busybox httpd -f -p 127.0.0.1:$PORT; done",
    ],
)
def test_a_container_that_ignores_sigterm_ends_with_its_usual_grace_period(script):
    flags = Settings(delay=1, drain=1, margin=1)
    with Pod(["bash", "-c", script], "auto", settings={}, grace=3, flags=flags) as pod:
        assert pod.admitted.grace == 4 + 119
        stop = pod.delete().result()
        assert 4 <= stop.seconds < 60 and stop.status == 137
