"""Evicting, scaling and Argo's restart on a real API server. With no controller, no Pod ever goes.

test_planted_faults.py sees each event through to its end.
"""

import json
import signal
import subprocess
import uuid
from contextlib import contextmanager

import pytest

from drill.servers import kubeconfig, serving
from k8s_grace_drill.events import scale_down
from support.apiserver import api_server
from support.programs import ours, wait_for

LABELS = {"app": "pay"}
SPEC = {"containers": [{"name": "app", "image": "i"}]}
GROUPS = {"Rollout": "argoproj.io/v1alpha1", "ScaledObject": "keda.sh/v1alpha1"}
QUICK = ("--warm-up=0.5", "--young=0", "--cool-down=1", "--timeout=20", "--rate=20", "--json")
AUTOSCALERS = ("autoscaling", "horizontalpodautoscalers")


def definition(kind):
    group, version = GROUPS[kind].split("/")
    plural = f"{kind.lower()}s"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
    spec["versions"] = [{**served, "schema": {"openAPIV3Schema": anything}}]
    return {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}


@pytest.fixture(scope="module")
def server():
    with api_server() as running:
        for kind, group in GROUPS.items():
            path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
            running.http.post(path, json=definition(kind)).raise_for_status()
            path = f"/apis/{group}/{kind.lower()}s"
            wait_for(lambda path=path: running.http.get(path).is_success, kind)
        yield running


