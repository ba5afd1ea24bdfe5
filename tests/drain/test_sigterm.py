"""A real server, a real signal."""

import http.client
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from drain.processes import Load, fetch, replace_under_load
from support.programs import ours, wait_for


@pytest.fixture
def later():
    """Run a request in the background."""
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)


def connect(app):
    return closing(http.client.HTTPConnection("127.0.0.1", app.port, timeout=30))


def get(connection, path):
    connection.request("GET", path)
    response = connection.getresponse()
    response.read()
    return response


@pytest.mark.parametrize(
    ("server", "django"),
    [("uvicorn", False), ("workers", False), ("gunicorn", False), ("asyncio", True)],
)
def test_sigterm_under_load_loses_no_request(sample, server, django):
    new = sample(ready=False)
    old = sample(server, delay=2, django=django)
    load = replace_under_load(old, new.wait_status(200))
    assert load.failures == []
    assert str(new.pid) in load.answers
    assert len(load.answers) > 1
    assert old.events.count("deregister") == 1
    assert old.events.count("closed") == (2 if server in ("workers", "gunicorn") else 1)
    assert "Traceback" not in old.log
    assert "WARNING" not in old.log


def test_the_same_load_loses_requests_without_drain(sample):
    assert replace_under_load(sample(bare=True), sample()).failures


def test_the_steps_come_in_order(sample, later):
    app = sample(delay=600)
    app.wait_event("beat")
    held = later(fetch, app.port, "/held")
    stream = later(fetch, app.port, "/stream")
    assert fetch(app.port, "/with_background") == (200, "accepted")
    app.wait_event("held")

    app.signal()
    app.wait_event("deregister")
    with connect(app) as connection:
        response = get(connection, "/work")
    assert (response.status, response.getheader("Connection")) == (200, "close")
    with connect(app) as connection:  # An answer that comes before the upload has ended arrives.
        connection.request("POST", "/nowhere", bytes(32 << 20))
        response = connection.getresponse()
        assert (response.status, response.getheader("Connection")) == (404, "close")
    assert (app.status("/healthz/ready"), app.status()) == (503, 404)
    assert not stream.done()

    app.signal(signal.SIGINT)  # Ends the delay, so that the steps above need not race it.
    assert stream.result(30) == (200, "hello goodbye")
    with connect(app) as connection:
        response = get(connection, "/work")
    assert (response.status, response.getheader("Retry-After")) == (503, "1")
    assert (app.status("/healthz/ready"), app.status(), app.order("on")) == (503, 404, 409)

    app.flag("release").touch()
    assert held.result(30) == (200, "done")
    time.sleep(0.2)
    app.flag("finish job").touch()
    app.wait(10)  # Well short of the 15 s that it may take.
    order = "startup, register, held, deregister, released, job done, closed, shutdown"
    assert app.events == order.split(", ")
    all_events = [event for _, event in app.records]
    assert "beat" not in all_events[all_events.index("deregister") :]


@pytest.mark.parametrize("flags", [[], ["own handler"]])
def test_a_connection_that_slept_through_the_delay_never_meets_the_gate(sample, later, flags):
    app = sample("uvicorn", "--timeout-keep-alive", "120", delay=0.2, flags=flags)
    with connect(app) as idle, connect(app) as busy:
        assert not get(idle, "/work").will_close
        held = later(get, busy, "/held")
        app.wait_event("held")
        app.signal()
        assert idle.sock.recv(1) == b""
        assert app.status("/work") == 503  # So it was not the server's exit that closed it.
        app.flag("release").touch()
        assert held.result(30).will_close
    app.wait()
    assert app.events.count("own handler") == len(flags)


def test_what_outlasts_the_drain_is_cut_and_named(sample, later):
    app = sample(drain=0.3)
    held = later(fetch, app.port, "/held?card=4111")
    app.wait_event("held")
    app.signal()
    assert app.wait() == -signal.SIGTERM
    assert held.result(30)[0] == 500
    assert app.events[-3:] == ["rolled back", "closed", "shutdown"]
    assert "Cut 1 still in flight: GET '/held'\n" in app.log
    assert "4111" not in app.log
    assert "Traceback" not in app.log


def test_ctrl_c_skips_the_delay_and_a_second_one_the_drain(sample, later):
    app = sample(delay=600, drain=600)
    later(fetch, app.port, "/held")
    app.wait_event("held")
    app.signal(signal.SIGINT)
    app.wait_status(503, "/work")
    assert app.events[-1] == "deregister"
    app.signal(signal.SIGINT)
    app.wait()
    assert app.events[-3:] == ["rolled back", "closed", "shutdown"]


