"""gRPC in three runtimes, and WebSockets, on long-lived connections straight to the ClusterIP."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import agent_arms
import stage
from drilling import drill
from outcome import Outcome, Size, subject_of

from support import spring, stock
from support.cluster import Cluster

NAME = "protocol"
SIZE = Size(replicas=3, rate=100)
APPS: dict[str, Callable[[Cluster], stock.Stock]] = {
    "grpc-java": lambda cluster: stock.java_app(cluster, "grpc-java", spring.grpc_server()),
    "grpc-js": lambda cluster: stock.node_app(cluster, "grpc", ready=""),
    "grpcio": lambda cluster: stock.python_app(cluster, "grpcio", "-m", "server", ready=""),
    "websockets": lambda cluster: stock.node_app(cluster, "ws"),
}

find_programs = agent_arms.find_programs


@contextmanager
def staged(cluster: Cluster) -> Iterator[None]:
    yield
    stage.remove(cluster, NAME)


def deploy(cluster: Cluster, arm: str, size: Size) -> None:
    spec = stock.pod_spec(APPS[subject_of(arm)](cluster))
    stage.new_service(cluster, NAME, stock.PORT)
    stage.deploy(cluster, agent_arms.manifest(arm, NAME, spec, size.replicas), NAME)
    time.sleep(stage.LAG_SECONDS)  # for kube-proxy to learn of the Pods


def roll(cluster: Cluster, arm: str, size: Size, report: Path) -> Outcome:
    host, flags = f"{stage.address(cluster, NAME)}:80", ["--connections=kept-alive"]
    url = f"ws://{host}/"
    if subject_of(arm) != "websockets":
        # The samples read their message as the milliseconds that a call takes.
        url, message = f"grpc://{host}/sample.Sample/Work", cluster.scratch / "message"
        message.write_text("50")
        flags.append(f"--data=@{message}")
    return drill(cluster, arm, NAME, {"ClusterIP": url}, size.rate, report, flags=flags)
