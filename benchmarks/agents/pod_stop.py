"""Whether a Pod that needs no extra time takes any. Needs what `make e2e` needs."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))

from support import stock
from support.cluster import Cluster, install, load_agents_image, whole_cluster

Spec = dict[str, Any]

# The kubelet looks at containers once a second.
TOLERANCE = 3
SPOT_GRACE = 15
COLUMNS = {
    "A sleep": {"k8s-grace/agent": "none"},
    "An agent with a stated delay": {"k8s-grace/agent": "auto", "k8s-grace/delay": "10"},
    "An agent": {"k8s-grace/agent": "auto"},
}
LIVENESS = "A restart after a failed liveness probe"
BUSY_LIVENESS = f"{LIVENESS}, while callers still come"
SPOT = f"A deletion with {SPOT_GRACE} s of grace"
CALLED = f"{SPOT}, while callers still come"
_PODS = "/api/v1/namespaces/default/pods"
_SICK_SERVER = """
process.on("SIGTERM", () => process.exit());
http.createServer((request, reply) => {
  reply.statusCode = request.url == "/live" && fs.existsSync("/tmp/sick") ? 500 : 200;
  reply.end();
}).listen(process.env.PORT);
"""
_CALLER = """
import json, sys, time, urllib.request
counts = {"answered": 0, "failed": 0}
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
end = time.monotonic() + int(sys.argv[2])
while time.monotonic() < end:
    try:
        opener.open(sys.argv[1], b"", timeout=1).read()
        counts["answered"] += 1
    except OSError:
        counts["failed"] += 1
    time.sleep(0.08)
print(json.dumps(counts))
"""


def cases(cluster: Cluster) -> dict[str, Spec]:
    flask, node = stock.flask(cluster), stock.express(cluster, shell=True)
    go = stock.go_app(cluster, shell=True)
    proxied = stock.pod_spec(flask)
    idle = "import signal, sys; signal.signal(15, lambda *_: sys.exit()); signal.pause()"
    proxy = {"name": "cloud-sql-proxy", "image": flask.image, "command": ["python3", "-c", idle]}
    proxied["containers"].append(proxy)
    sick = stock.under_a_shell(
        node
    )  # which ignores SIGTERM, and so takes all the time that it gets
    check = {"exec": {"command": ["/bin/sh", "-c", "test ! -e /tmp/sick"]}, "periodSeconds": 1}
    sick["containers"][0]["livenessProbe"] = check | {"failureThreshold": 1, "timeoutSeconds": 9}
    busy = stock.pod_spec(node)
    live = {"httpGet": {"path": "/live", "port": stock.PORT}, "periodSeconds": 1}
    busy["containers"][0] |= {
        "command": [node.command[0], "-e", _SICK_SERVER],
        "livenessProbe": live
        | {"failureThreshold": 1, "initialDelaySeconds": 20, "timeoutSeconds": 9},
    }
    return {
        "gunicorn": stock.pod_spec(flask),
        "gunicorn with a proxy": proxied,
        "A shell as PID 1, with Node": stock.under_a_shell(node),
        "A shell as PID 1, with no runtime": stock.under_a_shell(go),
        LIVENESS: sick,
        BUSY_LIVENESS: busy,
        SPOT: stock.pod_spec(flask),
        CALLED: stock.pod_spec(flask),
    }


def stop(cluster: Cluster, case: str, name: str) -> tuple[float, str]:
    """The seconds until its containers have ended, and what its callers saw."""
    path = f"{_PODS}/{name}"

    def has_ended() -> bool:
        answer = cluster.http.get(path)
        statuses = [] if answer.status_code == 404 else answer.json()["status"]["containerStatuses"]
        return all(x["restartCount"] or "running" not in x["state"] for x in statuses)

    calls = None
    if case in (CALLED, BUSY_LIVENESS):
        url = f"http://{cluster.http.get(path).json()['status']['podIP']}:{stock.PORT}/work"
        words = sys.executable, "-c", _CALLER, url, SPOT_GRACE - 1 if case == CALLED else 40
        calls = ThreadPoolExecutor().submit(cluster.run, *words)
    if case.startswith(LIVENESS):
        cluster.kubectl("exec", name, "--container=app", "--", "/bin/sh", "-c", ": > /tmp/sick")
    else:
        query = {"gracePeriodSeconds": SPOT_GRACE} if case.startswith(SPOT) else {}
        cluster.http.delete(path, params=query).raise_for_status()
    began = time.monotonic()
    while not has_ended():
        time.sleep(0.25)
    took = time.monotonic() - began
    if not calls or case != CALLED:
        return took, ""
    counts = json.loads(calls.result().stdout)
    return took, f", {counts['failed']} of {sum(counts.values())} failed"


def main() -> int:
    with whole_cluster() as cluster:
        install(cluster, *load_agents_image(cluster, "auto"))
        specs, pods = cases(cluster), {}
        for case, spec in specs.items():
            for column, annotations in COLUMNS.items():
                metadata = {"generateName": "stop-", "annotations": annotations}
                made = cluster.http.post(_PODS, json={"metadata": metadata, "spec": spec})
                pods[case, column] = made.raise_for_status().json()["metadata"]["name"]
        cluster.kubectl("wait", "pods", "--all", "--for=condition=Ready", "--timeout=180s")
        time.sleep(20)  # until every liveness probe runs
        with ThreadPoolExecutor(len(pods)) as pool:
            stops = {}
            for key, name in pods.items():
                stops[key] = pool.submit(stop, cluster, key[0], name)
                time.sleep(2)  # or they would all wait for the same two cores
    print(f"| Pod | {' | '.join(COLUMNS)} |\n|---|---|---|---|")
    late = []
    for case in specs:
        row = [stops[case, column].result() for column in COLUMNS]
        print(f"| {case} | {' | '.join(f'{seconds:.1f} s{note}' for seconds, note in row)} |")
        if case != CALLED and row[2][0] > row[1][0] + TOLERANCE:
            late.append(case)
    print(f"These took extra time: {'; '.join(late)}" if late else "None took extra time.")
    return 1 if late else 0


if __name__ == "__main__":
    sys.exit(main())
