"""Each way of installing, from the first command to the last."""

import re
import time

import pytest

from support.cluster import NAMESPACE, install, installed, uninstall, webhook_log, webhook_pods
from support.manifests import container, deployment, pod, sleep
from support.programs import wait_for

pytestmark = pytest.mark.cluster

IMAGE = "localhost/says-sigterm:1"
APP = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("has a shell" if os.path.exists("/bin/sh") else "has no shell", flush=True)
signal.sigwait([signal.SIGTERM])
print("SIGTERM", flush=True)
"""
ACCOUNT = f"system:serviceaccount:{NAMESPACE}:k8s-grace"


@pytest.fixture(scope="module")
def app_image(cluster):
    cluster.python_image(IMAGE, "python3", "/app.py", files={"app.py": APP})


@pytest.fixture(scope="module", params=["install.yaml", "helm"])
def plain(request, cluster, app_image):
    plain = request.param != "helm"
    wait_for(lambda: not webhook_pods(cluster), "the Pods of an earlier install to end")
    if not plain:  # as install.yaml does
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": NAMESPACE, "labels": labels}
        cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    with installed(cluster, plain=plain):
        yield plain


def web(**options):
    return deployment(container(image=IMAGE, readinessProbe=None), outer={"replicas": 1}, **options)


def only_pod(cluster, namespace, phase):
    def found():
        pods = cluster.http.get(f"/api/v1/namespaces/{namespace}/pods").json()["items"]
        return pods and pods[0]["status"]["phase"] == phase and pods[0]

    return wait_for(found, f"a Pod that is {phase}")


def seconds_to_sigterm(cluster, namespace):
    name = only_pod(cluster, namespace, "Running")["metadata"]["name"]
    path = f"/api/v1/namespaces/{namespace}/pods/{name}"
    with cluster.http.stream("GET", f"{path}/log?follow=true") as log:
        lines = log.iter_lines()
        assert next(lines) == "has no shell"
        began = time.monotonic()
        cluster.http.delete(path).raise_for_status()
        assert next(lines) == "SIGTERM"
    print(f"SIGTERM came after {time.monotonic() - began:.1f} s")
    return time.monotonic() - began


def test_two_replicas_that_start_at_once_agree(cluster, plain):
    assert [item["spec"]["serviceAccountName"] for item in webhook_pods(cluster)] == [
        "k8s-grace"
    ] * 2
    log = webhook_log(cluster)
    assert log.count("Issued a CA") == 1
    first, second = re.findall(r"Serving certificate (\w+)", log)
    assert first == second
    assert '"level":"error"' not in log


@pytest.mark.parametrize(
    "action",
    [
        "list secrets",
        "create secrets",
        "get secrets/another",
        "delete secrets/k8s-grace-certs",
        "get pods",
        "patch mutatingwebhookconfigurations/another",
        "delete mutatingwebhookconfigurations/k8s-grace",
    ],
)
def test_the_service_account_may_do_no_more_than_it_needs(cluster, plain, action):
    ask = ["auth", "can-i", "--as", ACCOUNT, "--namespace", NAMESPACE]
    assert cluster.kubectl(*ask, *action.split(), check=False).stdout.strip() == "no"


def test_the_kubelet_sends_sigterm_ten_seconds_late(cluster, plain, namespace):
    cluster.apply(web(), namespace)
    spec = only_pod(cluster, namespace, "Running")["spec"]
    assert spec["containers"][0]["lifecycle"] == sleep(10)
    assert spec["terminationGracePeriodSeconds"] == 40
    assert 10 <= seconds_to_sigterm(cluster, namespace) < 15


def test_a_pod_that_opts_out_gets_sigterm_at_once(cluster, plain, namespace):
    cluster.apply(web(labels={"k8s-grace/inject": "false"}), namespace)
    assert seconds_to_sigterm(cluster, namespace) < 5


def test_a_job_is_untouched(cluster, plain, namespace):
    work = container(image=IMAGE, command=["python3", "-c", "pass"], readinessProbe=None)
    template = {"spec": pod(work, restartPolicy="Never")["spec"]}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "report"}}
    cluster.apply({**job, "spec": {"template": template}}, namespace)
    done = only_pod(cluster, namespace, "Succeeded")
    assert "lifecycle" not in done["spec"]["containers"][0]
    assert done["spec"]["terminationGracePeriodSeconds"] == 30
    assert "k8s-grace/status" not in done["metadata"].get("annotations", {})
    assert re.search(f'"reason":"runs-to-completion".*"{namespace}"', webhook_log(cluster))


def test_kubectl_apply_prints_what_injection_will_not_fix(cluster, plain, namespace):
    said = cluster.apply(web(), namespace).stderr
    assert "Warning: k8s-grace error[missing-readiness-probe] Deployment web" in said
    assert "missing-prestop" not in said


def test_installing_again_keeps_the_certificates(cluster, plain):
    def state():
        kinds = "mutatingwebhookconfiguration,validatingwebhookconfiguration"
        configurations = cluster.get(kinds, "k8s-grace")["items"]
        secret = cluster.get("secret", "k8s-grace-certs", "--namespace", NAMESPACE)
        bundles = {item["webhooks"][0]["clientConfig"]["caBundle"] for item in configurations}
        assert bundles == {secret["data"]["ca.crt"]}
        return secret["data"], webhook_log(cluster).count("Set the caBundle")

    before = state()
    install(cluster, plain=plain)
    assert state() == before


def test_uninstalling_leaves_nothing(cluster, plain):
    def remains():
        kinds = cluster.kubectl("api-resources", "--verbs=list,delete", "--output=name").stdout
        kinds = ",".join(kind for kind in kinds.split() if not kind.startswith("events"))
        names = cluster.kubectl("get", kinds, "--namespace", NAMESPACE, "--output=name").stdout
        return {name for name in names.split() if "k8s-grace" in name}

    assert "secret/k8s-grace-certs" in remains()
    uninstall(cluster, plain)
    wait_for(lambda: not webhook_pods(cluster), "the Pods to end")
    # Helm never deletes the namespace of a release.
    assert remains() == (set() if plain else {f"namespace/{NAMESPACE}"})
    cluster.kubectl("delete", "namespace", NAMESPACE, "--ignore-not-found")
