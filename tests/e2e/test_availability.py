"""What happens to a steady stream of new Pods while the webhook changes, or fails."""

import base64
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from k8s_grace_certs.files import issue_into
from support.cluster import NAMESPACE, install, installed, webhook_log, webhook_pods
from support.manifests import container, pod
from support.programs import wait_for

pytestmark = pytest.mark.cluster

CLIENTS = 3
PAUSE = 0.1


@pytest.fixture(scope="module", autouse=True)
def release(cluster):
    with installed(cluster):
        yield
    cluster.kubectl("delete", "namespace", NAMESPACE)


def create(cluster, namespace):
    """Store a Pod that no node will run, and return the sleep that it got."""
    unscheduled = pod(container(), schedulerName="nobody")
    unscheduled["metadata"] = {"generateName": "stream-"}
    reply = cluster.http.post(f"/api/v1/namespaces/{namespace}/pods", json=unscheduled)
    assert reply.status_code == 201, reply.text
    stored = reply.json()
    cluster.http.delete(f"/api/v1/namespaces/{namespace}/pods/{stored['metadata']['name']}")
    hook = stored["spec"]["containers"][0].get("lifecycle")
    return hook and hook["preStop"]["sleep"]["seconds"]


@contextmanager
def stream(cluster, namespace):
    """Yields a growing list of each new Pod's sleep. Fails if any Pod is refused."""
    sleeps, done = [], threading.Event()

    def client():
        while not done.wait(PAUSE):
            sleeps.append(create(cluster, namespace))

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client) for _ in range(CLIENTS)]
        try:
            more(sleeps)
            yield sleeps
            more(sleeps)
        finally:
            done.set()
            for finished in clients:
                finished.result()
    print(f"{len(sleeps)} Pods created, {sleeps.count(None)} not injected")
    if None in sleeps and cluster.is_ours:
        log = (cluster.scratch / "state/log/kube-apiserver.log").read_text()
        print("The API server's last bypass:", re.findall(r".*failing open.*", log)[-1:])


def more(sleeps, count=30):
    goal = len(sleeps) + count
    wait_for(lambda: len(sleeps) >= goal, "more Pods")


def names(cluster):
    return {item["metadata"]["name"] for item in webhook_pods(cluster)}


def upgrade(cluster, *values):
    """Returns only once the old Pods are gone: their last moments are the risky ones."""
    old = names(cluster)
    install(cluster, *values)
    wait_for(lambda: not old & names(cluster), "the old Pods to end")


def secret(cluster):
    path = f"/api/v1/namespaces/{NAMESPACE}/secrets/k8s-grace-certs"
    return cluster.http.get(path).json()["data"]


def authorities(data):
    return base64.b64decode(data["ca.crt"]).count(b"BEGIN CERTIFICATE")


def test_no_pod_is_missed_during_a_rolling_update(cluster, namespace):
    with stream(cluster, namespace) as sleeps:
        upgrade(cluster, "delay=7")
    assert set(sleeps) == {10, 7}
    assert sleeps[-1] == 7


def test_pods_are_created_while_a_replica_is_killed(cluster, namespace):
    def all_ready():
        statuses = [item["status"].get("containerStatuses") for item in webhook_pods(cluster)]
        return len(statuses) == 2 and all(status and status[0]["ready"] for status in statuses)

    def containers():
        pods = webhook_pods(cluster)
        return {
            s.get("containerID") for p in pods for s in p["status"].get("containerStatuses", ())
        }

    victim = webhook_pods(cluster)[0]
    killed = victim["status"]["containerStatuses"][0]["containerID"]
    with stream(cluster, namespace) as sleeps:
        if cluster.is_ours:
            task = killed.removeprefix("containerd://")
            cluster.run("ctr", "--namespace", "k8s.io", "tasks", "kill", "--signal", "KILL", task)
        else:
            name = victim["metadata"]["name"]
            cluster.kubectl("--namespace", NAMESPACE, "delete", "pod", name, "--force")
        wait_for(lambda: killed not in containers() and all_ready(), "a replacement")
    assert all(sleeps[-20:])


def test_pods_are_created_with_every_replica_gone_and_injection_resumes(cluster, namespace):
    scale = ["--namespace", NAMESPACE, "patch", "deployment/k8s-grace", "--field-manager=helm"]
    with stream(cluster, namespace) as sleeps:
        cluster.kubectl(*scale, "--patch", '{"spec": {"replicas": 0}}')
        wait_for(lambda: not webhook_pods(cluster), "the Pods to end")
        more(sleeps)
        assert not any(sleeps[-20:])
        cluster.kubectl(*scale, "--patch", '{"spec": {"replicas": 2}}')
        wait_for(lambda: all(sleeps[-20:]), "injection to resume")


def test_no_pod_is_missed_during_a_renewal_and_a_ca_rotation(cluster, namespace):
    def change(what, changed):
        def seen():
            time.sleep(0.2)
            return changed(data := secret(cluster)) and data

        return wait_for(seen, what, seconds=90)

    with stream(cluster, namespace) as sleeps:
        upgrade(cluster, "certificates.lifetime=30s", "certificates.caLifetime=60s")
        first = change("a time with one CA", lambda now: authorities(now) == 1)
        both = change("a new CA", lambda now: now["ca.key"] != first["ca.key"])
        assert authorities(both) == 2
        alone = change("the old CA to go", lambda now: authorities(now) == 1)
        renewed = change("a renewal", lambda now: now["tls.crt"] != both["tls.crt"])
        assert renewed["ca.key"] == alone["ca.key"] == both["ca.key"]
        # Any change to the caBundle makes the API server connect anew, and so meet that pair.
        change("one more CA", lambda now: now["ca.key"] != both["ca.key"])
        more(sleeps, 100)
    assert all(sleeps)
    log = webhook_log(cluster)
    assert len(set(re.findall(r"Serving certificate (\w+)", log))) >= 3
    restarts = [item["status"]["containerStatuses"][0] for item in webhook_pods(cluster)]
    assert [status["restartCount"] for status in restarts] == [0, 0]


def test_certificates_from_a_secret_of_the_operators_need_no_more_rights(
    cluster, namespace, tmp_path
):
    issue_into(tmp_path, [f"k8s-grace.{NAMESPACE}.svc"])
    pair = ["--cert", tmp_path / "tls.crt", "--key", tmp_path / "tls.key"]
    cluster.helm("uninstall", "k8s-grace", "--namespace", NAMESPACE)
    cluster.kubectl("--namespace", NAMESPACE, "create", "secret", "tls", "mine", *pair)
    bundle = f"certificates.caBundle={(tmp_path / 'ca.crt').read_text()}"
    install(cluster, "certificates.source=secret", "certificates.secretName=mine", bundle)
    assert create(cluster, namespace) == 10
    ours = ["--selector", "app.kubernetes.io/name=k8s-grace", "--all-namespaces"]
    (role,) = cluster.get("roles,clusterroles", *ours)["items"]
    assert [rule["resources"] for rule in role["rules"]] == [["namespaces"]]
