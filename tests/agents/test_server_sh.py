"""examples/ops/server.sh releases an unmodified Spring Boot jar behind HAProxy."""

import os
import signal
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from drain.processes import EXAMPLES, TOKEN, Load, environment
from drain.test_behind_a_proxy import start_haproxy
from support import spring
from support.agents import built_jar
from support.kubelet import later
from support.programs import free_port, need, wait_for

SCRIPT = EXAMPLES / "ops/server.sh"
SETTINGS = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "K8S_GRACE_TOKEN": TOKEN}


def test_shellcheck_accepts_it():
    subprocess.run([need("shellcheck"), SCRIPT], check=True)


@pytest.mark.parametrize(
    ("words", "token", "message"),
    [
        ("start", TOKEN, "usage"),
        ("start ../x", TOKEN, "usage"),
        ("restart 1", TOKEN, "usage"),
        ("start 1", "", "K8S_GRACE_TOKEN"),
    ],
)
def test_bad_usage_starts_nothing(tmp_path, words, token, message):
    env = SETTINGS | {"K8S_GRACE_TOKEN": token}
    ran = subprocess.run([SCRIPT, *words.split()], env=env, cwd=tmp_path, capture_output=True)
    assert ran.returncode == 2 and message in ran.stderr.decode()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("action", ["stop", "start"])
def test_an_instance_that_it_has_no_pid_for_passes_for_neither_stopped_nor_new(tmp_path, action):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as other:
        later(other.handle_request)
        words = [SCRIPT, action, str(other.server_port)]
        ran = subprocess.run(words, env=SETTINGS, cwd=tmp_path, capture_output=True)
    assert ran.returncode == 1 and b"does not name its process" in ran.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.matrix
def test_a_release_loses_no_request_and_a_plain_sigterm_does(run, tmp_path):
    spring.fat_jar(spring.service(), tmp_path / "app.jar")
    (tmp_path / "k8s-grace-agent.jar").symlink_to(built_jar())
    options = " ".join([*spring.QUICK, f"-Djava.io.tmpdir={tmp_path}"])
    env = environment(**SETTINGS, JAVA_OPTS=options, FALL=2, RISE=1)
    one, two = free_port(), free_port()

    def server(action, port, name=""):
        words = [action, str(port), "--server.address=127.0.0.1", f"--sample.name={name}"]
        return subprocess.run([SCRIPT, *words], env=env, cwd=tmp_path, timeout=400).returncode

    try:
        assert server("start", one, "old one") == server("start", two, "old two") == 0
        assert server("start", one) == 1
        proxy = start_haproxy(run, SimpleNamespace(port=one), SimpleNamespace(port=two))
        for port, name in (one, "new one"), (two, "new two"):
            with Load(proxy.port) as load:
                wait_for(lambda: len(load.answers) == 2, "both instances to answer")
                assert server("stop", port) == server("start", port, name) == 0
            assert load.failures == []
            assert (tmp_path / f"{port}.log").read_text().count("pools closed") == 1

        with Load(proxy.port) as control:  # Spring Boot's own graceful shutdown is on.
            wait_for(lambda: control.answers.keys() == {"new one", "new two"}, "the new release")
            os.kill(int((tmp_path / f"{one}.pid").read_text()), signal.SIGTERM)
            wait_for(lambda: control.failures, "a request to fail")
            wait_for(lambda: server("stop", one) == 0, "the instance to end")
    finally:
        for path in tmp_path.glob("*.pid"):
            subprocess.run(["kill", "-KILL", path.read_text().strip()])
