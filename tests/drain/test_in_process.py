"""Drain as users' own tests meet it: settings, routes, lifespan and `shut_down`."""

import asyncio
import errno
import functools
import importlib
import json
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from wsgiref.simple_server import demo_app

import httpx2
import pytest
from asgiref.wsgi import WsgiToAsgi
from django.core.handlers.wsgi import WSGIHandler
from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.testclient import TestClient

import k8s_grace_drain
from k8s_grace_drain import Drain, Eureka, Instance, State, notice
from support.programs import wait_for


def api(**options):
    app = FastAPI(**options)
    app.get("/")(lambda: "hello")
    return app


def test_a_users_test_can_trigger_a_drain_and_then_start_afresh():
    closed = []
    app = Drain(api(), on_drained=[lambda: closed.append(app.state)])
    for _ in range(2):
        with TestClient(app) as client:
            assert (client.get("/").status_code, app.state) == (200, State.SERVING)
            client.portal.call(app.shut_down)
            assert (client.get("/").status_code, app.state) == (503, State.STOPPED)
    assert closed == [State.DRAINING] * 2


def test_it_works_with_no_lifespan_and_a_new_loop_for_each_request():
    client = TestClient(Drain(api()))
    assert [client.get(path).status_code for path in ("/", "/healthz/ready", "/")] == [200] * 3


def test_an_async_test_can_watch_the_delay():
    async def scenario():
        app = Drain(api())
        client = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://app")
        assert "connection" not in (await client.get("/")).headers
        ending = asyncio.create_task(app.shut_down(delay=600))
        await asyncio.sleep(0)
        response = await client.get("/")
        assert (response.status_code, response.headers["connection"]) == (200, "close")
        await app.shut_down()
        await ending

    asyncio.run(scenario())


def test_it_works_through_add_middleware_and_under_a_root_path():
    app = api()
    app.add_middleware(Drain)
    with TestClient(app, root_path="/shop") as client:
        assert client.get("/shop/ops/v1/check").status_code == 200
        assert client.get("/shop/healthz/ready").json() == {"state": "serving"}
        assert client.get("/shop/").json() == "hello"
        assert client.get("/shop/orders/ops/v1/check").status_code == 404


def test_it_is_not_ready_until_every_warm_up_check_has_passed(caplog):
    attempts, loaded = [], []

    async def connect(password):
        attempts.append(1)
        if len(attempts) < 3:
            raise ConnectionError("no database")

    checks = [functools.partial(connect, "hunter2"), lambda: bool(loaded)]
    with TestClient(Drain(api(), warm_up=checks)) as client:
        wait_for(lambda: "returned False" in caplog.text, "the second check")
        paths = ("/ops/v1/check", "/healthz/ready", "/")
        assert [client.get(path).status_code for path in paths] == [599, 503, 200]
        loaded.append(1)
        wait_for(lambda: client.get("/healthz/ready").status_code == 200, "readiness")
    assert len(attempts) == 3
    assert caplog.text.count("no database") == 1
    assert "hunter2" not in caplog.text


LOCAL, REMOTE = "127.0.0.1", "192.0.2.7"


@pytest.mark.parametrize(
    ("options", "peer", "headers", "status"),
    [
        ({}, LOCAL, {}, 404),
        ({"token": ""}, LOCAL, {"Authorization": "Bearer "}, 404),
        ({"token": "secret"}, LOCAL, {}, 401),
        ({"token": "secret"}, REMOTE, {"Authorization": "Bearer secre"}, 401),
        ({"token": "secret"}, REMOTE, {"Authorization": "Bearer é".encode()}, 401),
        ({"token": "secret"}, REMOTE, {"Authorization": "Basic secret"}, 401),
        ({"token": "secret"}, REMOTE, {"Authorization": "bearer secret"}, 200),
        ({"trust_loopback": True}, REMOTE, {"Authorization": "Bearer "}, 401),
        ({"trust_loopback": True}, LOCAL, {"X-Forwarded-For": LOCAL}, 401),
        ({"trust_loopback": True}, LOCAL, {}, 200),
        ({"trust_loopback": True}, "::1", {}, 200),
        ({"trust_loopback": True}, "::ffff:127.0.0.1", {}, 200),
    ],
)
def test_no_stranger_may_take_an_instance_down(options, peer, headers, status, caplog):
    app = Drain(api(), **options)
    with TestClient(app, client=(peer, 1)) as client:
        assert client.get("/ops/v1/down?token=secret", headers=headers).status_code == status
        assert app.state is (State.LEAVING if status == 200 else State.SERVING)
    assert not any("secre" in r.message for r in caplog.records if r.name == "k8s_grace_drain")


