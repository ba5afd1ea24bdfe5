"""What the services stand among: their Services, PostgreSQL, and a late proxy in front.

The last two are processes in the test cluster's own network, on the node's address.
"""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from support.cluster import Cluster
from support.programs import need, wait_for

HERE = Path(__file__).parent
NODE = "10.244.0.1"
DATABASE_URL = f"postgresql://proof@{NODE}/postgres"
PROXY = f"{NODE}:8080"
LAG_SECONDS = 4
_UNUSED_ADDRESSES = (f"10.96.0.{number}" for number in itertools.count(2))


def postgres(program: str) -> Path:
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return (debians[-1] if debians else Path(need("initdb", "postgresql"))).with_name(program)


@contextmanager
def database(cluster: Cluster) -> Iterator[None]:
    # PostgreSQL refuses to run as root.
    as_nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    with tempfile.TemporaryDirectory(prefix="proof-") as data:
        shutil.chown(data, "nobody", "nogroup")
        create = [postgres("initdb"), "-D", data, "-U", "proof", "-A", "trust", "--no-sync"]
        subprocess.run(
            [*as_nobody, *create, "--no-locale"], cwd=data, check=True, stdout=subprocess.DEVNULL
        )
        Path(data, "pg_hba.conf").write_text(f"host all proof {NODE}/24 trust\n")
        # -F: no fsync, so that the disk's mood is no part of the result.
        serve = [postgres("postgres"), "-D", data, "-h", NODE, "-k", "", "-F", "-N", "200"]
        with cluster.start(*as_nobody, *serve, cwd=data, stderr=subprocess.DEVNULL):
            ready = [postgres("pg_isready"), "-h", NODE]
            wait_for(lambda: cluster.run(*ready, check=False).returncode == 0, "PostgreSQL")
            yield


def transactions(cluster: Cluster) -> tuple[int, int]:
    """Begun and committed, so far."""
    ask = [postgres("psql"), DATABASE_URL, "-XAtc", "SELECT begun, committed FROM tally"]
    begun, committed = cluster.run(*ask).stdout.split("|")
    return int(begun), int(committed)


@contextmanager
def late_proxy(cluster: Cluster, service: str, port: int, lag: int = LAG_SECONDS) -> Iterator[None]:
    admin = cluster.scratch / f"{service}.sock"
    haproxy = ["env", f"ADMIN_SOCKET={admin}", f"ADDRESS={PROXY}", need("haproxy"), "-q", "-db"]
    follow = [sys.executable, HERE / "late_routes.py", service, port, admin, lag]
    with cluster.start(*haproxy, "-f", HERE / "haproxy.cfg", stderr=subprocess.DEVNULL):
        wait_for(admin.exists, "HAProxy")
        with cluster.start(*follow):
            yield


def new_service(cluster: Cluster, name: str, port: int) -> None:
    """On a ClusterIP that no earlier arm has had, which the API server would not see to.

    A connection that went unanswered leaves its conntrack entry for two minutes, and a later one
    to that address from the same port would follow it to the dead Pod.
    """
    taken = {item["spec"]["clusterIP"] for item in cluster.get("services", "-A")["items"]}
    fresh = next(candidate for candidate in _UNUSED_ADDRESSES if candidate not in taken)
    cluster.kubectl("delete", f"service/{name}", "--ignore-not-found")
    create = ["create", "service", "clusterip", name, f"--tcp=80:{port}", f"--clusterip={fresh}"]
    cluster.kubectl(*create)


def address(cluster: Cluster, service: str) -> str:
    return str(cluster.get(f"service/{service}")["spec"]["clusterIP"])


def wait_for_answers(cluster: Cluster, url: str) -> None:
    """Until POSTs have been answered for 3 s on end, so that no route leads to an earlier arm."""
    script = (
        "import sys, time, urllib.request as r\n"
        "ask = r.Request(sys.argv[1], b'{}', {'Content-Type': 'application/json'})\n"
        "for _ in range(60): r.urlopen(ask, timeout=5); time.sleep(0.05)"
    )
    ask = [sys.executable, "-Sc", script, url]
    wait_for(lambda: cluster.run(*ask, check=False).returncode == 0, url, 120)


def deployment(
    name: str,
    pod: Mapping[str, object],
    replicas: int,
    annotations: Mapping[str, str] | None = None,
) -> dict[str, object]:
    labels = {"app": name}
    spec = {
        "replicas": replicas,
        "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod},
    }
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def deploy(cluster: Cluster, deployment: dict[str, object], name: str) -> None:
    """Start it afresh, so that every Pod has been through the webhook, or none has."""
    remove(cluster, name)
    cluster.apply(deployment)
    cluster.kubectl("rollout", "status", f"deployment/{name}", "--timeout=240s")


def remove(cluster: Cluster, name: str) -> None:
    cluster.kubectl("delete", f"deployment/{name}", "--ignore-not-found", "--cascade=orphan")
    # Replica sets first, or they would replace the Pods. Those get no time for their hooks.
    cluster.kubectl("delete", "replicasets", f"--selector=app={name}", "--cascade=orphan")
    cluster.kubectl("delete", "pods", f"--selector=app={name}", "--now")


def hardware() -> str:
    models = [x for x in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in x]
    model = models[0].partition(": ")[2] if models else os.uname().machine
    return f"{len(os.sched_getaffinity(0))} cores ({model})"
