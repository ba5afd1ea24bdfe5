"""A Dubbo provider that a caller with its retries off finds through a real ZooKeeper."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import agent_arms
import stage
from drilling import drill
from outcome import Outcome, Size

from support import spring, stock
from support.cluster import Cluster
from support.programs import unavailable

PROVIDER, FRONT = "provider", "front"
SIZE = Size(replicas=2, rate=100)
_JAR = Path("/usr/share/java/zookeeper.jar")
_ZOOKEEPER = f"{stage.NODE}:2181"


def find_programs(arm: str) -> None:
    agent_arms.find_programs(arm)
    if not _JAR.exists():
        unavailable("needs ZooKeeper: apt-get install zookeeper")


@contextmanager
def staged(cluster: Cluster) -> Iterator[None]:
    config = cluster.scratch / "zoo.cfg"
    config.write_text(
        f"dataDir={cluster.scratch}/zookeeper\nclientPort=2181\nclientPortAddress={stage.NODE}\n"
        "admin.enableServer=false\nforceSync=no\n"
    )
    # Beside the cluster a process lies outside its cgroup namespace, where the JVM's probe throws.
    java = [spring.jdk("java"), *spring.QUICK, "-XX:-UseContainerSupport", "-cp", _JAR]
    main = "org.apache.zookeeper.server.ZooKeeperServerMain"
    with cluster.start(*java, main, config, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        app = stock.java_app(cluster, FRONT, spring.dubbo_front())
        stage.new_service(cluster, FRONT, stock.PORT)
        spec = stock.pod_spec(app, ZOOKEEPER=_ZOOKEEPER)
        stage.deploy(cluster, stage.deployment(FRONT, spec, 1), FRONT)
        yield
        stage.remove(cluster, PROVIDER)
        stage.remove(cluster, FRONT)


def deploy(cluster: Cluster, arm: str, size: Size) -> None:
    """Under a shell, since Dubbo leaves cleanly by itself where it gets SIGTERM."""
    app = stock.java_app(cluster, PROVIDER, spring.dubbo_provider(), shell=True)
    spec = stock.under_a_shell(app, ZOOKEEPER=_ZOOKEEPER)
    stage.deploy(cluster, agent_arms.manifest(arm, PROVIDER, spec, size.replicas), PROVIDER)
    stage.wait_for_answers(cluster, f"http://{stage.address(cluster, FRONT)}/work")


def roll(cluster: Cluster, arm: str, size: Size, report: Path) -> Outcome:
    urls = {"Caller": f"http://{stage.address(cluster, FRONT)}/work"}
    return drill(cluster, arm, PROVIDER, urls, size.rate, report, flags=["--indirect"])
