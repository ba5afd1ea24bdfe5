"""Stock Spring, Express and Flask apps: each with its agent, and with the sleep alone."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import stage
from drilling import drill
from outcome import Outcome, Size, is_control, subject_of

from support import spring, stock
from support.cluster import Cluster
from support.programs import need

NAME = "stock"
SIZE = Size(replicas=4, rate=200)
APPS: dict[str, Callable[[Cluster], stock.Stock]] = {
    "node": stock.express,
    "gunicorn": stock.flask,
    "spring": lambda cluster: stock.spring_app(cluster, "spring", spring.service()),
}


def find_programs(arm: str) -> None:
    """The agents' image has all three agents, whichever an arm needs."""
    for program, package in {"haproxy": "", "go": "golang-go", "mvn": "maven", "npm": ""}.items():
        need(program, package)


@contextmanager
def staged(cluster: Cluster) -> Iterator[None]:
    with stage.late_proxy(cluster, NAME, stock.PORT):
        yield
    stage.remove(cluster, NAME)


def manifest(arm: str, name: str, spec: dict[str, object], replicas: int) -> dict[str, object]:
    """An arm differs from its control in one annotation. Neither states a delay."""
    annotations = {} if is_control(arm) else {"k8s-grace/agent": "auto"}
    return stage.deployment(name, spec, replicas, annotations)


def deploy(cluster: Cluster, arm: str, size: Size) -> None:
    app = APPS[subject_of(arm)](cluster)
    stage.new_service(cluster, NAME, stock.PORT)
    stage.deploy(cluster, manifest(arm, NAME, stock.pod_spec(app), size.replicas), NAME)
    time.sleep(stage.LAG_SECONDS + 1)


def roll(cluster: Cluster, arm: str, size: Size, report: Path) -> Outcome:
    hosts = {"ClusterIP": stage.address(cluster, NAME), "Proxy": stage.PROXY}
    urls = {name: f"http://{host}/work" for name, host in hosts.items()}
    return drill(cluster, arm, NAME, urls, size.rate, report)
