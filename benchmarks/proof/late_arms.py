"""gunicorn behind a proxy that learns of each change 40 s late, as a cloud load balancer may."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import agent_arms
import stage
from drilling import drill
from outcome import Outcome, Size

from support import stock
from support.cluster import Cluster

NAME = "late"
SIZE = Size(replicas=2, rate=60)
LAG_SECONDS = 40

find_programs = agent_arms.find_programs


@contextmanager
def staged(cluster: Cluster) -> Iterator[None]:
    with stage.late_proxy(cluster, NAME, stock.PORT, LAG_SECONDS):
        yield
    stage.remove(cluster, NAME)


def deploy(cluster: Cluster, arm: str, size: Size) -> None:
    spec = stock.pod_spec(stock.flask(cluster))
    stage.new_service(cluster, NAME, stock.PORT)
    stage.deploy(cluster, agent_arms.manifest(arm, NAME, spec, size.replicas), NAME)
    time.sleep(LAG_SECONDS + 1)


def roll(cluster: Cluster, arm: str, size: Size, report: Path) -> Outcome:
    return drill(cluster, arm, NAME, {"Proxy": f"http://{stage.PROXY}/work"}, size.rate, report)
