"""Dubbo with a real ZooKeeper and its own consumers, and Sentinel's gate on Dubbo and gRPC."""

import json
import socket
from contextlib import suppress
from http.client import HTTPConnection

import pytest
from kazoo.exceptions import NoNodeError

from agents.against_a_sleep.http2 import Connection
from drain.nacos import own_network  # noqa: F401
from drain.processes import Load, fetch
from drain.test_real_registries import zookeeper  # noqa: F401
from support import spring
from support.agents import Volume
from support.programs import free_port, wait_for
from support.spring import agent_lines, report

pytestmark = pytest.mark.matrix

SERVICE = "sample.DubboProvider$Work"
UNAVAILABLE = "14"


@pytest.fixture
def volume(tmp_path):
    return Volume(tmp_path, "java")


@pytest.fixture
def start(run):
    def start(sample, **env):
        port, home = free_port(), run.new_directory()
        command = sample.command(f"-Duser.home={home}")
        return run(command, port, directory=home, env=env | {"PORT": port}, cwd=home)

    return start


def ephemeral_nodes(zookeeper_client, path=""):
    with suppress(NoNodeError):
        children, node = zookeeper_client.get_children(path or "/", include_data=True)
        if node.ephemeralOwner and "/consumers/" not in path:
            yield path
        for child in children:
            yield from ephemeral_nodes(zookeeper_client, f"{path}/{child}")


def hessian(*texts):
    return b"".join(bytes([len(text)]) + text.encode() for text in texts)


def first_call(protocol, port):
    """The answer to a call on a new connection, as text, or None if a GOAWAY came first."""
    with socket.create_connection(("127.0.0.1", port), timeout=60) as sock:
        if protocol == "tri":
            wrapped = b"\x0a\x08hessian4\x12\x01N\x1a\x10java.lang.String"
            answer = Connection(sock).call(f"/{SERVICE}/work", wrapped)
            return answer and str(answer.result(60))
        body = hessian("2.0.2", SERVICE, "0.0.0", "work", "Ljava/lang/String;") + b"NHZ"
        sock.sendall(b"\xda\xbb\xc2\x00" + (1).to_bytes(8) + len(body).to_bytes(4) + body)
        with sock.makefile("rb") as incoming:
            while True:
                head = incoming.read(16)
                body = incoming.read(int.from_bytes(head[12:]))
                if not head[2] & 0x80:  # The read-only notice is a request.
                    return str(body)


@pytest.mark.parametrize("protocol", ["dubbo", "tri"])
def test_a_dubbo_provider_gives_way(request, start, leave, volume, protocol):
    provider, front = spring.app("DubboProvider", "dubbo", "sentinel-rpc"), spring.dubbo_front()
    request.getfixturevalue("own_network")  # No setting keeps Dubbo on loopback.
    observer, registry = request.getfixturevalue("zookeeper")
    env = {"PROTOCOL": protocol, "ZOOKEEPER": registry["hosts"]}
    old, new = start(provider, **env, **volume.env), start(provider, **env)
    wait_for(lambda: "providing" in old.log and "providing" in new.log, "the providers", 240)
    listed = start(front, **env, TIMEOUT_MS=600_000)
    # This consumer is given one address, as that of a Service.
    direct = start(front, PROVIDER=f"{protocol}://127.0.0.1:{old.port}", TIMEOUT_MS=600_000)
    wait_for(lambda: direct.status("/work") == listed.status("/work") == 200, "the consumers", 240)
    for port in old.port, new.port:
        wait_for(lambda port=port: fetch(listed.port, "/work") == (200, str(port)), "each provider")

    def is_listed():
        return str(old.port) in str(list(ephemeral_nodes(observer)))

    def is_spared():
        before = load.answers[str(old.port)]
        load.wait_more()
        return load.answers[str(old.port)] == before

    held, gate = spring.hold(direct, "/work", served_by=old)
    assert is_listed()
    with Load(listed.port, clients=2) as load:
        with Load(direct.port, clients=2) as direct_load:
            hook = leave(volume, delay=600)
            wait_for(lambda: not is_listed(), "the provider to leave")
            wait_for(is_spared, "the consumer to follow")
            direct_load.wait_more(200)
        assert direct_load.failures == []
        assert str(old.port) in first_call(protocol, old.port)
        said = report(volume)
        assert (said["lag"], said["ports"]) == ("10", str(old.port))
        hook.kill()

        hook = leave(volume, delay=0, drain=600)
        wait_for(lambda: "No provider" in fetch(direct.port, "/work")[1], "the notice")
        wait_for(lambda: "SentinelBlock" in str(first_call(protocol, old.port)), "the gate")
        wait_for(lambda: report(volume)["busy"] == "1", "the held call alone")
        assert is_spared() and hook.popen.poll() is None
        gate.touch()
        assert (spring.answer(held)[0], hook.wait()) == (200, 0)
        old.kill()
        load.wait_more()
    assert load.failures == []
    assert not [line for line in agent_lines(old) if line.startswith("cannot")]


def test_triple_over_http1(request, run, start, leave, volume):
    whole = spring.dubbo_provider()
    sample = whole._replace(directory=run.new_directory())
    for jar in whole.directory.iterdir():
        if not jar.name.startswith("spring-"):
            (sample.directory / jar.name).symlink_to(jar)
    request.getfixturevalue("own_network")
    provider = start(sample, PROTOCOL="tri", **volume.env)
    provider.wait_log("providing")

    def call(until=None):
        connection = HTTPConnection("127.0.0.1", provider.port, timeout=60)
        headers = {"Content-Type": "application/json"}
        connection.request("POST", f"/{SERVICE}/work", json.dumps([until]), headers)
        return connection

    gate = provider.directory / "gate"
    idle, held = call(), call(str(gate))
    assert spring.answer(idle) == (200, False)
    provider.wait_log("waiting for")
    hook = leave(volume, delay=0, drain=600)
    assert idle.sock.recv(1) == b""
    wait_for(lambda: report(volume)["busy"] == "1", "the held call alone")
    gate.touch()
    assert (spring.answer(held), hook.wait()) == ((200, True), 0)
    assert "k8s-grace: cannot" not in provider.log


def test_grpc_with_a_port_for_health_and_sentinels_gate(start, leave, volume):
    sample, health = (
        spring.app("GrpcBesideTomcat", "grpc-shaded", "tomcat", "sentinel-rpc"),
        free_port(),
    )
    server = start(sample, HEALTH_PORT=health, **volume.env)
    server.wait_log("serving")
    wait_for(lambda: fetch(health, "/")[0], "the port for health")

    def status():
        connection = Connection(socket.create_connection(("127.0.0.1", server.port)))
        answer = connection.call("/sample.Sample/Work", b"")
        return answer and answer.result(60)[0]["grpc-status"]

    arrivals = spring.leave_without_a_hook(server, volume)
    assert status() == "0"
    wait_for(lambda: status() and " /sample.Sample/Work " in arrivals.read_text(), "an arrival")
    sock = socket.create_connection(("127.0.0.1", server.port))
    slow = Connection(sock)
    in_flight = slow.call("/sample.Sample/Work", b"600000")
    hook = leave(volume, delay=0.5, drain=600)
    wait_for(lambda: status() == UNAVAILABLE, "the gate")
    assert slow.last_streams == [2**31 - 1] and not in_flight.done()
    assert fetch(health, "/")[0] == 200 and hook.popen.poll() is None
    assert set(report(volume)["ports"].split(",")) == {str(server.port), str(health)}
    sock.shutdown(socket.SHUT_RDWR)
    assert hook.wait() == 0
