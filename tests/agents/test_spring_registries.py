"""Spring Cloud services leave real registries, while a real LoadBalancer caller loads them."""

import json
import os
import re
import time

import pytest

from drain.conftest import sample  # noqa: F401
from drain.nacos import nacos, own_network  # noqa: F401
from drain.processes import Load, fetch
from drain.test_real_registries import start_consul, zookeeper  # noqa: F401
from support import spring
from support.agents import Volume
from support.programs import free_port, wait_for
from support.spring import agent_lines, launch, ready, report

pytestmark = pytest.mark.matrix
JSON = {"Content-Type": "application/json", "Accept": "application/json"}
REFRESHABLE = {"management.endpoints.web.exposure.include": "health,refresh"}


def refresh(service):
    assert fetch(service.port, "/actuator/refresh", method="POST", headers=JSON)[0] == 200


class Fleet:
    """A service with the agent, and a caller that finds it through a registry."""

    def __init__(self, run, volume, registry, settings):
        self.volume = volume
        calling = {
            "spring.application.name": "caller",
            "sample.callee": "sample",
            "spring.cloud.loadbalancer.cache.ttl": "1s",
        }
        self.settings = settings | REFRESHABLE | {"spring.application.name": "sample"}
        service, caller = spring.service(registry), spring.caller(registry)
        self.service = launch(run, service, self.settings, volume.env)
        self.caller = launch(run, caller, settings | calling)
        ready(self.service)
        ready(self.caller)

    def listed(self):
        status, body = fetch(self.caller.port, "/instances")
        assert status == 200
        return set(json.loads(body))

    def wait_listed(self, *processes):
        urls = {process.url for process in processes}
        wait_for(lambda: self.listed() == urls, f"the caller to find {urls}")

    def watch_only(self, other):
        for _ in range(25):  # Over two rounds of every timer, as they are set here.
            assert self.listed() == {other.url}
            time.sleep(0.1)

    def give_way(self, leave, other, trouble="Exception"):
        """Under load, the service leaves, stays out, and ends. Every request is answered."""
        self.wait_listed(self.service, other)
        with Load(self.caller.port, clients=2) as load:
            wait_for(lambda: len(load.answers) == 2 or load.failures, "answers from both")
            leave(self.volume, delay=600)
            self.wait_listed(other)
            self.watch_only(other)
            # Eureka's starter registers again at any refresh, and Nacos's if a setting has changed.
            changed = "spring.cloud.nacos.discovery.metadata.colour=green"
            (self.service.directory / "application.properties").write_text(changed)
            refresh(self.service)
            self.watch_only(other)
            before = len(self.service.log)
            self.service.signal()
            self.service.wait(60)
            load.wait_more()
        assert load.failures == []
        shutdown = self.service.log[before:]
        assert "pools closed" in shutdown and "at k8sgrace." not in shutdown
        # A client's own threads complain if the end cuts a heartbeat or a fetch short.
        entries = re.split(r"\n(?=\d{4}-\d\d-\d\dT)", shutdown)
        closing = "\n".join(entry for entry in entries if "ShutdownHook]" in entry)
        assert closing and trouble not in closing

    def assert_said(self, registry, lag):
        said = {line.partition(":")[0] for line in agent_lines(self.service)}
        assert said == {"leaving", f"left {registry}"}
        assert report(self.volume)["lag"] == str(lag)


@pytest.fixture
def volume(tmp_path):
    return Volume(tmp_path, "java")


class Eureka:
    """A real Eureka server that answers from no cache."""

    def __init__(self, run):
        self._run, self.port = run, free_port()
        self.url = f"http://127.0.0.1:{self.port}/eureka"
        self.client = {
            "eureka.instance.hostname": "127.0.0.1",
            "eureka.client.service-url.defaultZone": self.url,
        }
        self.start()

    def start(self):
        settings = {
            "server.port": self.port,
            "eureka.client.register-with-eureka": "false",
            "eureka.client.fetch-registry": "false",
            "eureka.server.use-read-only-response-cache": "false",
        }
        self.server = ready(launch(self._run, spring.eureka_server(), self.client | settings))

    def statuses(self):
        status, body = fetch(self.port, "/eureka/apps/SERVICE", headers=JSON)
        instances = json.loads(body)["application"]["instance"] if status == 200 else []
        return [instance["status"] for instance in instances]


def test_eureka_with_its_health_check_handler_and_with_drains_client(run, leave, volume, sample):  # noqa: F811
    eureka = Eureka(run)
    settings = {
        "eureka.instance.lease-renewal-interval-in-seconds": 1,
        "eureka.client.registry-fetch-interval-seconds": 1,
        "eureka.client.initial-instance-info-replication-interval-seconds": 1,
        "eureka.client.instance-info-replication-interval-seconds": 1,
        "eureka.client.healthcheck.enabled": "true",
        # So that the handler says UP though readiness refuses, as in an app with no probes.
        "management.endpoint.health.status.order": "up,out-of-service,down,unknown",
    }
    fleet = Fleet(run, volume, "eureka", eureka.client | settings)
    python = sample(registry={"kind": "Eureka", "url": eureka.url, "interval": 1}, delay=600)
    fleet.give_way(leave, python)
    fleet.assert_said("Eureka", 95)
    python.signal()
    fleet.wait_listed()
    assert "failed" not in python.log


