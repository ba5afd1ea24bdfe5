"""Unmodified Spring Boot apps on each server, with the Java agent and the real hook."""

import socket

import pytest

from agents.samples import cases
from support import spring
from support.agents import Volume
from support.spring import READINESS, agent_lines, answer, hold, launch, post, ready

KEPT, RETIRED = (200, False), (200, True)


@pytest.fixture
def volume(tmp_path):
    return Volume(tmp_path, "java")


# test_java_callers.py has the other pairs of a release and a server.
LIVES = cases(
    {"tomcat-3": (3, "tomcat")},
    {"netty-2": (2, "netty"), "jetty-4": (4, "jetty")},
)


@pytest.mark.parametrize("life", LIVES)
def test_a_whole_life(run, leave, volume, life):
    boot, server = life
    sample = spring.app("Service", server, boot=boot)
    patient = {"server.tomcat.keep-alive-timeout": "10m", "spring.mvc.async.request-timeout": "10m"}
    patient |= {"server.jetty.connection-idle-timeout": "10m"}
    app = ready(launch(run, sample, patient, volume.env, java=spring.java_for(boot)))

    idle, used = post(app), post(app)
    assert (answer(idle), answer(used)) == (KEPT, KEPT)
    early, gate = hold(app)
    assert (agent_lines(app), list(volume.state.glob("report.*"))) == ([], [])

    # A hook that never gets past leaving, so that nothing here depends on the time.
    hook = leave(volume, delay=600)
    app.wait_log("k8s-grace: leaving")
    app.wait_status(503, READINESS)
    assert answer(post(app, connection=used)) == RETIRED
    assert answer(post(app)) == RETIRED
    assert app.status("/actuator/health/liveness") == 200
    with socket.create_connection(("127.0.0.1", app.port), 60) as asking:
        asking.sendall(b"POST /work HTTP/1.1\r\nHost: a\r\nContent-Type: a/b\r\n")
        asking.sendall(b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")
        interim = asking.recv(4096)
        assert interim.startswith(b"HTTP/1.1 100") and b"close" not in interim
        asking.sendall(b"{}")
        assert b"connection: close" in asking.makefile("rb").read().lower()  # to its end
    hook.kill()

    def outlasts_a_hook():
        assert leave(volume, delay=0, drain=1).wait() == 0
        app.wait_until(lambda: agent_lines(app)[-1].startswith("stopped"), "the last line")
        return "still in flight" in agent_lines(app)[-1]

    assert outlasts_a_hook()
    assert idle.sock.recv(1) == b""
    gate.touch()
    assert answer(early) == RETIRED

    unread = post(app, "/large")
    unread.sock.recv(1, socket.MSG_PEEK)
    assert outlasts_a_hook()
    assert answer(unread) == RETIRED

    last, gate = hold(app, "/held-async" if server == "netty" else "/held")
    with socket.create_connection(("127.0.0.1", app.port)):  # open, and never used
        hook = leave(volume, delay=0, drain=600)
        app.wait_log("k8s-grace: draining: waiting at most 600 s")
        assert hook.popen.poll() is None
        gate.touch()
        assert answer(last) == RETIRED
        assert (hook.wait(), hook.log) == (0, "")

    app.signal()
    app.wait(60)
    assert "pools closed" in app.log
    states = [line.partition(":")[0] for line in agent_lines(app)]
    assert states == ["leaving", *["leaving", "draining", "stopped"] * 3]
    assert "still in flight" not in agent_lines(app)[-1]


@pytest.mark.matrix
def test_a_fat_jar_that_finishes_starting_as_it_leaves_stays_refusing(run, leave, volume, tmp_path):
    warm = tmp_path / "warm"
    settings = {"sample.warm-until": warm, "spring.main.register-shutdown-hook": "false"}
    settings |= {"logging.level.org.springframework.boot.availability": "debug"}
    packed = spring.fat_jar(spring.service(), tmp_path / "app.jar")
    leave(volume, delay=600)
    app = launch(run, packed, settings, volume.env)
    app.wait_log(f"waiting for {warm}")
    app.wait_log("k8s-grace: leaving")
    warm.touch()
    app.wait_log("ReadinessState changed from ACCEPTING_TRAFFIC to REFUSING_TRAFFIC")
    assert (app.status(READINESS), answer(post(app))) == (503, RETIRED)
