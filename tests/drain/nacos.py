"""Real Nacos servers, from the nacos-server.jar that K8S_GRACE_TEST_NACOS names."""

import base64
import ctypes
import os
import subprocess
from pathlib import Path

import pytest

from drain.processes import fetch
from support.programs import need, wait_for

CLONE_NEWNET = 0x40000000
CLUSTER = (8848, 8858, 8868)  # Each node also takes the ports 1000 below, and 1000 and 1001 above.


def nacos_jar():
    if not (jar := os.environ.get("K8S_GRACE_TEST_NACOS")):
        pytest.skip("needs K8S_GRACE_TEST_NACOS to name a nacos-server.jar")
    return Path(jar).absolute()


@pytest.fixture
def own_network():
    """Move this thread, and all that it starts, to a network that has only loopback."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as before:
        if libc.unshare(CLONE_NEWNET):
            pytest.fail(f"needs root for a network namespace: {os.strerror(ctypes.get_errno())}")
        try:
            subprocess.run([need("ip", "iproute2"), "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(before.fileno(), CLONE_NEWNET) == 0


@pytest.fixture
def nacos(request, run):
    """Start one server, or a node on each of several ports. Gives the list of them."""
    jar = nacos_jar()
    request.getfixturevalue("own_network")  # No setting keeps its gRPC and Raft ports on loopback.

    def launch(port, settings):
        home = run.new_directory()
        settings = {
            "nacos.home": home,
            "user.home": home,
            "server.port": port,
            "nacos.server.main.port": port,
            "nacos.inetutils.ip-address": "127.0.0.1",
            "nacos.deployment.type": "server",
            "nacos.core.auth.admin.enabled": "false",
            "nacos.core.auth.server.identity.key": "test",
            "nacos.core.auth.server.identity.value": "test",
            "nacos.core.auth.plugin.nacos.token.secret.key": base64.b64encode(b"k" * 32).decode(),
            **settings,
        }
        java = [need("java", "default-jre"), "-Xmx512m", "-XX:TieredStopAtLevel=1"]
        java += [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("lang", "util")]
        java += [f"-D{name}={value}" for name, value in settings.items()]
        return run([*java, "-jar", jar], port, directory=home, cwd=home)

    def start(ports=CLUSTER[:1], settings=()):
        mode = {"nacos.standalone": "true"}
        if len(ports) > 1:  # With a list of members, it looks up no address server.
            members = ",".join(f"127.0.0.1:{port}" for port in ports)
            mode = {"nacos.member.list": members, "embeddedStorage": "true"}
        nodes = [launch(port, mode | dict(settings)) for port in ports]
        for node in nodes:
            wait_for(lambda node=node: is_up(node), "Nacos to start", 600)
        return nodes

    return start


def is_up(node):
    assert node.popen.poll() is None, "Nacos has exited"
    paths = ("/nacos/v1/ns/operator/metrics", "/nacos/v3/admin/ns/ops/metrics")
    return "started successfully" in node.log and any(
        '"UP"' in fetch(node.port, path)[1] for path in paths
    )