def test_the_readiness_path_can_be_moved_or_left_to_the_app():
    assert TestClient(Drain(api(), ready_path="/up")).get("/up").json() == {"state": "serving"}
    assert TestClient(Drain(api(), ready_path=None)).get("/healthz/ready").status_code == 404


def test_a_failed_start_up_stays_a_failure():
    @asynccontextmanager
    async def lifespan(app):
        raise LookupError("no config")
        yield

    app = Drain(api(lifespan=lifespan))
    with pytest.raises(LookupError), TestClient(app):
        pass
    assert app.state is State.STARTING


def with_middleware(middleware, **options):
    app = api()
    app.add_middleware(middleware, **options)
    return app


@pytest.mark.parametrize(
    ("inner", "message"),
    [
        (lambda *given: demo_app(*given), "takes 2 positional arguments"),
        (api, "takes 0 positional arguments"),
        (with_middleware(CORSMiddleware, allow_origin="*"), "allow_origin"),
        (with_middleware(Drain), "wrapped in Drain twice"),
        (Drain(api()), "wrapped in Drain twice"),
    ],
)
def test_an_app_that_cannot_work_fails_to_start_and_is_never_ready(inner, message):
    app, sent = Drain(inner), []

    async def send(message):
        sent.append(message["type"])

    with pytest.raises(TypeError, match=message):
        asyncio.run(app({"type": "lifespan"}, None, send))
    assert (sent, app.state) == (["lifespan.startup.failed"], State.STARTING)


@functools.wraps(demo_app)
def traced(*given):
    return demo_app(*given)


@pytest.mark.parametrize("inner", [demo_app, traced, WSGIHandler.__new__(WSGIHandler)])
def test_a_wsgi_app_is_refused_at_once_and_pointed_to_the_agent(inner):
    with pytest.raises(TypeError, match="k8s-grace/agent: python"):
        Drain(inner)


def test_an_adapter_that_bears_a_wsgi_apps_name_is_asgi():
    @functools.wraps(demo_app)
    def adapter(scope, receive, send):
        return WsgiToAsgi(demo_app)(scope, receive, send)

    assert TestClient(Drain(adapter)).get("/").text.startswith("Hello world!")


@pytest.mark.parametrize(("reason", "warned"), [("not lifespan", False), ("no key", True)])
def test_a_lifespan_that_is_lost_for_an_unknown_reason_is_warned_of(reason, warned, caplog):
    async def declines(scope, receive, send):
        raise ValueError(reason)

    with TestClient(Drain(declines)) as client:
        assert client.get("/healthz/ready").status_code == 200
    assert (f"which raised ValueError: {reason}" in caplog.text) is warned


def test_a_warm_up_check_that_hangs_is_named(monkeypatch, caplog):
    async def connect():
        await asyncio.sleep(600)

    monkeypatch.setattr("k8s_grace_drain._calls._SLOW", 0)
    with TestClient(Drain(api(), warm_up=[connect])):
        wait_for(lambda: "connect is still running" in caplog.text, "the warning")


def test_an_app_that_takes_lifespan_for_a_request_still_starts():
    async def naive(scope, receive, send):
        await receive()
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    app = Drain(naive)
    with TestClient(app) as client:
        assert (client.get("/").status_code, app.state) == (204, State.SERVING)
    assert app.state is State.STOPPED