class Shop:
    """A namespace of its own, in which the test plays the controllers."""

    def __init__(self, server, url):
        self.server, self.name = server, f"shop-{uuid.uuid4().hex[:8]}"
        server.create_namespace(self.name)
        self.flags = [*QUICK, "--kubeconfig", server.kubeconfig, "-n", self.name, "--url", url]

    def path(self, version, kind):
        root = "apis" if "/" in version else "api"
        return f"/{root}/{version}/namespaces/{self.name}/{kind.lower()}s"

    def add(self, version, kind, name, status=None, metadata=None, **fields):
        made = {"apiVersion": version, "kind": kind, "metadata": {"name": name, **(metadata or {})}}
        done = self.server.http.post(self.path(version, kind), json=made | fields)
        assert done.is_success, done.text
        if status:
            self.patch(f"{self.path(version, kind)}/{name}/status", status=status)

    def patch(self, path, **patch):
        merge = {"Content-Type": "application/merge-patch+json"}
        self.server.http.patch(path, json=patch, headers=merge).raise_for_status()

    def workload(self, nodes, kind="Deployment", status=None, **spec):
        """One named pay, with a Pod on each of these nodes."""
        counts = ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
        argo, version = kind == "Rollout", GROUPS.get(kind, "apps/v1")
        seen = (
            {"observedGeneration": "1", "phase": "Healthy"} if argo else {"observedGeneration": 1}
        )
        spec |= {"replicas": len(nodes), "selector": {"matchLabels": LABELS}}
        spec["template"] = {"metadata": {"labels": LABELS}, "spec": SPEC}
        status = dict.fromkeys(counts, len(nodes)) | seen | (status or {})
        self.add(version, kind, "pay", status, spec=spec)
        self.target = f"{self.path(version, kind)}/pay"
        for number, node in enumerate(nodes):
            self.pod(f"pay-{number}", node, "pay-abc", "rollouts-" * argo + "pod-template-hash")

    def pod(self, name, node, owner, label="pod-template-hash"):
        reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": owner}
        metadata = {"labels": {**LABELS, label: "abc"}, "ownerReferences": [reference]}
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        self.add("v1", "Pod", name, status, metadata, spec={**SPEC, "nodeName": node})

    def budget(self, name, allowed):
        status = {"observedGeneration": 1, "disruptionsAllowed": allowed, "expectedPods": 3}
        status |= {"currentHealthy": 3, "desiredHealthy": 3 - allowed}
        spec = {"maxUnavailable": allowed, "selector": {"matchLabels": LABELS}}
        self.add("policy/v1", "PodDisruptionBudget", name, status, spec=spec)

    def account(self, directory, *rules):
        """Flags to run as one that may read the workload and its Pods, and do this."""
        reads = ("apps", "deployments", "get"), ("", "pods", "list"), ("", "pods", "watch")
        rbac = "rbac.authorization.k8s.io/v1"
        rules = [{"apiGroups": [a], "resources": [b], "verbs": [c]} for a, b, c in reads + rules]
        self.add("v1", "ServiceAccount", "drill")
        self.add(rbac, "Role", "drill", rules=rules)
        subjects = [{"kind": "ServiceAccount", "name": "drill", "namespace": self.name}]
        role = {"kind": "Role", "name": "drill"}
        self.add(rbac, "RoleBinding", "drill", roleRef=role, subjects=subjects)
        self.server.as_in_a_pod(directory, self.name, "drill")
        config = kubeconfig(str(self.server.http.base_url), user={"tokenFile": "token"})
        config["clusters"][0]["cluster"]["certificate-authority"] = "ca.crt"
        (directory / "account").write_text(json.dumps(config))
        return ["--kubeconfig", directory / "account"]

    @property
    def spec(self):
        return self.server.http.get(self.target).json()["spec"]

    @property
    def deleted(self):
        pods = [x["metadata"] for x in self.server.http.get(self.path("v1", "Pod")).json()["items"]]
        return {x["name"] for x in pods if "deletionTimestamp" in x}

    @contextmanager
    def drilling(self, target, *flags):
        command = [ours("k8s-grace-drill"), target, *self.flags, "--yes", *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                yield process
            finally:
                process.kill()


@pytest.fixture
def shop(server, app):
    return Shop(server, app.url)


def verdict_after(process, number=signal.SIGINT):
    process.send_signal(number)
    return json.loads(process.communicate(timeout=60)[0])


def test_it_evicts_only_its_own_pods_on_the_fullest_node_and_asks_first(drill, shop, tmp_path):
    shop.workload(["a", "b", "b"])
    shop.pod("canary", "b", "pay-canary-abc")
    status, _, said = drill("deploy/pay", *shop.flags, "--event=evict")
    assert "evict 2 of the 3 Pods of deployment/pay, those on node b" in said
    assert "No PodDisruptionBudget covers them" in said and "Nothing was evicted" in said
    assert (status, shop.deleted) == (2, set())

    least = shop.account(tmp_path, ("", "pods/eviction", "create"))
    with shop.drilling("deploy/pay", "--event=evict", *least) as process:
        wait_for(lambda: len(shop.deleted) > 1, "the evictions")
        verdict = verdict_after(process)
    assert shop.deleted == {"pay-1", "pay-2"}
    assert (verdict["version"], verdict["event"], verdict["node"]) == (1, "evict", "b")
    pods = [(x["node"], x["old"], x["spared"]) for x in verdict["pods"]]
    assert pods == [("a", True, True), ("b", True, False), ("b", True, False)]


def test_a_budget_is_waited_for_until_the_time_limit_and_named(drill, shop):
    shop.workload(["a", "a", "a"])
    shop.budget("careful", allowed=1)
    status, out, said = drill("deploy/pay", *shop.flags, "--event=evict", "-y", "--max-time=3")
    assert "as fast as PodDisruptionBudget careful allows" in said
    doubts = " ".join(json.loads(out)["doubts"])
    assert "--max-time" in doubts and "not evicted: 2. PodDisruptionBudget careful held" in doubts
    assert (status, len(shop.deleted)) == (3, 1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_the_count_is_restored_when_the_drill_is_interrupted(shop, tmp_path, number):
    shop.workload(["a"] * 5)
    rights = ("apps", "deployments/scale", "patch"), (*AUTOSCALERS, "list")
    flags = shop.account(tmp_path, *rights)
    with shop.drilling("deploy/pay", "--event=scale-down", *flags) as process:
        wait_for(lambda: shop.spec["replicas"] == 3, "the scale-down")
        process.send_signal(number)
        verdict = verdict_after(process, number)
    assert (shop.spec["replicas"], process.returncode) == (5, 3)
    assert (verdict["replicas"], verdict["scaled_to"], verdict["restored"]) == (5, 3, True)


@contextmanager
def once_scaled_down(shop, act):
    """Flags for a URL whose server does this, when it sees that the count is down to 1."""
    done = []

    def behave(exchange):
        if not done and shop.spec["replicas"] == 1:
            done.append(True)
            act()
        exchange.answer()

    with serving(behave) as app:
        yield [*shop.flags[:-1], app.url, "--event=scale-down", "--yes"]


@pytest.mark.parametrize("count", [2, 7])
def test_a_count_that_somebody_else_set_ends_the_drill_and_is_left(drill, shop, count):
    shop.workload(["a", "a"])
    with once_scaled_down(shop, lambda: shop.patch(shop.target, spec={"replicas": count})) as flags:
        status, out, _ = drill("deploy/pay", *flags)
    verdict = json.loads(out)
    assert (status, shop.spec["replicas"], verdict["restored"]) == (3, count, count == 2)
    assert f"somebody else set the replica count to {count}" in verdict["doubts"][0]


def test_a_count_that_cannot_be_restored_is_reported_with_the_command(
    drill, shop, tmp_path, monkeypatch
):
    monkeypatch.setattr(scale_down, "_RESTORE_SECONDS", 0.9)
    shop.workload(["a", "a"])
    account = shop.account(tmp_path, ("apps", "deployments/scale", "patch"), (*AUTOSCALERS, "list"))
    binding = shop.path("rbac.authorization.k8s.io/v1", "RoleBinding")
    with once_scaled_down(shop, lambda: shop.server.http.delete(f"{binding}/drill")) as flags:
        status, out, said = drill("deploy/pay", *flags, *account, "--max-time=3")
    verdict, command = json.loads(out), f"kubectl scale deployment/pay --replicas=2 -n {shop.name}"
    assert (status, verdict["restored"], shop.spec["replicas"]) == (3, False, 1)
    assert "NOT restored" in verdict["doubts"][1] and command in verdict["doubts"][1]
    assert "from 2 replicas to 1, and back" in said and command in said


def refusal(drill, shop, target, event, *flags):
    before = shop.spec
    status, out, said = drill(target, *shop.flags, f"--event={event}", "--yes", *flags)
    assert (status, out, shop.spec, shop.deleted) == (2, "", before, set())
    return said


@pytest.mark.parametrize(
    ("version", "kind"),
    [("autoscaling/v2", "HorizontalPodAutoscaler"), (GROUPS["ScaledObject"], "ScaledObject")],
)
def test_an_autoscalers_count_is_not_touched(drill, shop, version, kind):
    shop.workload(["a", "a"])
    for name in "other", "pay":
        assert "give --yes" in drill("deploy/pay", *shop.flags, "--event=scale-down")[2]
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
        shop.add(version, kind, f"of-{name}", spec={"scaleTargetRef": target, "maxReplicas": 9})
    said = refusal(drill, shop, "deploy/pay", "scale-down")
    assert f"{kind} of-pay owns the replica count" in said and "Nothing was scaled down" in said


def test_an_autoscaler_of_its_operators_resource_owns_the_count_too(drill, shop):
    shop.workload(["a", "a"])
    owner = {"apiVersion": "example.com/v1", "kind": "Shop", "name": "main"}
    shop.patch(shop.target, metadata={"ownerReferences": [owner | {"uid": "1"}]})
    spec = {"scaleTargetRef": owner, "maxReplicas": 9}
    shop.add("autoscaling/v2", "HorizontalPodAutoscaler", "of-shop", spec=spec)
    assert "of-shop owns the replica count" in refusal(drill, shop, "deploy/pay", "scale-down")


def test_a_budget_does_not_hide_the_outage_of_one_replica(drill, shop):
    shop.workload(["a"])
    shop.budget("lax", allowed=1)
    assert "expect an outage" in drill("deploy/pay", *shop.flags, "--event=evict")[2]


@pytest.mark.parametrize(
    ("event", "rights", "words"),
    [
        ("evict", (), "cannot evict Pod pay-"),
        ("scale-down", [(*AUTOSCALERS, "list")], "cannot scale deployment/pay"),
        ("scale-down", [("apps", "deployments/scale", "patch")], "cannot list horizontalpodauto"),
    ],
)
def test_a_missing_right_is_found_before_any_load(drill, shop, app, tmp_path, event, rights, words):
    shop.workload(["a", "a"])
    assert words in refusal(drill, shop, "deploy/pay", event, *shop.account(tmp_path, *rights))
    assert not app.requests


RETENTION = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
RESTARTING = {"phase": "Progressing", "message": "rollout is restarting"}


@pytest.mark.parametrize(
    ("event", "kind", "nodes", "fields", "words"),
    [
        ("scale-down", "Deployment", "a", {}, "has one replica"),
        ("scale-down", "StatefulSet", "aa", RETENTION, "would delete its volumes"),
        ("scale-down", "DaemonSet", "ab", {}, "has no replica count"),
        ("evict", "DaemonSet", "ab", {}, "is not evicted by a drain"),
        ("evict", "Deployment", "ab", {"status": {"availableReplicas": 1}}, "are not available"),
        ("restart", "Rollout", "ab", {"status": RESTARTING}, "not Healthy: rollout is restarting"),
        ("restart", "Rollout", "ab", {"status": {"pauseConditions": [{}]}}, "is paused"),
    ],
)
def test_what_an_event_does_not_fit_is_refused(drill, shop, event, kind, nodes, fields, words):
    shop.workload(nodes, kind, **fields)
    assert words in refusal(drill, shop, f"{kind}/pay", event)


def test_two_budgets_are_refused_as_a_drain_would_be(drill, shop):
    shop.workload(["a", "a"])
    shop.budget("one", 1)
    shop.budget("two", 1)
    assert "more than one PodDisruptionBudget" in refusal(drill, shop, "deploy/pay", "evict")


def test_a_rollout_is_asked_to_restart_every_pod_and_keeps_its_template(shop):
    shop.workload(["a", "b"], "Rollout")
    template = shop.spec["template"]
    with shop.drilling("rollouts.argoproj.io/pay") as process:
        asked = wait_for(lambda: shop.spec.get("restartAt"), "the restart")
        verdict = verdict_after(process)
    pods = shop.server.http.get(shop.path("v1", "Pod")).json()["items"]
    assert all(x["metadata"]["creationTimestamp"] < asked for x in pods)
    assert shop.spec["template"] == template  # or a whole canary would begin
    assert (verdict["workload"], verdict["result"]) == ("rollout/pay", "inconclusive")
    assert "0 of 2 old Pods gone" in verdict["doubts"][0]
