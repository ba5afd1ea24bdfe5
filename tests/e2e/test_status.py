"""`k8s-grace status`, and the chart's watcher, under a real kubelet."""

import json

import pytest

from support.cluster import NAMESPACE, installed, wait_until_called, webhook_pods
from support.manifests import GRACE, container, deployment, run
from support.programs import ours, wait_for

pytestmark = pytest.mark.cluster

IMAGE = "localhost/stopper:1"
APP = """
import os, signal, socket, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN if os.getenv("DEAF") else lambda *_: sys.exit())
with socket.create_server(("", 8080)) as server:
    while True:
        server.accept()[0].close()
"""
WATCHER = ["--namespace", NAMESPACE, "deployment/k8s-grace-watcher"]


@pytest.fixture(scope="module", autouse=True)
def release(cluster):
    cluster.python_image(IMAGE, "python3", "/app.py", files={"app.py": APP})
    values = "delay=2", "minDelay=2", "drain=3", "margin=0", "watcher.enabled=true"
    with installed(cluster, *values):
        yield


def deploy(cluster, namespace, name, replicas=1, grace=30, **fields):
    probe = {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
    app = container(image=IMAGE, readinessProbe=probe, **fields)
    outer = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}}
    made = deployment(app, labels={"app": name}, outer=outer, **{GRACE: grace})
    cluster.apply({**made, "metadata": {"name": name}}, namespace)
    cluster.kubectl("--namespace", namespace, "rollout", "status", f"deployment/{name}")
    return {x["metadata"]["name"] for x in cluster.get("pods", "-n", namespace)["items"]}


def status(cluster, namespace, *flags):
    place = "--context", cluster.context, "-n", namespace
    return cluster.run(ours("k8s-grace"), "status", *place, *flags, check=False)


def test_the_watcher_tells_a_clean_exit_a_failed_hook_and_a_sigkill_apart(cluster, namespace):
    def log():
        return cluster.kubectl("logs", *WATCHER).stdout

    def stops():
        lines = [json.loads(line) for line in log().splitlines() if line.startswith("{")]
        return [x for x in lines if x["namespace"] == namespace]

    cluster.kubectl("rollout", "status", *WATCHER)
    wait_for(lambda: "Watching for Pods" in log(), "the watcher")
    deploy(cluster, namespace, "clean")
    deploy(cluster, namespace, "failing", lifecycle=run("/no-such-program"))
    deploy(cluster, namespace, "deaf", grace=3, env=[{"name": "DEAF", "value": "1"}])
    cluster.kubectl("--namespace", namespace, "delete", "pods", "--all")
    wait_for(lambda: len(stops()) >= 3, "three stops")
    print(log())

    assert sorted((x["name"], x["outcome"]) for x in stops()) == [
        ("clean", "clean"),
        ("deaf", "killed"),
        ("failing", "hook-failed"),
    ]
    assert "the installed webhook's" in log()
    assert "Not seen" not in log() and "trying again" not in log()
    path = f"/api/v1/namespaces/{NAMESPACE}/services/k8s-grace-watcher:metrics/proxy/metrics"
    labels = f'kind="Deployment",namespace="{namespace}",outcome="killed",workload="deaf"'
    assert f"k8s_grace_pod_stops_total{{{labels}}} 1.0" in cluster.http.get(path).text


def test_it_names_exactly_the_pods_that_were_created_while_the_webhook_was_away(cluster, namespace):
    def scale_webhook(replicas):
        patch = ["patch", "deployment/k8s-grace", "--field-manager=helm", "--patch"]
        cluster.kubectl("-n", NAMESPACE, *patch, json.dumps({"spec": {"replicas": replicas}}))

    before = deploy(cluster, namespace, "pay", 2)
    assert status(cluster, namespace).returncode == 0
    scale_webhook(0)
    wait_for(lambda: not webhook_pods(cluster), "the webhook's Pods to end")
    missed = deploy(cluster, namespace, "pay", 5) - before
    assert "has no ready endpoints" in status(cluster, namespace).stdout
    scale_webhook(1)
    wait_until_called(cluster)
    deploy(cluster, namespace, "pay", 6)

    print(status(cluster, namespace).stdout)
    done = status(cluster, namespace, "--json")
    (pay,) = json.loads(done.stdout)["workloads"]
    assert (done.returncode, pay["pods"], pay["protected"], pay["wait"]) == (1, 6, 3, 2)
    reasons = {x["reason"]: x["message"] for x in pay["reasons"]}
    assert reasons.keys() == {"missed-by-webhook", "missing-disruption-budget"}
    assert set(reasons["missed-by-webhook"].partition("Pods: ")[2].split(", ")) == missed