def test_workers_with_nowhere_to_write_refuse_to_start_only_if_they_must_share(monkeypatch):
    def read_only(path, *arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    importlib.import_module("gunicorn.arbiter")
    monkeypatch.setenv("SERVER_SOFTWARE", "gunicorn/23")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "mkdir", read_only)
        with TestClient(Drain(api())) as client:
            assert client.get("/healthz/ready").status_code == 200
        with pytest.raises(OSError, match="Set TMPDIR"), TestClient(Drain(api(), token="secret")):
            pass


def test_it_warns_off_the_main_thread(caplog):
    with TestClient(Drain(api())):
        assert "Cannot hook SIGTERM, because the app is not on the main thread" in caplog.text


def test_without_drain_the_notice_never_comes():
    assert not notice({"type": "http"}).is_set()


@pytest.mark.parametrize(
    ("delay", "drain", "advice"),
    [
        ("", "", "is 10 s. Set K8S_GRACE_DELAY=95 and terminationGracePeriodSeconds: 115"),
        ("20", "2m", "is 20 s. Set K8S_GRACE_DELAY=95 and terminationGracePeriodSeconds: 220"),
        ("94s", "5s", "is 94 s. Set K8S_GRACE_DELAY=95 and terminationGracePeriodSeconds: 105"),
        ("95", "", None),
        ("2m", "", None),
    ],
)
def test_a_delay_shorter_than_the_registrys_lag_is_warned_of(
    delay, drain, advice, monkeypatch, caplog
):
    monkeypatch.setenv("K8S_GRACE_DELAY", delay)
    monkeypatch.setenv("K8S_GRACE_DRAIN", drain)
    eureka = Eureka(Instance("pay", "127.0.0.1", 80), "http://127.0.0.1:1/eureka")
    with TestClient(Drain(api(), registries=[eureka], warm_up=[lambda: False])):  # Never calls it.
        assert advice in caplog.text if advice else "K8S_GRACE_DELAY" not in caplog.text


@pytest.mark.parametrize("value", ["ten", "-1", "1h", "10 s", "nan", "1e3", "tcp://10.0.0.1:80"])
@pytest.mark.parametrize("variable", ["K8S_GRACE_DELAY", "K8S_GRACE_DRAIN"])
def test_a_bad_duration_is_named(variable, value, monkeypatch):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ValueError, match=f"{variable} must be a duration .* not '{value}'"):
        Drain(api())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delay": -1}, "delay must be a duration"),
        ({"drain": float("inf")}, "drain must be a duration"),
        ({"on_drained": print}, "on_drained takes a list"),
        ({"warm_up": [None]}, "warm_up takes functions, not their results"),
        ({"registries": ["consul"]}, "str is not a Registry"),
        ({"wait_for_on": True}, "wait_for_on needs a token"),
        ({"token": "two\nlines"}, "the token must be one line"),
        ({"token": b"secret"}, "the token must be text, not bytes"),
        ({"trust_loopback": "false"}, "trust_loopback must be True or False"),
        ({"token": "secret", "wait_for_on": "0"}, "wait_for_on must be True or False"),
        ({"ready_path": "ready"}, "ready_path must begin with /"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Drain(api(), **options)


def test_the_public_names_are_these():
    names = "Consul Drain Eureka Instance Nacos Registry State ZooKeeper notice"
    assert [name for name in dir(k8s_grace_drain) if name[0] != "_"] == names.split()


def test_importing_it_loads_no_framework_and_no_client():
    script = "import json, sys, k8s_grace_drain; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert not {"fastapi", "starlette", "django", "uvicorn", "httpx2", "kazoo"} & set(loaded)


def test_an_ordinary_request_calls_nothing_but_the_app():
    """So it makes no system call. The benchmark has the cost in time."""
    called = []

    async def bare(scope, receive, send):
        pass

    def profile(frame, event, argument):
        if event.endswith("call"):
            called.append(argument.__name__ if event == "c_call" else frame.f_code.co_name)

    async def scenario():
        app, scope = Drain(bare, token="secret"), {"type": "http", "path": "/a/", "root_path": "/a"}
        await app(scope, None, None)
        sys.setprofile(profile)
        await app(scope, None, None)
        sys.setprofile(None)

    asyncio.run(scenario())
    assert called == ["__call__", "bare", "setprofile"]
