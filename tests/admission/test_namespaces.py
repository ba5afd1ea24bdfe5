"""The real webhook follows the Namespaces of a real API server."""

import base64
import json
import os
import signal
import time
from contextlib import contextmanager

import jsonpatch
import pytest

from k8s_grace_engine.base.settings import Settings
from k8s_grace_kube.access import from_service_account
from k8s_grace_webhook import namespaces
from support.manifests import GRACE, container, deployment, pod, review_of, sh, sleeps_of
from support.programs import free_port, wait_for
from support.webhook import started, webhook

WATCHED = "k8s_grace_namespaces_watched"
FLAGS = ("--delay=7", "--deny-on=warning")


def annotate(server, name, **values):
    """Creates the Namespace if need be. None removes an annotation."""
    annotations = {f"k8s-grace/{key}": value for key, value in values.items()}
    path, merge = f"/api/v1/namespaces/{name}", {"Content-Type": "application/merge-patch+json"}
    if server.http.get(path).status_code == 404:
        server.create_namespace(name)
    patch = {"metadata": {"annotations": annotations}}
    server.http.patch(path, json=patch, headers=merge).raise_for_status()


def remove(server, name):
    """There is no controller to empty it."""
    path = f"/api/v1/namespaces/{name}"
    ending = server.http.delete(path).raise_for_status().json() | {"spec": {}}
    server.http.put(f"{path}/finalize", json=ending).raise_for_status()
    assert server.http.get(path).status_code == 404


