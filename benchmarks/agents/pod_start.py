"""How much later a Pod is ready with an agent than with a sleep. Needs what `make e2e` needs."""

import sys
import time
from pathlib import Path
from random import Random
from statistics import median

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))

from support import stock
from support.cluster import Cluster, install, load_agents_image, whole_cluster
from support.programs import wait_for

PAIRS = 11
LIMIT = 2
_PODS = "/api/v1/namespaces/default/pods"


def seconds_until_ready(cluster: Cluster, app: stock.Stock, agent: str, number: int) -> float:
    metadata = {"name": f"{agent}-{number}", "annotations": {"k8s-grace/agent": agent}}
    path = f"{_PODS}/{metadata['name']}"

    def is_ready() -> bool:
        statuses = cluster.http.get(path).json()["status"].get("containerStatuses", [])
        return any(status["ready"] for status in statuses)

    # The kubelet looks at containers once a second, so a Pod's luck depends on when it comes.
    time.sleep(Random(number).random())
    began = time.monotonic()
    made = cluster.http.post(_PODS, json={"metadata": metadata, "spec": stock.pod_spec(app)}).json()
    assert ("initContainers" in made["spec"]) == (agent == "auto")
    wait_for(is_ready, "readiness")
    took = time.monotonic() - began
    cluster.kubectl("delete", "pod", metadata["name"], "--now")
    return took


def main() -> int:
    with whole_cluster() as cluster:
        install(cluster, *load_agents_image(cluster, "auto"))
        app = stock.express(cluster)
        pairs = [
            [seconds_until_ready(cluster, app, agent, number) for agent in ("none", "auto")]
            for number in range(PAIRS)
        ]
    sleeps, agents = (median(column) for column in zip(*pairs, strict=True))
    later = agents - sleeps
    print(f"Ready after {sleeps:.2f} s with a sleep, and {agents:.2f} s with an agent")
    print(f"That is {later:.2f} s later, and the limit is {LIMIT} s")
    return 0 if later <= LIMIT else 1


if __name__ == "__main__":
    sys.exit(main())
