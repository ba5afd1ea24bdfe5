"""Spring Boot with JPA at half a CPU: the first 10 s of a new Pod, with and without a warm-up."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import agent_arms
import stage
from drilling import drill
from outcome import Latency, Outcome, Size, is_control

from support import ROOT, spring, stock
from support.agents import cached, maven
from support.cluster import Cluster

NAME = "shop"
SIZE = Size(replicas=1, rate=50)

find_programs = agent_arms.find_programs


@contextmanager
def staged(cluster: Cluster) -> Iterator[None]:
    yield
    stage.remove(cluster, NAME)


def _build(source: Path, out: Path) -> None:
    copy = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
    maven(source, "compile", "jar:jar", copy, f"-DoutputDirectory={out}")
    shutil.copy(source / "target/shop-0.jar", out)


def deploy(cluster: Cluster, arm: str, size: Size) -> None:
    """Both arms have the agent, and the JVM has its default compilers."""
    shop = spring.App(cached(NAME, ROOT / "tests/agents/apps/shop", _build), "shop.Shop")
    spec = stock.pod_spec(stock.spring_app(cluster, NAME, shop, options=["-Xmx256m"]))
    spec["containers"][0]["resources"] = {"limits": {"cpu": "500m"}}
    annotations = {"k8s-grace/agent": "auto"}
    if not is_control(arm):
        annotations["k8s-grace/warm-up"] = 'POST /work {"cents": 500}'
    stage.new_service(cluster, NAME, stock.PORT)
    stage.deploy(cluster, stage.deployment(NAME, spec, size.replicas, annotations), NAME)
    stage.wait_for_answers(cluster, f"http://{stage.address(cluster, NAME)}/work")


def roll(cluster: Cluster, arm: str, size: Size, report: Path) -> Outcome:
    # On new connections, since kept-alive ones would spare the new Pod half of the load.
    flags = ["--connections=new", "--timeout=30", "--warm-up=30", "--young=10"]
    urls = {"ClusterIP": f"http://{stage.address(cluster, NAME)}/work"}
    outcome = drill(cluster, arm, NAME, urls, size.rate, report, flags=flags)
    (measured,) = json.loads(report.with_suffix(".json").read_text())["latency"]
    print(cluster.kubectl("logs", f"deployment/{NAME}", "--container=app", "--tail=1").stdout)
    latency = Latency(measured["young"]["p99_ms"], measured["before"]["p99_ms"])
    return replace(outcome, latency=latency)