def test_boot_2_and_4_leave_a_eureka_that_was_down_at_first(run, leave, volume):
    eureka = Eureka(run)
    # Left to itself, this client would not try again within the test.
    settings = REFRESHABLE | {
        "eureka.client.initial-instance-info-replication-interval-seconds": 1,
        "eureka.client.instance-info-replication-interval-seconds": 120,
        "eureka.instance.lease-renewal-interval-in-seconds": 120,
    }

    def start(boot, release):
        service, java = (
            spring.app("Service", "tomcat", "eureka", boot=boot),
            spring.java_of(release),
        )
        return launch(run, service, eureka.client | settings, volume.env, java=java)

    old = start(2, 8)
    new = start(4, 25)
    for service in old, new:  # A refresh gives each a new Eureka client, which the agent must find.
        refresh(ready(service))
    wait_for(lambda: eureka.statuses() == ["UP", "UP"], "both to register")

    eureka.server.kill()
    leave(volume, delay=600)
    for service in old, new:
        service.wait_log("k8s-grace: cannot leave Eureka yet, and will try again")
    eureka.start()
    for service in old, new:
        service.wait_log("k8s-grace: left Eureka")
        assert service.log.count("k8s-grace: cannot") == 1
    assert eureka.statuses() == ["DOWN", "DOWN"]


def consul_client(agent):
    return {
        "spring.cloud.consul.host": "127.0.0.1",
        "spring.cloud.consul.port": agent.port,
        "spring.cloud.consul.discovery.hostname": "127.0.0.1",
    }


def test_consul(run, leave, volume, sample, start_consul):  # noqa: F811
    agent = start_consul()
    fleet = Fleet(run, volume, "consul", consul_client(agent))
    python = sample(registry={"kind": "Consul", "url": agent.url})
    fleet.give_way(leave, python)
    fleet.assert_said("Consul", 35)

    # The hook still runs, so this one starts while it is leaving.
    late = launch(run, spring.service("consul"), fleet.settings, volume.env)
    late.wait_log("Started Service")
    assert fleet.listed() == {python.url}
    late.signal()
    late.wait(60)
    assert "with consul" not in late.log


def test_spring_on_an_unknown_server_says_so_and_still_leaves(run, leave, volume, start_consul):  # noqa: F811
    agent = start_consul()
    undertow = spring.app("Service", "undertow", "consul")
    app = ready(launch(run, undertow, consul_client(agent), volume.env))
    assert "service" in fetch(agent.port, "/v1/agent/services")[1]
    hook = leave(volume, delay=1)
    app.wait_log("k8s-grace: left Consul")
    assert json.loads(fetch(agent.port, "/v1/agent/services")[1]) == {}
    app.wait_status(503, spring.READINESS)
    assert spring.answer(spring.post(app)) == (200, False)
    assert hook.wait() == 0
    app.wait_log("it does not count work on port")
    assert re.search(rf"on port [\d,]*\b{app.port}\b", app.log)  # With no Pod, it sees others too.
    assert "server is not Tomcat" in app.log and report(volume)["lag"] == "35"


def test_consul_keeps_the_entry_of_an_app_that_asks_for_that(run, leave, volume, start_consul):  # noqa: F811
    agent = start_consul()
    settings = consul_client(agent) | {"spring.cloud.consul.discovery.deregister": "false"}
    app = ready(launch(run, spring.service("consul"), settings, volume.env))
    assert leave(volume, delay=1).wait() == 0
    assert "service" in fetch(agent.port, "/v1/agent/services")[1]
    assert "stays listed in Consul" in app.log and "lag" not in report(volume)


def test_zookeeper_and_the_uri_of_drains_node(run, leave, volume, sample, zookeeper):  # noqa: F811
    _, registry = zookeeper
    settings = {
        "spring.cloud.zookeeper.connect-string": registry["hosts"],
        "spring.cloud.zookeeper.discovery.instance-host": "127.0.0.1",
    }
    fleet = Fleet(run, volume, "zookeeper", settings)
    fleet.give_way(leave, sample(registry=registry))
    fleet.assert_said("ZooKeeper", 35)


@pytest.mark.skipif(
    not os.environ.get("K8S_GRACE_TEST_NACOS"),
    reason="needs K8S_GRACE_TEST_NACOS to name a nacos-server.jar",
)
def test_nacos(request, run, leave, volume, sample):  # noqa: F811
    spring.service("nacos")  # Built first: Nacos runs in a network that has only loopback.
    spring.caller("nacos")
    (server,) = request.getfixturevalue("nacos")()
    settings = {
        "spring.cloud.nacos.discovery.server-addr": f"127.0.0.1:{server.port}",
        "spring.cloud.nacos.discovery.ip": "127.0.0.1",
    }
    fleet = Fleet(run, volume, "nacos", settings)
    other = sample(registry={"kind": "Nacos", "url": server.url})
    # Nacos's client has shutdown hooks of its own, which race Spring's and log exceptions.
    fleet.give_way(leave, other, trouble="at k8sgrace.")
    fleet.assert_said("Nacos", 45)
