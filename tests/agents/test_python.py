"""The Python agent in gunicorn and uvicorn, beyond what against_a_sleep/ compares."""

import os
import re
import socket
import subprocess
import tarfile
import time
from concurrent.futures import wait
from contextlib import ExitStack, closing

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect as open_websocket

from agents.against_a_sleep.http2 import Connection
from agents.python_servers import GUNICORN_23, NEWEST, PythonPod, ask, gunicorn, uvicorn
from agents.samples import cases
from support import ROOT
from support.kubelet import later
from support.programs import unavailable

STATES = ["leaving", "draining", "stopped"]
GTHREAD = gunicorn("--threads 8")
BOTH = cases({"gthread": GTHREAD, "uvicorn": uvicorn()}, {})
FIRST_RELEASE = "86555ad"
UPGRADE = (
    b"GET /socket HTTP/1.1\r\nHost: web\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


def websocket(pod, path="/socket"):
    return open_websocket(f"ws://web{path}", sock=pod.connect().sock)


def farewell(peer):
    """The messages that a WebSocket still gets, and the code of its close."""
    messages = []
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            messages.append(peer.recv(30))
    return messages, closed.value.rcvd.code


def subscribe(pod, path):
    connection = pod.connect()
    connection.request("GET", path)
    return connection.getresponse()


@pytest.mark.parametrize("server", BOTH)
def test_what_it_tells_the_hook_while_leaving(server):
    with PythonPod(server) as pod:
        old = pod.connect()
        assert not ask(old, "/work").will_close
        assert not list(pod.state.glob("report.*"))
        arrivals = pod.state / "arrivals"  # No hook runs, since it would empty this file.
        pod.state.mkdir(parents=True, exist_ok=True)
        arrivals.touch()
        (pod.state / "order").write_text("leaving 9 1 leaving: for a test\n")
        pod.wait_until(lambda: pod.get("/first") and arrivals.read_text(), "an arrival")
        assert ask(old, "/old").will_close
        began = time.monotonic()
        for _ in range(20):
            ask(pod.connect(), "/a%20b?token=secret", User_Agent="curl/8 (x\ty)" + "z" * 300)
        seconds = time.monotonic() - began
        lines = [line for line in arrivals.read_text().splitlines() if "/first" not in line]
        assert 1 <= len(lines) <= seconds + 2
        for line in lines:
            at, rest = line.split(" ", 1)
            assert (abs(float(at) - time.time()) < 60, rest) == (
                True,
                "/a%20b curl/8 (xy)" + "z" * 188,
            )
        report = {"state": "leaving", "busy": "0", "ports": str(pod.port)}
        pod.wait_until(lambda: pod.reports == [report], "its report")
        assert pod.states == ["leaving"]


@pytest.mark.parametrize(
    "case", cases({"gthread": (GTHREAD, "/held")}, {"uvicorn": (uvicorn(), "/background")})
)
def test_a_new_connection_has_a_quarter_of_a_second_for_its_request(case):
    server, path = case
    with PythonPod(server, delay=1) as pod:
        held = pod.hold(path)
        stop = pod.delete()
        pod.assert_hook_waits()
        assert pod.seconds_until_closed() >= 0.25
        assert pod.get("/work").text == "done"  # There is no gate.
        pod.release()
        assert held.getresponse().read() == b"done"
        stop.result()
        assert pod.states == STATES
        assert "nothing is in flight" in pod.lines[-1]


@pytest.mark.parametrize(
    "server", cases({}, {"sync": gunicorn(packages=GUNICORN_23), "blocked-loop": uvicorn()})
)
def test_the_hook_waits_for_the_queue_behind_a_request_that_blocks(server):
    with PythonPod(server, delay=2) as pod:
        pod.leave()
        held = pod.hold()
        queue = [pod.connect() for _ in range(20)]
        for connection in queue:
            connection.request("GET", "/work?ms=20")
        pod.assert_hook_waits()
        pod.release()
        assert pod.signalled.wait(30)
        pod.kill()
        assert {connection.getresponse().read() for connection in [held, *queue]} == {b"done"}


@pytest.mark.parametrize(
    "server",
    cases(
        {
            "gthread": gunicorn(
                "--threads 8 --http-protocols h2,h1 --http2-cleartext prior-knowledge"
            )
        },
        {"uvicorn": uvicorn("--http zttp --http2", "3.13", NEWEST)},
    ),
)
def test_http_2_is_waited_for_and_never_closed_as_idle(server):
    with PythonPod(server, delay=1) as pod:
        busy, idle = (Connection(pod.connect().sock) for _ in range(2))
        assert idle.get("/work").result(30)[1] == b"done"
        answer = busy.get("/work?ms=2000&mark=begun")
        pod.wait_marks("begun")
        pod.delete()
        pod.assert_hook_waits()
        assert idle.told_to_go.is_set() or idle.get("/work").result(30)[1] == b"done"
        assert answer.result(30)[1] == b"done"
        pod.wait_log("stopped: nothing is in flight")


@pytest.mark.parametrize("server", cases({}, {"gthread": GTHREAD, "uvicorn": uvicorn()}))
def test_event_streams_with_nothing_to_say_end_whole_and_not_all_at_once(server):
    with PythonPod(server, delay=1) as pod:
        streams = [subscribe(pod, "/quiet-events") for _ in range(7)]
        pod.delete()
        ends = [later(lambda s=stream: (s.read(), time.monotonic())) for stream in streams]
        bodies, times = zip(*(end.result(30) for end in ends), strict=True)
        assert set(bodies) == {b"data: tick\n\n"}
        assert max(times) - min(times) > 0.3
        pod.wait_log("stopped: nothing is in flight")


@pytest.mark.parametrize("server", cases({"uvicorn": uvicorn()}, {"gthread": GTHREAD}))
def test_streams_that_are_to_be_kept_stay_open_and_do_not_hold_the_hook(server):
    with PythonPod(server, delay=1, env={"K8S_GRACE_STREAMS": "keep"}) as pod:
        stream = subscribe(pod, "/events")
        peer = pod.connect().sock
        peer.sendall(UPGRADE)
        assert peer.recv(4096).startswith(b"HTTP/1.1 101")
        pod.delete()
        pod.wait_log("k8s-grace: stopped")
        assert "requests have ended; 2 WebSockets or event streams are left open" in pod.lines[-1]
        assert not wait([later(stream.read)], 0.5).done


@pytest.mark.matrix
def test_websockets_whose_handlers_only_push_end_quietly_and_not_all_at_once():
    with PythonPod(uvicorn(), delay=1) as pod, ExitStack() as stack:
        peers = [stack.enter_context(websocket(pod, f"/push?mark=gone{n}")) for n in range(7)]
        stop = pod.delete()
        ends = [later(lambda p=peer: (farewell(p)[1], time.monotonic())) for peer in peers]
        codes, times = zip(*(end.result(30) for end in ends), strict=True)
        assert set(codes) == {1012}
        assert max(times) - min(times) > 0.3
        assert stop.result().status == 0
        assert len(list(pod.home.glob("gone*"))) == 7
        assert "Traceback" not in pod.log


@pytest.mark.matrix
def test_clients_that_do_not_close_a_retired_connection_hold_nobody_up():
    """gthread would wait 2 s for each, and accept nothing meanwhile."""
    with PythonPod(GTHREAD) as pod:
        pod.leave()
        peers = [pod.connect().sock for _ in range(30)]
        for peer in peers:
            peer.sendall(b"GET /work HTTP/1.1\r\nHost: web\r\n\r\n")
        ends = [later(peer.makefile("rb").read) for peer in peers]
        assert not wait(ends, 20).not_done
        assert all(b"Connection: close" in end.result() for end in ends)


@pytest.mark.matrix
def test_workers_come_and_go_and_a_restarted_container_serves():
    with PythonPod(gunicorn("--threads 8 --workers 2")) as pod:
        pod.leave(workers=2)
        assert not (pod.state / "report.1").exists()  # The master has no requests.
        pod.exec(["sh", "-c", f"kill -KILL {next(pod.home.glob('worker.*')).suffix[1:]}"])
        pod.wait_until(lambda: len(pod.reports) == 3, "the new worker's report")
        assert all(ask(pod.connect(), "/").will_close for _ in range(6))
        pod.restart()  # The order `leaving` stays behind.
        pod.get()
        time.sleep(0.3)  # Three looks.
        assert not ask(pod.connect(), "/").will_close
        assert pod.states == ["leaving"]


@pytest.mark.matrix
def test_workers_that_are_spawned_and_not_forked_get_the_agent():
    with PythonPod(uvicorn("--workers 2", "3.13", NEWEST)) as pod:
        pod.leave(workers=2)
        assert all(ask(pod.connect(), "/").will_close for _ in range(6))


@pytest.mark.matrix
def test_gevent_may_patch_the_standard_library_before_gunicorn_forks():
    files = {"settings.py": "import gevent.monkey\ngevent.monkey.patch_all()"}
    with PythonPod(gunicorn("-k gevent -c settings.py", "3.13", NEWEST), files=files) as pod:
        pod.leave()
        assert ask(pod.connect(), "/").will_close


UNKNOWN_FILES = {
    "settings.py": "from gunicorn.http.wsgi import Response\ndel Response.force_close",
    "own.py": "from uvicorn.protocols.http.h11_impl import H11Protocol\n"
    "def protocol(**arguments): return H11Protocol(**arguments)",
}


@pytest.mark.parametrize(
    "case",
    cases(
        {
            "worker": (
                gunicorn("-k asgi -w 2", app="sample:asgi"),
                "the gunicorn worker .*ASGIWorker",
            )
        },
        {
            "version": (
                gunicorn("--threads 2 -w 2 -c settings.py", None, GUNICORN_23),
                "gunicorn 23",
            ),
            "protocol": (uvicorn("--http own:protocol"), "the uvicorn protocol"),
        },
    ),
)
def test_what_it_does_not_know_is_one_line_however_many_workers_there_are(case):
    server, what = case
    with PythonPod(server, delay=1, files=UNKNOWN_FILES) as pod:
        pod.wait_log("the agent is off")
        assert pod.exec(pod.app["lifecycle"]["preStop"]["exec"]["command"]).returncode == 0
        (line,) = [line for line in pod.lines if "the agent is off" in line]
        assert re.match(f"the agent is off: it does not know {what}", line)
        assert pod.reports == []


def test_a_failure_of_the_agent_is_one_line_and_the_app_serves_on():
    with PythonPod(GTHREAD) as pod:
        pod.get()
        pod.state.mkdir(parents=True, exist_ok=True)
        (pod.state / "order").write_text("resting\n")
        pod.wait_log("cannot read the order")
        assert not ask(pod.connect(), "/").will_close
        assert (pod.states, pod.reports) == (["the agent is off"], [])

        pod.path("/k8s-grace/python/_k8s_grace_agent/log.py").write_text("not ( a program")
        pod.restart()
        assert not ask(pod.connect(), "/").will_close
        assert pod.states == ["the agent is off"] * 2


@pytest.mark.matrix
def test_the_agent_outlives_a_shortage_of_file_descriptors():
    options = uvicorn()()
    with PythonPod(lambda: options, command=["prlimit", "--nofile=64", *options["command"]]) as pod:
        crowd, held = [], f"/proc/{pod.pid}/fd"
        while len(os.listdir(held)) < 64 and len(crowd) < 200:
            time.sleep(0.05 * (len(crowd) > 64))
            crowd.append(socket.create_connection(("127.0.0.1", pod.port)))
        assert len(crowd) < 200
        pod.delete()
        time.sleep(0.3)
        for sock in crowd:
            sock.close()
        pod.wait_log("k8s-grace: leaving")


def first_drain(directory):
    archive = directory / "drain.tar"
    command = ["git", "archive", f"--output={archive}", f"{FIRST_RELEASE}:drain"]
    if subprocess.run(command, cwd=ROOT, capture_output=True).returncode:
        unavailable("needs the repository's history")
    with tarfile.open(archive) as files:
        files.extractall(directory, filter="data")
    return {str(path.relative_to(directory)): path.read_text() for path in directory.rglob("*.py")}


@pytest.mark.parametrize("is_old", cases({"today": False}, {"0.1.0": True}))
def test_an_app_with_drain_waits_once_and_says_its_own_farewell(tmp_path, is_old):
    files = first_drain(tmp_path) if is_old else {}
    options = uvicorn(app="drained:app")()
    # Only the app has this variable, so a second wait would outlast the test.
    command = ["env", "K8S_GRACE_DELAY=600", *options["command"]]
    with PythonPod(lambda: options, delay=1, command=command, files=files) as pod:
        pod.wait_until(lambda: pod.get("/healthz/ready").status == 200, "readiness")
        slow, stream = pod.connect(), subscribe(pod, "/events")
        slow.sock.sendall(b"GET /work HTTP/1.1\r\n")
        with websocket(pod) as peer:
            stop = pod.delete()
            pod.wait_until(lambda: pod.get("/healthz/ready").status == 503, "a failed probe")
            with closing(pod.connect()) as upload:
                upload.request("POST", "/early", bytes(8 << 20))
                assert upload.getresponse().read() == b"done"
            pod.assert_hook_waits()
            slow.sock.sendall(b"Host: web\r\n\r\n")
            assert slow.sock.recv(12) == b"HTTP/1.1 200"
            assert farewell(peer) == (['{"action": "reconnect_other_node"}'], 1012)
        assert stream.read().endswith(b"tick\n\n")
        assert stop.result().status == 0
        assert {path.name for path in pod.home.glob("*drained")} == {"drained"}
        assert pod.states == STATES
        assert "nothing is in flight" in pod.lines[-1]


def test_drains_own_delay_is_not_shortened_and_its_registrys_lag_is_reported():
    with PythonPod(uvicorn(app="drained:app"), delay=1, env={"OWN_DELAY": "10m"}) as pod:
        pod.wait_until(lambda: pod.get("/healthz/ready").status == 200, "readiness")
        pod.delete()
        pod.wait_until(lambda: [r for r in pod.reports if r.get("lag") == "45"], "the lag")
        pod.assert_hook_waits()
        assert (pod.get("/healthz/ready").status, pod.get("/work").status) == (503, 200)
