"""A Spring Cloud or Dubbo app is listed in a real registry only once it has been warmed up."""

import json
import os
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from agents.test_java_rpc import ephemeral_nodes
from agents.test_spring_registries import JSON, REFRESHABLE, Eureka, consul_client, refresh
from drain.nacos import own_network  # noqa: F401
from drain.processes import TOKEN, fetch
from drain.test_real_registries import start_consul, zookeeper  # noqa: F401
from support import spring
from support.agents import Volume
from support.kubelet import Pod
from support.programs import free_port, wait_for
from support.spring import READINESS, agent_lines, launch, ready

WARM_UP = {"warm-up": "POST /work {}", "warm-up-limit": 1, "delay": 1}


def pod_of(registry, client, settings, **env):
    """Its runner waits for the file "go", and its own startup probe is Actuator's readiness."""
    properties = client | {
        "server.address": "127.0.0.1",
        "server.port": "@PORT",
        "spring.application.name": "service",
        "spring.cloud.client.hostname": "127.0.0.1",
        "spring.cloud.inetutils.ignored-interfaces": ".*",
        "management.endpoint.health.probes.enabled": "true",
        "sample.warm-until": "@HOME/go",
    }
    options = "-Duser.home=@HOME", "-Djava.io.tmpdir=@HOME", "-XX:-UsePerfData"
    command = spring.service(registry).command(*options)
    command += [f"--{name}={value}" for name, value in properties.items()]
    port = free_port()
    own = {"startupProbe": {"httpGet": {"path": READINESS, "port": port}, "timeoutSeconds": 30}}
    return Pod(command, "java", settings=settings, env=env, container=own, ready=False, port=port)


def reach_runner(pod):
    pod.wait_until(lambda: "waiting for" in pod.log, "its runner", 240)


def startup_probe(pod):
    return pod.exec(pod.app["startupProbe"]["exec"]["command"], 240).returncode == 0


def stays(condition, seconds=1):
    for _ in range(int(seconds * 10)):
        assert condition()
        time.sleep(0.1)


def check_through_a_mesh(port, caller="nginx"):
    with closing(HTTPConnection("127.0.0.1", port, 60, ("127.0.0.6", 0))) as connection:
        connection.request("GET", "/ops/v1/check", headers={"User-Agent": caller})
        return connection.getresponse().status


@pytest.fixture
def volume(tmp_path):
    volume = Volume(tmp_path, "java")
    volume.state.mkdir(parents=True, exist_ok=True)
    return volume


@pytest.mark.matrix
def test_eureka_lists_it_after_its_warm_up_and_a_pod_that_does_not_ask_at_once(run):
    eureka = Eureka(run)

    def status_of(pod):
        status, body = fetch(eureka.port, "/eureka/apps/SERVICE", headers=JSON)
        found = json.loads(body)["application"]["instance"] if status == 200 else []
        return {each["port"]["$"]: each["status"] for each in found}.get(pod.port)

    # Its client would register at each heartbeat, and its handler reports Actuator's readiness.
    eager = REFRESHABLE | {
        "eureka.instance.lease-renewal-interval-in-seconds": 1,
        "eureka.client.healthcheck.enabled": "true",
    }
    with (
        pod_of("eureka", eureka.client | eager, WARM_UP, K8S_GRACE_TOKEN=TOKEN) as pod,
        pod_of("eureka", eureka.client, {"delay": 1}) as control,
    ):
        reach_runner(pod)
        reach_runner(control)
        wait_for(lambda: status_of(control) == "UP", "the control, whose runner has not ended")
        assert not startup_probe(pod)
        (pod.home / "go").touch()
        pod.wait_until(lambda: pod.get("/ops/v1/check").status == 200, "Spring")
        refresh(pod)
        stays(lambda: status_of(pod) is None, 2)
        assert check_through_a_mesh(pod.port) == 599
        assert check_through_a_mesh(pod.port, "kube-probe/k8s-grace") == 200

        assert startup_probe(pod)
        pod.wait_until(lambda: pod.get(READINESS).status == 200, "readiness")
        stays(lambda: status_of(pod) == "UP")
        assert check_through_a_mesh(pod.port) == 200
        for route, status in ("down", "DOWN"), ("on", "UP"):
            assert fetch(pod.port, f"/ops/v1/{route}", TOKEN)[0] == 200
            stays(lambda status=status: status_of(pod) == status)
        assert not [line for line in pod.lines if line.startswith("cannot")]


