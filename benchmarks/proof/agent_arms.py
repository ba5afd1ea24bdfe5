"""Stock Spring, Express and Flask apps: each with its agent, and with the sleep alone."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import stage
from drilling import drill
from outcome import Outcome, Size, is_control

from support import spring, stock
from support.cluster import Cluster
from support.programs import need

NAME = "stock"
SIZE = Size(replicas=4, rate=200)
RUNTIMES = {"node": "node", "gunicorn": "python", "spring": "java", "eureka": "java"}


def find_programs(arm: str) -> None:
    need("haproxy")
    need("go", "golang-go")
    if runtime_of(arm) == "java":
        need("mvn", "maven")
    if runtime_of(arm) == "node":
        need("npm")


def runtime_of(arm: str) -> str:
    return RUNTIMES[arm.removesuffix("-sleep")]


@contextmanager
def staged(cluster: Cluster) -> Iterator[None]:
    with stage.late_proxy(cluster, NAME, stock.PORT):
        yield
    stage.remove(cluster, NAME)


def manifest(
    arm: str, name: str, spec: dict[str, object], replicas: int, delay: int | None = None
) -> dict[str, object]:
    """An arm differs from its control in one annotation."""
    annotations = {} if is_control(arm) else {"k8s-grace/agent": runtime_of(arm)}
    if delay:
        annotations["k8s-grace/delay"] = str(delay)
    return stage.deployment(name, spec, replicas, annotations)


def deploy(cluster: Cluster, arm: str, size: Size) -> None:
    match runtime_of(arm):
        case "node":
            app = stock.express(cluster)
        case "python":
            app = stock.flask(cluster)
        case _:
            app = stock.spring_app(cluster, "spring", spring.service())
    stage.new_service(cluster, NAME, stock.PORT)
    stage.deploy(cluster, manifest(arm, NAME, stock.pod_spec(app), size.replicas), NAME)
    time.sleep(stage.LAG_SECONDS + 1)


def roll(cluster: Cluster, arm: str, size: Size, report: Path) -> Outcome:
    hosts = {"ClusterIP": stage.address(cluster, NAME), "Proxy": stage.PROXY}
    urls = {name: f"http://{host}/work" for name, host in hosts.items()}
    return drill(cluster, arm, NAME, urls, size.rate, report)
