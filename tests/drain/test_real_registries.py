"""Consul and ZooKeeper, against the real servers."""

import asyncio
import json
import os
import signal
import time
from pathlib import Path

import pytest
from kazoo.client import KazooClient

from drain.processes import fetch
from k8s_grace_drain import Instance, ZooKeeper
from support.programs import free_port, need, unavailable, wait_for

ZOOKEEPER_JAR = Path("/usr/share/java/zookeeper.jar")


@pytest.fixture
def start_consul(run):
    ports = {"http": free_port(), "server": free_port(), "serf_lan": free_port()}
    ports |= {"dns": -1, "grpc": -1, "serf_wan": -1}
    settings = {"ports": ports, "disable_update_check": True, "connect": {"enabled": False}}

    def start():
        directory = run.new_directory()
        (directory / "consul.json").write_text(json.dumps(settings))
        command = [need("consul"), "agent", "-dev", "-bind=127.0.0.1", "-log-level=warn"]
        agent = run([*command, "-config-dir", directory], ports["http"], directory=directory)
        agent.wait_until(lambda: "127.0.0.1" in fetch(agent.port, "/v1/status/leader")[1], "a vote")
        return agent

    return start


def passing(agent):
    """The ports that a caller would be given."""
    entries = json.loads(fetch(agent.port, "/v1/health/service/sample?passing")[1])
    return sorted(entry["Service"]["Port"] for entry in entries)


def test_consul_through_a_whole_life(sample, start_consul):
    agent = start_consul()
    registry = {"kind": "Consul", "url": agent.url, "interval": 0.3}
    neighbour = sample(registry=registry, ready=False)
    app = sample("workers", registry=registry, delay=600, flags=["cold"], ready=False)
    app.wait_status(599)
    wait_for(lambda: passing(agent) == [neighbour.port], "the warm instance alone")
    app.flag("cold").unlink()
    both = sorted([app.port, neighbour.port])
    wait_for(lambda: passing(agent) == both, "both instances")

    neighbour.kill()
    wait_for(lambda: passing(agent) == [app.port], "only the one that beats to pass")

    assert app.order("down") == 200
    wait_for(lambda: not passing(agent), "down")
    assert app.order("on") == 200
    wait_for(lambda: passing(agent), "on")

    agent.kill()
    app.wait_log("Consul failed, and will be tried again")
    assert app.status() == 200
    agent = start_consul()  # It remembers nothing.
    wait_for(lambda: passing(agent) == [app.port], "recovery from a restart")
    entry = f"sample-127.0.0.1-{app.port}"
    assert fetch(agent.port, f"/v1/agent/service/deregister/{entry}", method="PUT")[0] == 200
    app.wait_log("Consul has forgotten this instance")
    wait_for(lambda: entry in fetch(agent.port, "/v1/agent/services")[1], "recovery from removal")

    app.signal()
    wait_for(lambda: entry not in fetch(agent.port, "/v1/agent/services")[1], "deregistration")
    time.sleep(0.7)  # Two beats, had they gone on.
    assert passing(agent) == []
    assert app.status("/work") == 200


@pytest.fixture
def zookeeper(run):
    if not ZOOKEEPER_JAR.exists():
        unavailable("needs ZooKeeper: apt-get install zookeeper")
    directory, port = run.new_directory(), free_port()
    (directory / "zoo.cfg").write_text(
        f"dataDir={directory}\nclientPort={port}\nclientPortAddress=127.0.0.1\n"
        "tickTime=100\nmaxSessionTimeout=60000\nadmin.enableServer=false\nforceSync=no\n"
    )
    java = [need("java", "zookeeper"), "-XX:TieredStopAtLevel=1", "-Dzookeeper.preAllocSize=64"]
    main = ["-cp", ZOOKEEPER_JAR, "org.apache.zookeeper.server.ZooKeeperServerMain"]
    run([*java, *main, directory / "zoo.cfg"], port, directory=directory)
    observer = KazooClient(
        f"127.0.0.1:{port}", connection_retry={"max_tries": -1, "max_delay": 0.2}
    )
    observer.start(60)
    yield observer, {"kind": "ZooKeeper", "hosts": f"127.0.0.1:{port}", "interval": 0.1}
    observer.stop()
    observer.close()


def test_zookeeper_through_a_whole_life(sample, zookeeper):
    observer, registry = zookeeper
    registry |= {"client_options": {"timeout": 60}}
    app = sample(registry=registry)
    path = f"/services/sample/sample-127.0.0.1-{app.port}"
    assert wait_for(lambda: observer.exists(path), "the node").ephemeralOwner
    described = json.loads(observer.get(path)[0])
    assert (described["address"], described["port"]) == ("127.0.0.1", app.port)

    observer.delete(path)
    wait_for(lambda: observer.exists(path), "recovery")
    assert (app.order("down"), observer.exists(path)) == (200, None)
    assert app.order("on") == 200

    # The node outlives a killed process. The next run takes it over, with no moment of absence.
    app.kill()
    dead_session = observer.exists(path).ephemeralOwner
    app = sample(registry=registry, port=app.port, delay=600)
    wait_for(lambda: observer.exists(path).ephemeralOwner != dead_session, "the takeover", 30)

    app.signal()
    wait_for(lambda: not observer.exists(path), "deregistration", 30)
    assert app.status("/work") == 200


@pytest.mark.parametrize(
    ("host", "uri"), [("10.0.0.7", "http://10.0.0.7:80"), ("fd00::7", "http://[fd00::7]:80")]
)
def test_zookeepers_node_spells_out_the_uri_for_a_spring_caller(zookeeper, host, uri):
    observer, registry = zookeeper
    entry = ZooKeeper(Instance("pay", host, 80), registry["hosts"])
    asyncio.run(entry.register())
    described = json.loads(observer.get(f"/services/pay/pay-{host}-80")[0])
    asyncio.run(entry.deregister())
    assert described["uriSpec"] == {"parts": [{"value": uri, "variable": False}]}


def test_zookeeper_gets_a_new_node_after_the_session_has_expired(sample, zookeeper):
    observer, registry = zookeeper
    path = "/dubbo/pay/providers/one"
    app = sample(registry=registry | {"path": path, "client_options": {"timeout": 1}})
    wait_for(lambda: observer.exists(path), "the node")
    os.kill(app.pid, signal.SIGSTOP)
    wait_for(lambda: not observer.exists(path), "the session to expire")
    os.kill(app.pid, signal.SIGCONT)
    wait_for(lambda: observer.exists(path), "a new node")
