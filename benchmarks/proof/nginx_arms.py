"""Eight nginx Pods under 5,000 requests a second from hey: more than Python can send or serve."""

import os
import re
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import stage
from outcome import NGINX_CONNECTIONS, Outcome, Size

from support import ROOT
from support.cluster import Cluster
from support.images import write_layer
from support.programs import need, wait_for

NAME, IMAGE = "nginx", "localhost/nginx:1"
SIZE = Size(replicas=8, rate=5000)
_CONFIG = """
daemon off; master_process off; user root; pid /tmp/nginx.pid; error_log stderr;
events {}
http {
access_log off;
%s
}
"""
_RECIPE = (ROOT / "examples/recipes/nginx/default.conf").read_text()
_CONFIGS = {
    "nginx-hook": _CONFIG % re.sub(r"keepalive_\w+ .*;", "", _RECIPE),
    "nginx": _CONFIG % _RECIPE,
}


def find_programs(arm: str) -> None:
    need("hey")
    need("nginx")


@contextmanager
def staged(cluster: Cluster) -> Iterator[None]:
    nginx, root = need("nginx"), cluster.scratch / "nginx-layer"
    libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", nginx], text=True))
    files: dict[str, Path | str] = {name: Path(name) for name in libraries}
    files |= {"bin/nginx": Path(nginx), "tmp/.keep": "", "var/lib/nginx/.keep": ""}
    files |= {"etc/passwd": "root:x:0:0::/:\n", "etc/group": "root:x:0:\n"}
    write_layer(root, files | {f"etc/{arm}.conf": text for arm, text in _CONFIGS.items()})
    cluster.image(IMAGE, [root])
    yield
    stage.remove(cluster, NAME)


def deploy(cluster: Cluster, arm: str, size: Size) -> None:
    container: dict[str, Any] = {
        "name": NAME,
        "image": IMAGE,
        "command": ["/bin/nginx", "-e", "stderr", "-c", f"/etc/{arm}.conf"],
        "ports": [{"containerPort": 8080}],
        "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 2},
    }
    stage.new_service(cluster, NAME, 8080)
    stage.deploy(cluster, stage.deployment(NAME, {"containers": [container]}, size.replicas), NAME)
    time.sleep(2)  # for kube-proxy


def roll(cluster: Cluster, arm: str, size: Size, report: Path) -> Outcome:
    def pods() -> dict[str, Any]:
        found = cluster.http.get(f"/api/v1/namespaces/default/pods?labelSelector=app={NAME}")
        return {pod["metadata"]["name"]: pod["spec"] for pod in found.json()["items"]}

    def replaced() -> bool:
        time.sleep(0.5)  # the cores are needed elsewhere
        return not old.keys() & pods().keys()

    old, address = pods(), stage.address(cluster, NAME)
    rate_each = size.rate / NGINX_CONNECTIONS
    hey = [need("hey"), "-z", "150s", "-c", NGINX_CONNECTIONS, "-q", rate_each, "-t", 5]
    hey += ["-m", "POST", "-d", "cents=500", f"http://{address}/"]
    with cluster.start(*hey, stdout=subprocess.PIPE, text=True) as process:
        time.sleep(3)
        restarted = time.monotonic()
        cluster.kubectl("rollout", "restart", f"deployment/{NAME}")
        wait_for(replaced, "the last old Pod", 120)
        seconds = time.monotonic() - restarted
        time.sleep(5)  # hey's timeout, so that a request that hangs is counted
        os.killpg(process.pid, signal.SIGINT)
        output = process.communicate()[0]
    report.with_suffix(".txt").write_text(output)
    sent, kinds, rate = read_hey(output)
    hooked = sum("lifecycle" in spec["containers"][0] for spec in old.values()) == size.replicas
    doubts = () if hooked else ("the webhook did not give every Pod a hook",)
    return Outcome(arm, sent, {"ClusterIP, kept-alive": kinds}, rate, seconds, None, doubts)


def read_hey(output: str) -> tuple[int, dict[str, int], float]:
    """Requests sent, failures by kind, and the rate."""
    summary, _, errors = output.partition("Error distribution:")
    kinds = Counter({x: int(n) for x, n in re.findall(r"\[(\d{3})\]\s+(\d+) responses", summary)})
    for count, message in re.findall(r"^\s+\[(\d+)\]\s+(.*)", errors, re.MULTILINE):
        named = re.search("refused|timeout", message.lower())
        kinds[named[0] if named else "reset"] += int(count)
    (rate,) = re.findall(r"Requests/sec:\s+([\d.]+)", summary)
    return kinds.total(), {kind: n for kind, n in kinds.items() if kind != "200"}, float(rate)
