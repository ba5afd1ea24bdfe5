"""`k8s-grace status -A` against `kubectl get pods -A -o json`, on a real API server.

    PYTHONPATH=tests python benchmarks/status_speed.py

There are 10,000 running Pods of 2,000 Deployments, each with a Service. Exits 1 on a miss.
"""

import json
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from timing import run

from support import ROOT
from support.apiserver import CURRENT, ApiServer, api_server, binaries
from support.manifests import admit, deployment, service
from support.programs import ours
from support.status import Stage

NAMESPACES, WORKLOADS, REPLICAS = 20, 100, 5
ROUNDS = 5
MAX_RATIO, MAX_MEGABYTES = 1.5, 200
CAPTURED = json.loads((ROOT / "tests/reviews/admissionreview-generatename-pod.json").read_text())


def fill(server: ApiServer, number: int) -> None:
    """One Pod of each workload was missed by the webhook."""
    stage = Stage(server, f"team-{number}")
    spec = CAPTURED["request"]["object"]["spec"]
    for name in (f"web-{n}" for n in range(WORKLOADS)):
        labels = {"app": name}
        outer = {"replicas": REPLICAS, "selector": {"matchLabels": labels}}
        top = stage.create(deployment(labels=labels, outer=outer), name)
        middle = deployment(kind="ReplicaSet", labels=labels, outer=outer)
        middle = stage.create(middle, f"{name}-5d9c7b", top)
        stage.create(service(selector=labels, clusterIP="None"), name)
        missed = {"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": labels}, "spec": spec}
        for at, pod in enumerate([missed, *[admit(missed).pod] * (REPLICAS - 1)]):
            stage.run(pod, f"{name}-5d9c7b-{at}", middle)


def main() -> int:
    with api_server() as server:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(partial(fill, server), range(NAMESPACES)))
        where = "-A", "--kubeconfig", server.kubeconfig
        status = ours("k8s-grace"), "status", *where
        kubectl = binaries(CURRENT) / "kubectl", "get", "pods", "-o", "json", *where
        answer = subprocess.run([*status, "--json"], capture_output=True).stdout
        rows = json.loads(answer)["workloads"]
        pairs = [(run(*status), run(*kubectl, status=0)) for _ in range(ROUNDS)]

    pods, protected = (sum(row[key] for row in rows) for key in ("pods", "protected"))
    print(f"{pods:,} Pods of {len(rows):,} workloads, {protected:,} protected")
    for name, runs in zip(("status", "kubectl"), zip(*pairs, strict=True), strict=True):
        seconds = statistics.median(x.seconds for x in runs)
        print(f"{name}: {seconds:.1f} s, {max(x.megabytes for x in runs):.0f} MB")
    ratio = statistics.median(new.seconds / base.seconds for new, base in pairs)
    print(f"status takes {ratio:.2f} of kubectl's time")
    is_whole = pods == NAMESPACES * WORKLOADS * REPLICAS
    is_small = all(new.megabytes < MAX_MEGABYTES for new, _ in pairs)
    return 0 if is_whole and is_small and ratio <= MAX_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