def test_a_second_sigterm_changes_nothing_but_ctrl_c_ends_the_delay(sample):
    app = sample(delay=600)
    app.signal()
    app.wait_event("deregister")
    app.signal()
    time.sleep(0.3)
    assert app.status("/work") == 200
    app.signal(signal.SIGINT)
    app.wait()
    assert app.events == ["startup", "register", "deregister", "closed", "shutdown"]


def test_time_spent_down_counts_towards_the_delay(sample):
    app = sample(delay=2.5)
    assert app.order("down") == 200
    time.sleep(2.6)
    assert app.status("/work") == 200
    app.signal()
    wait_for(lambda: "closed" in app.events, "the drain, with no second delay", seconds=2.4)


def test_the_delay_starts_over_once_on_has_undone_down(sample):
    app = sample(delay=1.5)
    app.order("down")
    time.sleep(1.5)
    app.order("on")
    began = time.monotonic()
    app.signal()
    app.wait()
    assert time.monotonic() - began >= 1.5


def test_sigterm_during_warm_up_never_registers(sample):
    app = sample(delay=600, flags=["cold"], ready=False).wait_status(599)
    app.signal()
    app.wait_status(404)
    app.flag("cold").unlink()
    time.sleep(1.2)  # Longer than the check's longest pause.
    app.signal(signal.SIGINT)
    app.wait()
    assert app.events == ["startup", "closed", "shutdown"]


def test_sigterm_during_the_apps_own_start_up_never_registers(sample):
    app = sample(delay=600, flags=["hold startup"], ready=False)
    app.wait_event("startup")
    app.signal()
    time.sleep(0.1)
    app.flag("hold startup").unlink()
    app.wait()
    assert app.events == ["startup", "closed", "shutdown"]


def test_a_server_that_cannot_bind_leaves_the_registry_alone(sample):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        app = sample(port=taken.getsockname()[1], ready=False)
        assert app.wait() != 0
    assert app.events == ["startup", "closed", "shutdown"]


def test_with_lifespan_off_the_first_request_hooks_the_signal(sample):
    app = sample("uvicorn", "--lifespan", "off")
    app.signal()
    app.wait()
    assert app.events == ["register", "deregister", "closed"]


def test_auto_reload_does_not_wait_the_delay(sample):
    app = sample("uvicorn", "--reload", delay=600)
    app.signal()
    app.wait()
    assert "closed" in app.events


def test_it_warns_where_it_cannot_hook_the_signal_and_still_cleans_up(sample):
    app = sample("gunicorn-asgi", delay=600)
    assert "Cannot hook SIGTERM, because the server handles it on the event loop" in app.log
    app.signal()
    app.wait()
    assert app.events == ["startup", "register", "deregister", "closed", "shutdown"]


@pytest.mark.parametrize("begun_by", ["SIGTERM", "shut_down"])
@pytest.mark.parametrize(
    "server",
    [("gunicorn", "-w", "1", "--max-requests"), ("uvicorn", "--limit-max-requests")],
    ids=["gunicorn", "uvicorn"],
)
def test_a_limit_on_requests_does_not_end_the_delay(sample, server, begun_by):
    app = sample(*server, "20", delay=600, ready=False)
    app.wait_event("register")  # With no request, which would count.
    if begun_by == "SIGTERM":
        app.signal()
    else:
        assert app.status("/shut_down?600") == 200
    app.wait_event("deregister")
    with Load(app.port) as load:
        load.wait_more(200)
    assert load.failures == []
    assert app.events == ["startup", "register", "deregister"]


@pytest.mark.parametrize("server", [("uvicorn",), ("gunicorn", "-w", "1")], ids=lambda x: x[0])
def test_sigterm_after_shut_down_passes_straight_through(sample, server):
    app = sample(*server, delay=600, ready=False)
    app.wait_event("register")
    assert app.status("/shut_down?0.2") == 200
    app.wait_event("shut down")
    app.signal()
    assert app.wait() in (0, -signal.SIGTERM)
    assert app.events == ["startup", "register", "deregister", "closed", "shut down", "shutdown"]


@pytest.mark.parametrize("worker", ["sync", "gthread", "uvicorn_worker.UvicornWorker"])
def test_a_wsgi_app_fails_to_start_on_any_worker(run, tmp_path, worker):
    (tmp_path / "site_app.py").write_text(
        "from wsgiref.simple_server import demo_app\n"
        "from k8s_grace_drain import Drain\n"
        "app = Drain(demo_app)\n"
    )
    command = [ours("gunicorn"), "-b", "127.0.0.1:0", "-k", worker, "site_app:app"]
    server = run(command, env={"HOME": tmp_path, "XDG_RUNTIME_DIR": tmp_path}, cwd=tmp_path)
    assert server.wait() != 0
    assert "k8s-grace/agent: python" in server.log
