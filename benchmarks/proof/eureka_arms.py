"""A Spring service that a Spring caller finds through Eureka, with every cache at its default."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import agent_arms
import stage
from drilling import drill
from outcome import Outcome, Size

from support import spring, stock
from support.cluster import Cluster
from support.programs import wait_for

SERVICE, CALLER = "service", "caller"
SIZE = Size(replicas=2, rate=60)
_LOAD_BALANCER_CACHE = 35
_SERVER = f"http://{stage.NODE}:8761"
_ZONE = f"--eureka.client.service-url.defaultZone={_SERVER}/eureka"
_CLIENT = (_ZONE, "--eureka.instance.prefer-ip-address=true")  # the cluster has no DNS

find_programs = agent_arms.find_programs


@contextmanager
def staged(cluster: Cluster) -> Iterator[None]:
    # Beside the cluster a process lies outside its cgroup namespace, where the JVM's probe throws.
    options = ["-XX:-UseContainerSupport", f"-Djava.io.tmpdir={cluster.scratch}"]
    server = spring.eureka_server().command(*options)
    server += [f"--server.address={stage.NODE}", "--server.port=8761", _ZONE]
    server += [f"--eureka.instance.hostname={stage.NODE}"]  # so that it is not its own peer
    server += [f"--eureka.client.{x}=false" for x in ("register-with-eureka", "fetch-registry")]
    with cluster.start(*server, stdout=subprocess.DEVNULL):
        wait_for(lambda: _get(cluster, f"{_SERVER}/eureka/apps"), "Eureka", 240)
        app = stock.spring_app(cluster, CALLER, spring.caller())
        spec = stock.pod_spec(app, f"--spring.application.name={CALLER}", *_CLIENT)
        stage.new_service(cluster, CALLER, stock.PORT)
        stage.deploy(cluster, stage.deployment(CALLER, spec, 1), CALLER)
        yield
        stage.remove(cluster, SERVICE)
        stage.remove(cluster, CALLER)


def deploy(cluster: Cluster, arm: str, size: Size) -> None:
    app = stock.spring_app(cluster, SERVICE, spring.service("eureka"))
    spec = stock.pod_spec(app, f"--spring.application.name={SERVICE}", *_CLIENT)
    manifest = agent_arms.manifest(arm, SERVICE, spec, size.replicas)
    stage.deploy(cluster, manifest, SERVICE)

    pods = cluster.get("pods", f"--selector=app={SERVICE}")["items"]
    expected = {f"http://{pod['status']['podIP']}:{stock.PORT}" for pod in pods}
    instances = f"http://{stage.address(cluster, CALLER)}/instances"

    def caller_has_heard() -> bool:
        return set(json.loads(_get(cluster, instances) or "[]")) == expected

    wait_for(caller_has_heard, "the caller to know these Pods alone", 300)
    time.sleep(_LOAD_BALANCER_CACHE)
    stage.wait_for_answers(cluster, f"http://{stage.address(cluster, CALLER)}/work")


def roll(cluster: Cluster, arm: str, size: Size, report: Path) -> Outcome:
    urls = {"Caller": f"http://{stage.address(cluster, CALLER)}/work"}
    return drill(cluster, arm, SERVICE, urls, size.rate, report, flags=["--indirect"])


def _get(cluster: Cluster, url: str) -> str:
    time.sleep(2)  # Each try starts a Python, and a JVM that is starting needs the cores.
    script = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"
    return cluster.run(sys.executable, "-Sc", script, url, check=False).stdout