def allow(server, account):
    rbac = "/apis/rbac.authorization.k8s.io/v1"
    rule = {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list", "watch"]}
    subject = {"kind": "ServiceAccount", "name": account, "namespace": "default"}
    named, role = {"metadata": {"name": account}}, {"kind": "ClusterRole", "name": account}
    server.http.post(f"{rbac}/clusterroles", json=named | {"rules": [rule]}).raise_for_status()
    binding = named | {"roleRef": role, "subjects": [subject]}
    server.http.post(f"{rbac}/clusterrolebindings", json=binding).raise_for_status()


def as_account(server, directory, account):
    path = "/api/v1/namespaces/default/serviceaccounts"
    server.http.post(path, json={"metadata": {"name": account}}).raise_for_status()
    mounted = directory / "account"  # apart from the webhook's own ca.crt
    mounted.mkdir()
    env = server.as_in_a_pod(mounted, "default", account)
    return webhook(directory, "--service-account", mounted, "--hook=native", *FLAGS, env=env)


@pytest.fixture(scope="module")
def hook(server, tmp_path_factory):
    annotate(server, "early", delay="1m", drain="20")
    allow(server, "reader")
    with as_account(server, tmp_path_factory.mktemp("hook"), "reader") as running:
        yield running


def response(hook, route, subject, namespace):
    review = review_of(subject, namespace)
    review["request"]["kind"]["kind"] = subject["kind"]
    return hook.http.post(f"/{route}", json=review).json()["response"]


def mutated(hook, namespace, subject):
    patch = base64.b64decode(response(hook, "mutate", subject, namespace)["patch"])
    return jsonpatch.apply_patch(subject, json.loads(patch))["spec"]


def delay_in(hook, namespace, **annotations):
    return sleeps_of(mutated(hook, namespace, pod(annotations=annotations)))["web"]


def comes_to(hook, namespace, delay):
    wait_for(lambda: delay_in(hook, namespace) == delay, f"a delay of {delay} in {namespace}")


def said(hook, words):
    return [entry for entry in hook.entries() if words in entry["message"]]


def test_once_ready_it_puts_a_namespace_between_its_flags_and_the_pod(hook):
    assert (delay_in(hook, "early"), delay_in(hook, "default")) == (60, 7)
    assert delay_in(hook, "early", **{"k8s-grace/delay": "30"}) == 30
    assert mutated(hook, "early", pod(**{GRACE: 1}))[GRACE] == 60 + 20 + 5


def test_so_do_the_threads_that_read_scripts_and_large_reviews(hook):
    scripted = pod(container(), container("other", lifecycle=sh("echo bye")))
    large = pod(annotations={"notes": "x" * 200_000})
    assert [sleeps_of(mutated(hook, "early", x))["web"] for x in (scripted, large)] == [60, 60]


def test_it_follows_each_change_and_forgets_a_namespace_that_is_deleted(server, hook):
    for value, delay in ("45s", 45), (None, 7), ("50", 50):
        annotate(server, "changing", delay=value)
        comes_to(hook, "changing", delay)
    remove(server, "changing")
    comes_to(hook, "changing", 7)


def test_validation_judges_a_workload_by_its_namespaces_settings(server, hook):
    annotate(server, "hasty", delay="1")
    comes_to(hook, "hasty", 1)
    assert response(hook, "validate", deployment(), "default") == {"uid": "1", "allowed": True}
    assert "short-prestop" in json.dumps(response(hook, "validate", deployment(), "hasty"))


def test_a_bad_value_is_logged_once_and_warned_of_and_blocks_nothing(server, hook):
    annotate(server, "typos", delay="soon", drain="20", dealy="9")
    server.http.patch(
        "/api/v1/namespaces/typos",
        json={"metadata": {"labels": {"team": "a"}}},
        headers={"Content-Type": "application/merge-patch+json"},
    ).raise_for_status()
    annotate(server, "later", delay="8")
    comes_to(hook, "later", 8)
    (entry,) = [x for x in said(hook, "namespace") if x.get("namespace") == "typos"]
    assert (entry["level"], entry["delay"], entry["drain"]) == ("warning", 7, 20)
    assert delay_in(hook, "typos") == 7
    for route, subject in ("mutate", pod()), ("validate", deployment()):
        answer = response(hook, route, subject, "typos")
        bad, misspelled = answer["warnings"]
        assert answer["allowed"] and "Namespace typos: k8s-grace/delay cannot be 'soon'" in bad
        assert "did you mean k8s-grace/delay?" in misspelled


@contextmanager
def paused(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_it_catches_up_after_a_restart_of_the_api_server_and_an_expired_watch(server, hook):
    annotate(server, "missed", delay="20")
    annotate(server, "doomed", delay="21")
    comes_to(hook, "doomed", 21)
    with paused(hook.process.pid):
        server.restart()
        annotate(server, "missed", delay="22")
        remove(server, "doomed")
        server.create_namespace("last")  # compaction keeps the latest change
        server.forget_history()
    assert hook.is_ready() and delay_in(hook, "early") == 60
    comes_to(hook, "missed", 22)
    comes_to(hook, "doomed", 7)
    annotate(server, "missed", delay="23")
    comes_to(hook, "missed", 23)
    assert hook.metric(WATCHED) == 1 and said(hook, "Watching Namespaces again")


def test_while_the_api_server_is_frozen_it_answers_from_what_it_knows(server, hook):
    record = server.kubeconfig.with_name("pid") / "kube-apiserver"
    with paused(int(record.read_text().split()[0])):
        assert (delay_in(hook, "early"), delay_in(hook, "never-heard-of")) == (60, 7)
        assert hook.is_ready()


def test_without_the_right_it_says_so_once_and_works_until_it_is_given(server, tmp_path):
    annotate(server, "unread", delay="60")
    with as_account(server, tmp_path, "nobody") as hook:
        assert (delay_in(hook, "unread"), hook.metric(WATCHED)) == (7, 0)
        time.sleep(0.5)  # for a few more refusals
        (entry,) = said(hook, "Namespaces' settings are not applied")
        assert entry["level"] == "warning" and "forbidden" in entry["message"]
        assert hook.metric("k8s_grace_errors_total", cause="namespaces") == 0
        allow(server, "nobody")
        comes_to(hook, "unread", 60)


def test_it_is_not_ready_before_the_first_listing_but_does_not_wait_for_ever(tmp_path, monkeypatch):
    with webhook(tmp_path) as outside:
        assert said(outside, "are not applied: it runs outside a cluster")

    (tmp_path / "token").write_text("unused")
    env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(free_port())}
    flags = ["--cert-dir", tmp_path, "--service-account", tmp_path, "--hook=native"]
    with started(tmp_path, *flags, env=env) as hook:
        wait_for(lambda: hook.metric("k8s_grace_errors_total", cause="namespaces"), "a failure")
        assert "Namespaces have not been read" in hook.http.get("/healthz/ready").text

    for name, value in env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(namespaces, "_PATIENCE_SECONDS", 0)
    assert not namespaces.Namespaces(from_service_account(tmp_path), Settings()).pending