def test_consul_lists_it_after_its_warm_up_and_readiness_waits_for_that(start_consul):  # noqa: F811
    consul = start_consul()

    def passing():
        return json.loads(fetch(consul.port, "/v1/health/service/service?passing")[1])

    # Its first heartbeat carries Actuator's health, and its second comes minutes later.
    beating = {
        "spring.cloud.consul.discovery.heartbeat.enabled": "true",
        "spring.cloud.consul.discovery.heartbeat.ttl": "600s",
        "spring.cloud.consul.discovery.fail-fast": "false",
    }
    with pod_of("consul", consul_client(consul) | beating, WARM_UP) as pod:
        (pod.home / "go").touch()
        reach_runner(pod)
        pod.wait_until(lambda: pod.get(READINESS).status == 200, "Spring")
        stays(lambda: fetch(consul.port, "/v1/agent/services")[1].strip() == "{}")

        consul.kill()
        assert startup_probe(pod)
        assert pod.get(READINESS).status == 503
        pod.wait_log("k8s-grace: cannot join Consul yet")
        consul = start_consul()
        pod.wait_until(lambda: pod.get(READINESS).status == 200, "readiness")
        wait_for(passing, "its first heartbeat")

        stop = pod.delete()
        pod.wait_log("k8s-grace: left Consul")
        assert not passing() and stop.result(120).status == 143


@pytest.mark.matrix
def test_a_registry_that_stays_down_holds_readiness_only_so_long(run, volume, start_consul):  # noqa: F811
    consul = start_consul()
    consul.kill()
    env = volume.env | {"K8S_GRACE_WARM_UP_BOUND": 600, "K8S_GRACE_REGISTRY_BOUND": 5}
    app = ready(launch(run, spring.service("consul"), consul_client(consul), env))
    (volume.state / "warmed").touch()
    assert app.status(READINESS) == 503
    assert "no registry has confirmed within 5 s" in ready(app).log
    consul = start_consul()
    wait_for(lambda: str(app.port) in fetch(consul.port, "/v1/agent/services")[1], "the entry")


@pytest.mark.matrix
@pytest.mark.parametrize("late", ["the warm-up has not ended", "Spring is not ready"])
def test_zookeeper_lists_it_at_the_bound(run, volume, zookeeper, late):  # noqa: F811
    observer, registry = zookeeper
    settings = {
        "spring.cloud.zookeeper.connect-string": registry["hosts"],
        "spring.cloud.zookeeper.discovery.instance-host": "127.0.0.1",
        "sample.warm-until": "never" if "Spring" in late else ".",
    }
    (volume.state / "warmed").touch()  # As the container's last run has left it.
    env = volume.env | {"K8S_GRACE_WARM_UP_BOUND": 3}
    app = launch(run, spring.service("zookeeper"), settings, env)
    if "Spring" in late:
        app.wait_log("Starting Service")
        (volume.state / "warmed").touch()
    wait_for(lambda: list(ephemeral_nodes(observer)), "the entry", 240)
    app.wait_log("k8s-grace: joined ZooKeeper")
    assert agent_lines(app)[0] == f"{late} after 3 s, so the app is no longer held back"


@pytest.mark.matrix
def test_a_dubbo_provider_is_listed_after_its_warm_up(request, run, volume):
    provider = spring.dubbo_provider()
    request.getfixturevalue("own_network")  # No setting keeps Dubbo on loopback.
    observer, registry = request.getfixturevalue("zookeeper")
    port, home = free_port(), run.new_directory()
    env = {"ZOOKEEPER": registry["hosts"], "PORT": port, "K8S_GRACE_WARM_UP_BOUND": 600}
    app = run(provider.command(f"-Duser.home={home}"), env=volume.env | env, cwd=home)
    wait_for(lambda: "providing" in app.log, "the provider", 240)

    def entries():  # One for its interface, and one for the application.
        return [path for path in ephemeral_nodes(observer) if str(port) in path]

    stays(lambda: not entries(), 2)
    # Older than the JVM, as when a start script took long, but from this run of the container.
    (home / "warmed").write_text(Path("/proc/1/stat").read_text().rpartition(")")[2].split()[19])
    os.utime(home / "warmed", (0, 0))
    (home / "warmed").rename(volume.state / "warmed")
    wait_for(lambda: len(entries()) == 2, "its entries")
    assert agent_lines(app) == ["joined Dubbo's registry"]
