"""Nacos and Eureka, against the fakes in fakes.py."""

import asyncio
import itertools
import logging
import time

import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from drain.fakes import Fake, FakeEureka, FakeNacos
from k8s_grace_drain import Consul, Drain, Eureka, Instance, Nacos
from support.programs import wait_for

PAY = Instance("pay", "10.0.0.7", 8000, {"zone": "東京 a&b"})
QUICK = {"interval": 0.02, "lag": 0}


def serving(*registries):
    return TestClient(
        Drain(Starlette(), registries=registries, token="t"), headers={"Authorization": "Bearer t"}
    )


def live_a_whole_life(server, registry):
    """Register, beat, be forgotten, recover, go down, come back and stop. Returns the entry."""
    with serving(registry) as client:
        wait_for(lambda: server.listed and server.beats >= 2, "two beats")
        server.instances.clear()
        (entry,) = wait_for(lambda: server.listed, "a new registration").items()
        assert client.get("/ops/v1/down").status_code == 200
        time.sleep(0.1)
        assert (server.instances, server.calls[-1].method) == ({}, "DELETE")
        assert client.get("/ops/v1/on").status_code == 200
        assert server.listed
    assert (server.instances, server.calls[-1].method) == ({}, "DELETE")
    return entry


@pytest.mark.parametrize(
    ("release", "api"), [("1.4", "v1"), ("2.5", "v2"), ("3.0", "v1"), ("3.2", "v3")]
)
@pytest.mark.parametrize("password", [None, "p&ss wörd"])
def test_nacos_through_a_whole_life(release, api, password, caplog):
    caplog.set_level(logging.DEBUG)
    login = {"username": "nacos", "password": password} if password else {}
    place = {"namespace": "prod", "group": "SHOP", "cluster": "east"}
    with FakeNacos(release, password) as server:
        entry = live_a_whole_life(
            server, Nacos(PAY, server.url, api=api, **login, **place, **QUICK)
        )
    assert entry == (("prod", "SHOP", "east", "pay", "10.0.0.7", "8000", "true"), PAY.metadata)
    assert server.logins == (1 if password else 0)
    assert "jwt-" not in caplog.text
    assert "password" not in caplog.text


@pytest.mark.parametrize("api", ["v1", "v3"])
def test_a_nacos_beat_that_arrives_late_does_not_register_again(api):
    with FakeNacos("3.0") as server:
        assert asyncio.run(Nacos(PAY, f"{server.url}/nacos/", api=api).heartbeat()) is False
    assert server.instances == {}


def test_nacos_logs_in_again_when_its_token_is_refused_or_about_to_expire(caplog, monkeypatch):
    # A refused copy is mended by the next one, and not logged.
    monkeypatch.setattr("k8s_grace_drain._registries.nacos._TO_COPY", 0)
    login = {"username": "nacos", "password": "hunter2"}
    with FakeNacos("3.2", "hunter2") as server:
        with serving(Nacos(PAY, server.url, api="v3", **login, **QUICK)):
            wait_for(lambda: server.beats, "a beat")
            server.token_seconds = 0.1
            server.tokens.clear()
            wait_for(lambda: server.logins >= 4, "more logins")
        assert server.instances == {}
    assert caplog.text.count("answered 403") == 1
    assert "jwt-" not in caplog.text


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"api": "v1"}, "does this server have the v1 API?"),
        ({"api": "v3"}, "check the username, password and permissions"),
        ({"api": "v3", "username": "nacos", "password": "hunter3"}, "user/login answered 403"),
    ],
)
def test_a_nacos_that_refuses_is_explained_and_the_app_still_serves(options, reason, caplog):
    with (
        FakeNacos("3.2", "hunter2") as server,
        serving(Nacos(PAY, server.url, **options, **QUICK)) as client,
    ):
        wait_for(lambda: reason in caplog.text, "the warning")
        assert client.get("/healthz/ready").status_code == 200
    assert "hunter" not in caplog.text


@pytest.mark.parametrize(
    ("release", "options", "used"),
    [
        ("2.5", {}, "v1"),
        ("2.5", {"api": "v2"}, "v1"),
        ("3.0", {"api": "v3"}, "v1"),
        ("3.2", {}, "v3"),
    ],
)
def test_nacos_gets_a_v1_call_or_else_many_copies(release, options, used, monkeypatch):
    monkeypatch.setattr("k8s_grace_drain._registries.nacos._TO_COPY", 600)
    with FakeNacos(release) as server:
        asyncio.run(Nacos(PAY, server.url, **options).register())
    versions = [call.path.split("/")[2] for call in server.calls]
    assert versions == ["v1"] + ([] if used == "v1" else ["v3"] * 24)


@pytest.mark.parametrize("status", [400, 403, 404, 410, 500, 501, 502])
def test_nacos_gets_its_v3_call_however_v1_is_refused(status):
    with Fake(lambda call: (status, "") if "/v1/" in call.path else (200, {"code": 0})) as server:
        assert asyncio.run(Nacos(PAY, server.url).heartbeat()) is True


