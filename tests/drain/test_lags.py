"""How long Drain serves on for the callers of its registries."""

import re
import time

import pytest

from k8s_grace_drain import Consul, Drain, Eureka, Instance, Nacos, ZooKeeper
from k8s_grace_engine.reading.kinds import workloads_in
from k8s_grace_engine.traffic.lags import registry_lag
from support import ROOT
from support.manifests import container, pod

ME = Instance("payments", "127.0.0.1", 8000)
URL = "http://127.0.0.1:1"
SPRING_FINDS_IT_BY = {
    Eureka: "EUREKA_CLIENT_SERVICEURL_DEFAULTZONE",
    Nacos: "SPRING_CLOUD_NACOS_DISCOVERY_SERVER_ADDR",
    Consul: "SPRING_CLOUD_CONSUL_DISCOVERY_ENABLED",
    ZooKeeper: "SPRING_CLOUD_ZOOKEEPER_DISCOVERY_ENABLED",
}


@pytest.mark.parametrize("registry", SPRING_FINDS_IT_BY)
def test_the_engine_the_java_agent_and_drain_agree_on_a_registrys_lag(registry):
    """They ship apart, so each has its own copy."""
    (source,) = (ROOT / "agents/java/src/main").rglob("Registry.java")
    (java,) = re.findall(rf'\("{registry.__name__}", (\d+)', source.read_text())
    env = [{"name": SPRING_FINDS_IT_BY[registry], "value": "true"}]
    (workload,) = workloads_in(pod(container(env=env)))
    engine = registry_lag(workload.pod.containers[0], "agent").seconds
    assert registry(ME, URL).lag == int(java) == engine


async def nothing(scope, receive, send): ...


@pytest.mark.parametrize(
    ("env", "arguments", "gunicorn", "waits"),
    [
        ({"PLANNED_GRACE": 140}, {}, None, 95),
        ({"PLANNED_GRACE": 140, "PLANNED_DELAY": 100}, {}, None, 100),
        ({"PLANNED_GRACE": 140}, {"registries": []}, None, 10),
        ({"PLANNED_GRACE": 60}, {}, None, 40),
        ({"PLANNED_GRACE": 60}, {"drain": 30}, None, 25),
        ({"PLANNED_GRACE": 15}, {}, None, 10),
        ({"PLANNED_GRACE": 140}, {}, 50, 30),
        ({"PLANNED_GRACE": 140, "DELAY": 3}, {}, None, 3),
        ({"PLANNED_GRACE": 140}, {"delay": 0}, None, 0),
        ({"PLANNED_GRACE": "", "PLANNED_DELAY": 20}, {}, None, 20),
        ({}, {}, None, 10),
    ],
)
def test_a_default_delay_grows_to_the_lag_as_far_as_there_is_room(
    env, arguments, gunicorn, waits, monkeypatch, caplog
):
    for name, value in env.items():
        monkeypatch.setenv(f"K8S_GRACE_{name}", str(value))
    plan = Drain(nothing, **{"registries": [Nacos(ME, URL), Eureka(ME, URL)]} | arguments)._plan
    assert plan.longest_delay(gunicorn) == waits
    plan.warn_if_too_short(gunicorn)
    advice = "--graceful-timeout 115" if gunicorn else "K8S_GRACE_DELAY=95"
    assert (advice in caplog.text) == (waits < plan.lag)


def test_after_sigterm_only_an_instance_that_was_listed_serves_on_for_the_lag(sample):
    env = {"K8S_GRACE_PLANNED_DELAY": 0, "K8S_GRACE_PLANNED_GRACE": 900}
    unlisted = sample(delay=None, env=env | {"LAG": 600}, flags=["cold"], ready=False)
    listed = sample(delay=None, env=env | {"LAG": 2})
    unlisted.wait_status(599).signal()
    began = time.monotonic()
    listed.signal()
    listed.wait_event("deregister")
    assert listed.status("/work") == 200
    listed.wait_event("closed")
    assert time.monotonic() - began >= 2
    unlisted.wait_event("closed")
    assert "WARNING" not in listed.log
