"""What the Java agent does for callers, beyond the shapes of the suite against_a_sleep."""

import socket
import time
from contextlib import ExitStack
from http.client import HTTPConnection

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from agents.against_a_sleep.http2 import Connection
from agents.samples import cases
from drain.processes import fetch
from support import spring
from support.agents import Volume
from support.kubelet import later
from support.programs import free_port, wait_for
from support.spring import answer, post, report


@pytest.fixture
def volume(tmp_path):
    return Volume(tmp_path, "java")


@pytest.fixture
def start(run, volume):
    def start(server, boot=3, **env):
        home = run.new_directory()
        env |= volume.env | {"HOME": home}
        if server == "servlet":
            port = free_port()
            command = [*spring.app("Plain", "tomcat").command(), port]
            app = run(command, port, directory=home, env=env, cwd=home)
        else:
            app = spring.launch(
                run, spring.reactive(server, boot), spring.REACTIVE, env, java=spring.java_for(boot)
            )
        app.home = home
        return spring.ready(app, "/work")

    return start


def http2(app):
    return Connection(socket.create_connection(("127.0.0.1", app.port)))


def events(app, path="/events", method="GET"):
    connection = HTTPConnection("127.0.0.1", app.port, timeout=60)
    connection.request(method, path)
    return connection.getresponse()


def websocket(app):
    return connect(f"ws://127.0.0.1:{app.port}/socket", proxy=None)


def until_closed(peer):
    """The messages that still come, the close code, and when that came."""
    messages = []
    try:
        while True:
            messages.append(peer.recv(60))
    except ConnectionClosed as closed:
        return messages, closed.rcvd and closed.rcvd.code, time.monotonic()


# The suite against_a_sleep has Spring Boot 3's servers.
RELEASES = cases(
    {"servlet": ("servlet", 3)},
    {f"{name}-{boot}": (name, boot) for name in ("tomcat", "netty", "jetty") for boot in (2, 4)}
    | {"jetty-3.1": ("jetty", 3.1)},
)


@pytest.mark.parametrize("release", RELEASES)
def test_arrivals_and_the_end_of_each_kind_of_connection(start, leave, volume, release):
    server, boot = release
    app = start(server, boot, K8S_GRACE_WEBSOCKET_NOTICE="go")
    sends_fragments = server in ("servlet", "netty")
    with ExitStack() as stack:
        old, idle, idle_http2 = post(app), post(app), http2(app)
        assert answer(old) == answer(idle) == (200, False)
        idle_http2.get("/work").result(60)
        over_http1, over_http2 = events(app), http2(app).get("/events?mark=gone")
        peers = [stack.enter_context(websocket(app)) for _ in range(12)]
        halved = stack.enter_context(websocket(app))

        arrivals = spring.leave_without_a_hook(app, volume)
        wait_for(lambda: app.status("/probe") and arrivals.read_text(), "a first arrival")
        assert answer(post(app, "/own", old)) == (200, True)
        fetch(app.port, "/new?secret=1", headers={"User-Agent": "a\tbrowser " + "x" * 300})
        twice = http2(app)
        for path in "/first", "/second":
            twice.get(path).result(60)
        lines = [line for line in arrivals.read_text().splitlines() if "/probe" not in line]
        noted = [line.partition(" ")[2] for line in lines]
        assert noted == ["/new abrowser " + "x" * 190, "/first "]
        assert abs(float(lines[0].split()[0]) - time.time()) < 60

        last = events(app, "/stream?ms=100", "POST")
        assert (last.will_close, last.chunked, last.read()) == (True, True, b"done")

        if sends_fragments:
            halved.send("halves")
            wait_for((app.home / "half").exists, "the first fragment")
        hook = leave(volume, delay=0, drain=600)
        ends = [future.result() for future in [later(lambda p=p: until_closed(p)) for p in peers]]
        assert {(*messages, code) for messages, code, _ in ends} == {("go", 1012)}
        assert max(end[2] for end in ends) - min(end[2] for end in ends) > 0.5
        assert over_http2.result(60)[1].startswith(b"data: tick")
        assert over_http1.read().startswith(b"data: tick")
        assert idle_http2.told_to_go.wait(60) and idle.sock.recv(1) == b""
        wait_for((app.home / "gone").exists, "the handler's end")
        if sends_fragments:
            time.sleep(0.5)  # Its own moment may have been the last.
            assert hook.popen.poll() is None
            (app.home / "rest").touch()
            assert until_closed(halved)[:2] == (["first, second", "go"], 1012)
        assert hook.wait() == 0
    assert "k8s-grace: cannot" not in app.log


JAVA_CLIENT = [("user-agent", "Java-http-client/17.0.15")]


def test_kept_streams_and_a_client_that_a_goaway_would_fail(start, leave, volume):
    app = start("servlet", K8S_GRACE_STREAMS="keep")
    stream = events(app)
    with websocket(app) as peer:
        hook = leave(volume, delay=600)
        app.wait_log("k8s-grace: leaving")
        fragile, ordinary = http2(app), http2(app)
        fragile.get("/work", JAVA_CLIENT).result(60)
        ordinary.get("/work").result(60)
        assert ordinary.told_to_go.wait(60) and not fragile.told_to_go.wait(0.3)
        hook.kill()

        assert leave(volume, delay=0, drain=600).wait() == 0
        assert fragile.told_to_go.is_set() and report(volume)["open"] == "2"
        peer.send("still here")
        assert peer.recv(60) == "still here"
        assert stream.read(12 * 60) == b"data: tick\n\n" * 60


@pytest.mark.matrix
def test_a_silent_sse_emitter_ends_as_if_its_client_had_gone(run, leave, volume):
    app = spring.launch(run, spring.app("Emitter", "tomcat"), env=volume.env)
    wait_for(lambda: app.status("/"), "the start", 240)
    stream = events(app)
    assert leave(volume, delay=0.5, drain=600).wait() == 0
    assert stream.read() == b"data:tick\n\n"
    app.wait_log("unsubscribed")
    assert "Exception" not in app.log