def test_a_nacos_node_that_is_down_does_not_fail_the_copies():
    statuses = itertools.cycle([404, 200, 502])
    with Fake(lambda call: (next(statuses), {"code": 0})) as server:
        assert asyncio.run(Nacos(PAY, server.url).heartbeat()) is True


def test_a_slow_nacos_gets_fewer_copies():
    def answer(call):
        time.sleep(0.8)
        return (404, "") if "/v1/" in call.path else (200, {"code": 0})

    with Fake(answer) as server:
        asyncio.run(Nacos(PAY, server.url).register())
    assert len(server.calls) == 2


def test_a_nacos_error_inside_a_200_is_an_error():
    with (
        Fake(lambda call: (200, {"code": 30000, "message": "server error"})) as server,
        pytest.raises(Exception, match="with code 30000"),
    ):
        asyncio.run(Nacos(PAY, server.url, api="v3").deregister())


def test_eureka_through_a_whole_life(caplog):
    caplog.set_level(logging.DEBUG)
    with FakeEureka(b"admin:hunter@2") as server:
        url = server.url.replace("//", "//admin:hunter%402@") + "/eureka/"
        key, instance = live_a_whole_life(server, Eureka(PAY, url, **QUICK))
        asyncio.run(Eureka(PAY, url).deregister())  # Nothing is there, and that is fine.
    assert key == ("PAY", "pay-10.0.0.7-8000")
    assert (instance["vipAddress"], instance["port"]["$"]) == ("pay", 8000)
    assert instance["metadata"] == PAY.metadata
    assert "hunter" not in caplog.text


def test_a_new_consul_agent_gets_its_token_and_may_answer_404(monkeypatch):
    monkeypatch.setenv("CONSUL_HTTP_TOKEN", "acl-token\n")
    with Fake(lambda call: (404, "unknown")) as agent:
        consul = Consul(PAY, agent.url)
        assert asyncio.run(consul.heartbeat()) is False
        asyncio.run(consul.deregister())
    assert [call.headers["X-Consul-Token"] for call in agent.calls] == ["acl-token"] * 2


def test_a_registrys_token_does_not_go_to_the_proxy(monkeypatch):
    with Fake(lambda call: (200, "")) as agent, Fake(lambda call: (200, "")) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        asyncio.run(Consul(PAY, agent.url, token="acl-token").register())
    assert (len(agent.calls), proxy.calls) == (1, [])


@pytest.mark.parametrize("host", ["pay-0.pay.shop.svc", "fd00::7", "::1", "::ffff:10.0.0.7"])
def test_a_host_may_be_a_name_or_an_ipv6_address(host):
    assert Instance("pay", host, 80).id == f"pay-{host}-80"


class Slow:
    """A registry of the user's own, whose calls take a while."""

    interval, lag = 0.01, 0

    def __init__(self, seconds):
        self.seconds, self.events = seconds, []

    async def _take_time(self, name):
        self.events.append(name)
        await asyncio.sleep(self.seconds)
        self.events.append(f"{name} done")
        return True

    async def register(self):
        await self._take_time("register")

    async def heartbeat(self):
        return await self._take_time("beat")

    async def deregister(self):
        await self._take_time("deregister")


def test_a_beat_in_flight_ends_before_the_deregistration_begins():
    registry = Slow(0.1)
    with serving(registry) as client:
        wait_for(lambda: "beat" in registry.events, "a beat")
        assert client.get("/ops/v1/down").status_code == 200
    assert registry.events[-3:] == ["beat done", "deregister", "deregister done"]


def test_a_registry_that_hangs_does_not_keep_us_in_another():
    stuck, healthy = Slow(600), Slow(0)
    with serving(stuck, healthy):
        wait_for(lambda: "beat" in healthy.events, "a beat")
    assert healthy.events[-1] == "deregister done"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Instance("pay", "0.0.0.0", 80), "an address that callers can reach"),
        (lambda: Instance("pay", "10.0.0.7", "80"), "port must be an integer"),
        (lambda: Instance("pay", None, 80), "an address that callers can reach"),
        (lambda: Instance("pay", "$(POD_IP)", 80), "an address that callers can reach"),
        (lambda: Instance("pay", "10.0.0.7:80", 80), "an address that callers can reach"),
        (lambda: Instance("pay", "::", 80), "an address that callers can reach"),
        (lambda: Instance("pay", "10.0.0.7", 80, {"weight": 1}), "'weight'. must be text"),
        (lambda: serving(type("Busy", (Slow,), {"interval": 0})(0)), "interval must be more"),
        (lambda: Instance("", "10.0.0.7", 80), "service must be a name"),
        (lambda: Eureka(PAY, "eureka:8761"), "must begin with http://"),
        (lambda: Consul(PAY, interval=0), "interval must be more than 0"),
        (lambda: Nacos(PAY, "http://nacos", api="3"), "api must be v1, v2 or v3"),
        (lambda: Nacos(PAY, "http://nacos", api="v3", username="me"), "both a username and"),
    ],
)
def test_a_bad_argument_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
