"""The example payment service, rolled by k8s-grace-drill."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import asyncpg
import stage
import yaml
from drilling import drill
from outcome import Outcome, Size

from support import ROOT
from support.cluster import Cluster
from support.images import SITE
from support.programs import need

NAME, IMAGE, PORT = "payments", "localhost/payments:1", 8000
SIZE = Size(replicas=8, rate=200)
WITHOUT_WEBHOOK = ("abrupt", "nothing")
EXAMPLE = ROOT / "examples/payments"
# uvicorn finishes what it has begun. This one stops as a Go or Node server does by default.
_EXITS_AT_ONCE = """
import os, runpy, uvicorn
uvicorn.Server.handle_exit = lambda *_: os._exit(143)
runpy.run_path("/app/payments.py", run_name="__main__")
"""


def _example() -> list[Any]:
    return list(yaml.safe_load_all((EXAMPLE / "deployment.yaml").read_text()))


def find_programs(arm: str) -> None:
    stage.postgres("initdb")
    need("haproxy")


@contextmanager
def staged(cluster: Cluster) -> Iterator[None]:
    driver = Path(asyncpg.__file__).parent
    files = {"app/payments.py": EXAMPLE / "payments.py", f"{SITE}/asyncpg": driver}
    cluster.python_image(IMAGE, files=files)
    url = f"--from-literal=database-url={stage.DATABASE_URL}"
    cluster.kubectl("create", "secret", "generic", NAME, url)
    with stage.database(cluster), stage.late_proxy(cluster, NAME, PORT):
        yield
        stage.remove(cluster, NAME)


def manifest(arm: str, replicas: int) -> dict[str, Any]:
    """The same for `nothing` and `webhook`; `drain` differs from them in one variable."""
    deployment: dict[str, Any] = _example()[0]
    deployment["spec"]["replicas"] = replicas
    template = deployment["spec"]["template"]
    (container,) = template["spec"]["containers"]
    container["image"] = IMAGE
    drains = arm in ("drain", "self-draining")
    container["env"].append({"name": "USE_DRAIN", "value": "on" if drains else "off"})
    if arm != "self-draining":
        del template["metadata"]["annotations"]
    if arm == "abrupt":
        container["command"] = ["python3", "-c", _EXITS_AT_ONCE]
    return deployment


def deploy(cluster: Cluster, arm: str, size: Size) -> None:
    stage.new_service(cluster, NAME, PORT)
    stage.deploy(cluster, manifest(arm, size.replicas), NAME)
    time.sleep(stage.LAG_SECONDS + 1)


def roll(cluster: Cluster, arm: str, size: Size, report: Path) -> Outcome:
    hosts = {"ClusterIP": stage.address(cluster, NAME), "Proxy": stage.PROXY}
    urls = {name: f"http://{host}/payments" for name, host in hosts.items()}
    before = stage.transactions(cluster)
    outcome = drill(cluster, arm, NAME, urls, size.rate, report, arm not in WITHOUT_WEBHOOK)
    after = stage.transactions(cluster)
    begun, committed = after[0] - before[0], after[1] - before[1]
    doubts = outcome.doubts
    # The database is a second witness, which the drill knows nothing of.
    if committed < (answered := outcome.sent - outcome.failed):
        doubts += (f"{answered} payments were accepted, and only {committed} are committed",)
    return replace(outcome, dangling=begun - committed, doubts=doubts)
