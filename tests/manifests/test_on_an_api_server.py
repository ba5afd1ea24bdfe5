"""The chart's objects on a real API server, which calls the real webhook on loopback."""

import json

import pytest

from support.apiserver import CURRENT, WITHOUT_NATIVE_SLEEP, api_server
from support.chart import calling, one, rendered
from support.manifests import container, deployment, pod, run, sleep
from support.programs import wait_for
from support.webhook import started

LABEL = "k8s-grace/inject"
NAMESPACES = {"plain": {}, "out": {LABEL: "false"}, "in": {LABEL: "true"}, "listed": {}}
VALUES = ["namespaces.exclude={listed}"]


@pytest.fixture(scope="module", params=[CURRENT, WITHOUT_NATIVE_SLEEP])
def version(request):
    return request.param


@pytest.fixture(scope="module")
def server(version):
    with api_server(version) as running:
        running.create_namespace("k8s-grace", {"pod-security.kubernetes.io/enforce": "restricted"})
        for name, labels in NAMESPACES.items():
            running.create_namespace(name, labels)
        yield running


@pytest.fixture(scope="module")
def hook(server, tmp_path_factory):
    directory = tmp_path_factory.mktemp("webhook")
    objects = rendered(*VALUES)
    server.apply([item for item in objects if "webhooks" not in item])
    env = server.as_in_a_pod(directory, "k8s-grace", "k8s-grace")
    flags = ["--namespace=k8s-grace", "--service-account", directory, "--deny-on=error"]
    flags += ["--cert-secret=k8s-grace-certs", "--webhook-configuration=k8s-grace"]
    with started(directory, *flags, env=env) as running:
        wait_for(lambda: "no webhook configuration named" in running.log.read_text(), "a complaint")
        assert running.http.get("/healthz/ready").status_code == 503
        server.apply(calling(objects, running.url))
        wait_for(running.is_ready, "the webhook")
        wait_for(lambda: is_called(server, running, "plain"), "the first call")
        wait_for(lambda: apply(server, unsafe("probe"), "--dry-run=server").returncode, "a denial")
        yield running


def is_called(server, hook, namespace, **options):
    before = hook.metric("k8s_grace_review_seconds_count", route="mutate")
    server.try_pod(pod(**options), namespace).raise_for_status()
    return hook.metric("k8s_grace_review_seconds_count", route="mutate") > before


def unsafe(name, **options):
    return {**deployment(container(readinessProbe=None), **options), "metadata": {"name": name}}


def apply(server, subject, *flags, namespace="plain"):
    where = ["--namespace", namespace, "--filename", "-"]
    return server.kubectl("apply", *where, *flags, stdin=json.dumps(subject).encode())


def test_the_sleep_takes_the_form_that_the_cluster_accepts(server, hook, version):
    stored = server.try_pod(pod(), "plain").raise_for_status().json()
    expected = sleep(10) if version == CURRENT else run("sleep", "10")
    assert stored["spec"]["containers"][0]["lifecycle"] == expected


def test_our_pod_meets_the_restricted_profile(server):
    template = one(rendered(), "Deployment")["spec"]["template"]
    server.try_pod({**template, "metadata": {"name": "ours"}}, "k8s-grace").raise_for_status()
    assert server.try_pod(pod(), "k8s-grace").status_code == 403


def test_the_api_server_itself_filters_what_is_opted_out(server, hook):
    namespaces = [*NAMESPACES, "kube-system", "kube-public", "kube-node-lease"]
    assert [name for name in namespaces if is_called(server, hook, name)] == ["plain", "in"]
    assert not is_called(server, hook, "plain", labels={LABEL: "false"})


def test_kubectl_prints_warnings_and_denials(server, hook):
    warned = apply(server, deployment(outer={"strategy": {"type": "Recreate"}}))
    assert warned.returncode == 0
    assert b"Warning: k8s-grace warning[unsafe-rollout] Deployment web" in warned.stderr
    denied = apply(server, unsafe("new"))
    assert denied.returncode == 1
    assert b"error[missing-readiness-probe] Deployment new" in denied.stderr


def test_a_faulty_workload_that_is_already_there_can_be_run_and_removed(server, hook):
    def kubectl(*arguments):
        return server.kubectl("--namespace", "late", *arguments).returncode

    server.create_namespace("late", {LABEL: "false"})
    old = unsafe("old")
    old["metadata"]["finalizers"] = ["example.com/hold"]
    assert apply(server, old, namespace="late").returncode == 0
    kubectl("label", "namespace", "late", f"{LABEL}-")
    change = ["set", "image", "deployment/old", "web=other", "--dry-run=server"]
    wait_for(lambda: kubectl(*change), "a changed template to be denied")

    assert kubectl("scale", "deployment/old", "--replicas=5") == 0
    assert kubectl("patch", "deployment/old", "--patch", '{"spec": {"replicas": 0}}') == 0
    assert kubectl("rollout", "restart", "deployment/old") == 0
    assert kubectl("delete", "deployment/old", "--wait=false") == 0
    assert kubectl("patch", "deployment/old", "--patch", '{"metadata": {"finalizers": null}}') == 0
    assert kubectl("get", "deployment/old") == 1


def test_in_opt_in_mode_only_labelled_namespaces_are_sent(server, hook):
    server.apply(calling(rendered(*VALUES, "namespaces.optIn=true"), hook.url))
    try:
        wait_for(lambda: not is_called(server, hook, "plain"), "the new selector")
        wait_for(lambda: is_called(server, hook, "in"), "a call")
        assert not is_called(server, hook, "out")
    finally:
        server.apply(calling(rendered(*VALUES), hook.url))
