"""What the Node and Python agents both promise, with the real hook on real servers."""

import os
import signal
import socket
import time

import pytest

from agents.samples import (
    GUNICORN_23,
    GUNICORN_TLS,
    NEWEST,
    OLDEST,
    UVICORN_TLS,
    Server,
    ask,
    assert_still_waiting,
    cases,
    gunicorn,
    incoming,
    node_sample,
    uvicorn,
)
from drain.processes import replace_under_load
from support.programs import need, wait_for

STATES = ["leaving", "draining", "stopped"]
WEBSOCKET = (
    b"GET /socket HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)
NODE, GTHREAD, UVICORN = node_sample("http"), gunicorn("--threads 8"), uvicorn()
GTHREAD_23 = gunicorn("--threads 8", packages=GUNICORN_23)
NEXT = "node_modules/next/dist/bin/next start --hostname 127.0.0.1 --port {port}"
UVICORN_WORKER = "-k uvicorn_worker.UvicornWorker"

KEEPING_ALIVE = cases(
    {"cluster": node_sample("cluster"), "gthread": GTHREAD, "uvicorn": UVICORN},
    {
        **{
            f"node{version}-{kind}": node_sample(kind, version)
            for version in ("18", "20", "26")
            for kind in ("http", "https")
        },
        "node18-cluster": node_sample("cluster", "18"),
        "node26-cluster": node_sample("cluster", "26"),
        "node26-http2": node_sample("http2", "26"),
        "node-threads": node_sample("threads"),
        "gthread20-3.9": gunicorn("--threads 8", "3.9", OLDEST),
        "gthread23": gunicorn("--threads 8", None, GUNICORN_23, workers=2),
        "gthread-tls-3.13": gunicorn(f"--threads 8 {GUNICORN_TLS}", "3.13", NEWEST),
        "gevent-3.13": gunicorn("-k gevent", "3.13", NEWEST),
        "uvicorn-worker": gunicorn(UVICORN_WORKER, workers=2, app="sample:asgi"),
        "uvicorn17-worker-3.9": gunicorn(
            "-k uvicorn.workers.UvicornWorker", "3.9", OLDEST, app="sample:asgi"
        ),
        "uvicorn17-h11-3.9": uvicorn("--http h11", "3.9", OLDEST),
        "uvicorn17-httptools-3.9": uvicorn("--http httptools", "3.9", OLDEST),
        "uvicorn-h11-tls": uvicorn(f"--http h11 --loop asyncio {UVICORN_TLS}"),
        "uvicorn-workers-3.13": uvicorn("--http httptools", "3.13", NEWEST, workers=2),
        "uvicorn-zttp-3.13": uvicorn("--http zttp", "3.13", NEWEST),
    },
)


def open_websocket(connection):
    connection.sock.sendall(WEBSOCKET)
    head = connection.sock.recv(4096).lower()
    assert head.startswith(b"http/1.1 101")
    assert b"connection: upgrade" in head
    assert b"close" not in head
    return connection.sock


@pytest.mark.parametrize("server", KEEPING_ALIVE)
def test_from_serving_to_stopped(new_pod, server):
    pod = new_pod(server.runtime)
    app = pod.serve(server)
    kept, idle, silent = pod.connect(app), pod.connect(app), pod.connect(app)
    assert not ask(kept, "/own").will_close
    assert not ask(idle, "/").will_close
    held = pod.begin(app, "/held")
    assert not pod.volume.state.exists()

    hook = pod.paused_hook(app)
    websocket = open_websocket(pod.connect(app))
    with incoming(kept) as rest:
        response = ask(kept, "/own")
        assert rest.read() == b""
    assert response.headers.get_all("Connection") == ["close"]
    assert response.headers.get_all("Set-Cookie") == ["a=1", "b=2"]
    assert "Keep-Alive" not in response.headers
    assert response.body == b"done"

    hook.signal(signal.SIGCONT)
    assert idle.sock.recv(1) == silent.sock.recv(1) == b""
    assert_still_waiting(app, hook)
    assert ask(pod.connect(app), "/").status == 200  # There is no gate.

    app.release()
    response = held.getresponse()
    assert (response.headers["Connection"], response.read()) == ("close", b"done")
    assert hook.wait() == 0
    app.wait_log("stopped: nothing is in flight")
    assert app.states == STATES
    websocket.settimeout(0.05)
    with pytest.raises(TimeoutError):
        websocket.recv(1)


@pytest.mark.parametrize(
    "case",
    cases(
        {"node-big": (NODE, "/big"), "uvicorn-background": (UVICORN, "/background")},
        {
            "node-stream": (NODE, "/stream"),
            "node18-https-big": (node_sample("https", "18"), "/big"),
            "node26-big": (node_sample("http", "26"), "/big"),
            "sync-stream": (gunicorn(""), "/stream"),
            "gthread23-big": (GTHREAD_23, "/big"),
            "uvicorn-stream": (UVICORN, "/stream"),
            "uvicorn-big": (UVICORN, "/big"),
            "uvicorn-tls-big": (uvicorn(UVICORN_TLS), "/big"),
            "uvicorn-wsgi-stream": (uvicorn("--interface wsgi", app="sample:wsgi"), "/stream"),
        },
    ),
)
def test_the_hook_waits_for_the_last_byte_and_for_background_tasks(new_pod, case):
    server, path = case
    pod = new_pod(server.runtime)
    app = pod.serve(server)
    connection = pod.begin(app, path)
    hook = pod.hook(app, delay=0.3)
    assert_still_waiting(app, hook)
    app.release()
    assert connection.getresponse().read() == (bytes(32 << 20) if path == "/big" else b"done")
    assert hook.wait() == 0
    app.wait_log("stopped: nothing is in flight")


@pytest.mark.parametrize("server", cases({}, {"node": NODE, "gthread": GTHREAD}))
def test_a_request_that_outlasts_drain_is_named_and_not_cut(new_pod, server):
    pod = new_pod(server.runtime)
    app = pod.serve(server)
    connection = pod.begin(app, "/held")
    hook = pod.paused_hook(app, drain=0.2)
    hook.signal(signal.SIGCONT)
    assert hook.wait() == 0
    app.wait_log("stopped: requests are still in flight")
    app.release()
    assert connection.getresponse().read() == b"done"


def roll(new_pod, server, agent=True, **options):
    """Replace one instance under load, as the kubelet and a late proxy would."""
    new = new_pod(server.runtime).serve(server, agent=False)
    pod = new_pod(server.runtime)
    old = pod.serve(server, agent=agent, **options)

    def stop(load):
        hook = pod.hook(old, delay=1)
        if agent:
            old.wait_log("k8s-grace: leaving")
        load.port = new.port
        assert hook.wait() == 0
        old.signal(signal.SIGKILL if options.get("wrap") is under_a_shell else signal.SIGTERM)

    return replace_under_load(old, new, stop), old


EXPRESS = Server("node", "server.js", packages="express")


@pytest.mark.parametrize(
    "server",
    cases(
        {"gthread": GTHREAD},
        {
            "express": EXPRESS,
            "express-18": EXPRESS._replace(version="18"),
            "fastify-26": Server("node", "server.js", "26", "fastify"),
            "next": Server("node", NEXT, "26", "next"),
            "cluster": node_sample("cluster"),
            "sync23": gunicorn("", None, GUNICORN_23, workers=2),
            "gthread23": GTHREAD_23,
            "uvicorn": UVICORN,
        },
    ),
)
def test_no_request_is_lost_under_load(new_pod, server):
    load, old = roll(new_pod, server)
    assert load.failures == []
    assert old.states == STATES


@pytest.mark.parametrize(
    "server", cases({"node": NODE}, {"express": EXPRESS, "gthread23": GTHREAD_23})
)
def test_the_sleep_alone_loses_requests_under_load(new_pod, server):
    # gunicorn closes the connection of a request that begins just after SIGTERM, so luck can win.
    assert any(roll(new_pod, server, agent=False)[0].failures for _ in range(5))


def under_a_shell(command):
    return ["sh", "-c", '"$@"; echo ended', "sh", *command]


@pytest.mark.parametrize(
    "case",
    cases(
        {},
        {
            "node": (EXPRESS, list, 143),
            "npm-start": (EXPRESS, lambda _: [need("npm"), "start"], 143),
            "node-shell": (EXPRESS, under_a_shell, None),
            "gunicorn": (GTHREAD_23, list, 0),
            "gunicorn-shell": (GTHREAD_23, under_a_shell, None),
        },
    ),
)
def test_no_request_is_lost_whatever_is_pid_1(new_pod, case):
    server, wrap, status = case
    load, old = roll(new_pod, server, wrap=wrap, pid_1=True)
    assert load.failures == []
    assert old.states == STATES
    assert status in (None, old.wait())


@pytest.mark.parametrize("server", cases({"node": NODE, "gthread": GTHREAD}, {"uvicorn": UVICORN}))
def test_a_container_that_restarts_after_its_hook_comes_back_serving(new_pod, server):
    pod = new_pod(server.runtime)
    first = pod.serve(server)
    pod.paused_hook(first).kill()  # It leaves `leaving` behind.
    first.kill()

    second = pod.serve(server)
    time.sleep(0.3)  # Three looks.
    assert not ask(pod.connect(second), "/").will_close
    assert second.lines == []
    assert pod.hook(second).wait() == 0
    second.wait_log("k8s-grace: stopped")
    assert second.states == STATES


@pytest.mark.parametrize(
    "server",
    cases({}, {"cluster": node_sample("cluster"), "gthread": gunicorn("--threads 8", workers=2)}),
)
def test_a_worker_that_starts_during_the_delay_leaves_with_the_others(new_pod, server):
    pod = new_pod(server.runtime)
    app = pod.serve(server)
    pod.hook(app, delay=600)
    pod.wait_busy(2)
    os.kill(int(next(app.directory.glob("worker.*")).suffix[1:]), signal.SIGKILL)
    pod.wait_busy(3)
    assert all(ask(pod.connect(app), "/").will_close for _ in range(6))
    assert app.states == ["leaving"]


@pytest.mark.parametrize("case", cases({"node": ("python", NODE)}, {"gunicorn": ("node", GTHREAD)}))
def test_the_wrong_runtime_is_only_a_sleep(new_pod, case):
    runtime, server = case
    pod = new_pod(runtime)
    app = pod.serve(server)
    began = time.monotonic()
    hook = pod.hook(app, delay=0.5)
    assert hook.wait() == 0
    assert time.monotonic() - began >= 0.5
    assert "no agent answered" in hook.log
    assert not ask(pod.connect(app), "/").will_close
    assert app.lines == []


@pytest.mark.parametrize("server", cases({"node": NODE, "gthread": GTHREAD}, {}))
def test_an_order_that_cannot_be_read_is_one_line_and_the_app_serves_on(new_pod, server):
    pod = new_pod(server.runtime)
    app = pod.serve(server)
    pod.volume.state.mkdir()
    (pod.volume.state / "order").write_text("resting\n")
    app.wait_log("cannot read the order")
    assert not ask(pod.connect(app), "/").will_close
    assert app.states == ["the agent is off"]
    assert os.listdir(pod.volume.state) == ["order"]


@pytest.mark.parametrize(
    "case",
    cases(
        {"node": (NODE, "node/servers.cjs"), "python": (GTHREAD, "python/_k8s_grace_agent/log.py")},
        {
            "node-start": (NODE, "node/start.cjs"),
            "uvicorn": (UVICORN, "python/_k8s_grace_agent/idle.py"),
        },
    ),
)
def test_a_broken_agent_is_one_line_and_the_app_serves(new_pod, case):
    server, name = case
    pod = new_pod(server.runtime)
    (pod.volume.path / name).unlink()
    (pod.volume.path / name).write_text("not ( a program")
    app = pod.serve(server)
    assert not ask(pod.connect(app), "/").will_close
    assert app.states == ["the agent is off"]


@pytest.mark.parametrize("server", cases({}, {"node": NODE, "uvicorn": UVICORN}))
def test_the_agent_outlives_a_shortage_of_file_descriptors(new_pod, server):
    pod = new_pod(server.runtime)
    app = pod.serve(server, wrap=lambda command: ["prlimit", "--nofile=64", *command])
    crowd = [socket.create_connection(("127.0.0.1", app.port)) for _ in range(64)]
    held = f"/proc/{app.pid}/fd"
    while len(os.listdir(held)) < 64 and len(crowd) < 200:
        time.sleep(0.05)
        crowd.append(socket.create_connection(("127.0.0.1", app.port)))
    assert len(crowd) < 200
    time.sleep(0.3)
    for sock in crowd:
        sock.close()
    wait_for(lambda: len(os.listdir(held)) < 50, "free descriptors")
    assert pod.hook(app).wait() == 0
    app.wait_log("k8s-grace: stopped")
    assert app.states == STATES
