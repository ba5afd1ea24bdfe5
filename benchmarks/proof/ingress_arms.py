"""Flask behind a real Traefik, which follows an Ingress and its EndpointSlices by itself."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import agent_arms
import stage
from drilling import drill
from outcome import Outcome, Size, is_control

from support import stock
from support.cluster import Cluster
from support.programs import need

NAME = "behind-traefik"
SIZE = Size(replicas=4, rate=100)
_URL = f"http://{stage.NODE}:8090/work"


def find_programs(arm: str) -> None:
    agent_arms.find_programs(arm)
    need("traefik")


@contextmanager
def staged(cluster: Cluster) -> Iterator[None]:
    cluster.kubectl("create", "ingress", NAME, f"--rule=/*={NAME}:80")
    flags = [f"--entrypoints.web.address={stage.NODE}:8090", "--providers.kubernetesingress"]
    flags += ["--global.checknewversion=false", "--global.sendanonymoususage=false"]
    with cluster.start(need("traefik"), *flags, stdout=subprocess.DEVNULL):
        yield
    stage.remove(cluster, NAME)


def deploy(cluster: Cluster, arm: str, size: Size) -> None:
    """Traefik keeps up with a sleep, so here the control has no hook at all."""
    said = {"k8s-grace/inject": "false"} if is_control(arm) else {"k8s-grace/agent": "auto"}
    spec = stock.pod_spec(stock.flask(cluster))
    stage.new_service(cluster, NAME, stock.PORT)
    stage.deploy(cluster, stage.deployment(NAME, spec, size.replicas, said), NAME)
    stage.wait_for_answers(cluster, _URL)


def roll(cluster: Cluster, arm: str, size: Size, report: Path) -> Outcome:
    return drill(cluster, arm, NAME, {"Traefik": _URL}, size.rate, report, not is_control(arm))
