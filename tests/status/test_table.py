"""`status` on a real API server. The tests play the controllers and the kubelet."""

import json
import re
import time
from contextlib import contextmanager

import pytest

from k8s_grace_engine.base.settings import Settings
from k8s_grace_engine.inventory import NEIGHBOUR_KINDS
from k8s_grace_engine.rules import RULES
from k8s_grace_status.tables import NEIGHBOURS
from support import ROOT
from support.chart import one, rendered
from support.manifests import (
    GRACE,
    admit,
    container,
    deployment,
    holds_all_of,
    pod,
    run,
    service,
    sh,
    sleep,
)
from support.programs import free_port, wait_for
from support.status import Stage

INJECTED = admit(pod()).pod
JAVA = {"k8s-grace/agent": "java"}
BUDGET = {
    "apiVersion": "policy/v1",
    "kind": "PodDisruptionBudget",
    "metadata": {"name": "web"},
    "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}},
}


def hooked(lifecycle, **options):
    """After the webhook has seen it."""
    return admit(pod(container(lifecycle=lifecycle), **options)).pod


@pytest.fixture(scope="module")
def home(server):
    return Stage(server, "k8s-grace")


@pytest.fixture
def installed(server, home):
    """The chart's objects, with a registration that matches no request, and so calls nobody."""

    @contextmanager
    def install(*values, ready=True):
        objects = rendered(*values)
        registration = one(objects, "MutatingWebhookConfiguration")
        registration["webhooks"][0]["rules"] = []
        path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
        endpoints = {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": "a", "labels": {"kubernetes.io/service-name": "k8s-grace"}},
            "addressType": "IPv4",
            "endpoints": [{"addresses": ["192.0.2.1"], "conditions": {"ready": ready}}],
        }
        made = [home.create(one(objects, "Deployment")), home.create(endpoints)]
        server.http.post(path, json=registration).raise_for_status()
        try:
            yield
        finally:
            server.http.delete(f"{path}/k8s-grace")
            for item in made:
                home.delete(item)

    return install


def test_the_table_and_the_json(stage, status, installed):
    asking = admit(pod(annotations=JAVA), Settings(delay=45, max_delay=0)).pod
    for item in stage.deploy("orders", asking, asking)[2]:
        stage.inspect(item, "runtime=java version=17.0.15 agent=ready")
    _, pay, _ = stage.deploy("pay", INJECTED, pod(), replicas=4)
    stage.deploy("cart", *[hooked(sleep(1))] * 2)
    stage.bare("once", pod(restartPolicy="Never"))
    with installed("agents.image.repository=example.com/agents"):
        time.sleep(1)  # creation times are in whole seconds
        stage.run(pod(), "pay-2", pay), stage.run(pod(), "pay-3", pay)
        table, answer = status(stage, json=False), status(stage)
    restart = "kubectl rollout restart deployment/pay -n n-........"
    expected = f"""\
Webhook:   k8s-grace is registered, with 1 ready endpoint
Settings:  delay 10s, drain 15s, margin 5s, min-delay 5s: the installed webhook's (k8s-grace/k8s-grace)

NAMESPACE   WORKLOAD           PROTECTED  WAIT  GRACE  AGENT  TO DO
n-........  deployment/cart    0/2        1s    30s    -      it serves for at most 1 s after its deletion, but proxies may send it requests for 5 s (min-delay): wait at least 10 s in the hook, and raise the grace period to match
n-........  deployment/orders  2/2        45s   75s    java
n-........  deployment/pay     1/4        10s   40s    -      1 Pod has no hook: {restart} (older than the webhook)
                                                                pay-1
                                                              2 Pods have no hook: {restart} (missed while the webhook was away)
                                                                pay-2, pay-3

1 workload (1 Pod) takes no traffic.
Pods that take traffic: 3 protected, 5 not protected.
"""  # noqa: E501
    assert (table.code, table.out.replace(stage.namespace, "n-........")) == (1, expected)
    assert (answer.code, json.loads(answer.out)["version"]) == (1, 1)
    assert answer.workloads["orders"] == {
        "namespace": stage.namespace,
        "kind": "Deployment",
        "name": "orders",
        "pods": 2,
        "protected": 2,
        "accepted": 0,
        "wait": 45,
        "grace": 75,
        "agent": "java",
        "reasons": [],
    }
    assert answer.brief["pay"] == "1/4 older-than-webhook missed-by-webhook"
    assert answer.workloads["pay"]["reasons"][1]["message"].endswith("Pods: pay-2, pay-3")
    assert answer.err.startswith("Webhook:")


def test_the_json_of_release_0_2_and_the_pods_that_it_injected(stage, status):
    """The sample is what that release printed for these Pods."""
    for version in 1, 2:
        stored = (ROOT / f"tests/reviews/pod-with-record-{version}.json").read_text()
        stage.bare(f"record-{version}", json.loads(stored))
    stage.deploy("web", pod(container(lifecycle=sleep(10))), pod())
    stage.bare("opaque", pod(container(lifecycle=run("/stop"))))
    then = json.loads((ROOT / "tests/status/report-0.2.0.json").read_text())
    now = json.loads(status(stage).out.replace(stage.namespace, "shop"))
    for report in then, now:
        for reason in (x for workload in report["workloads"] for x in workload["reasons"]):
            reason["message"] = type(reason["message"])  # its wording may change
    assert holds_all_of(now, then) and len(now["workloads"]) == len(then["workloads"])
    assert [x["wait"] for x in now["workloads"]] == [10, None, 10, 10]


OUT = {"k8s-grace/inject": "false"}
CASES = {
    "injected": (INJECTED, "1/1"),
    "own-sleep": (pod(container(lifecycle=sleep(10))), "1/1"),
    "self-draining": (pod(annotations={"k8s-grace/self-draining": "true"}), "1/1"),
    "opted-out": (pod(labels=OUT), "0/1 opted-out"),
    "opted-out-and-safe": (pod(container(lifecycle=sleep(10)), annotations=OUT), "1/1"),
    "no-delay": (pod(annotations={"k8s-grace/delay": "0"}), "0/1 opted-out"),
    "short": (hooked(sleep(1)), "0/1 short-prestop"),
    "ignored": (hooked(sleep(1), annotations={"k8s-grace/ignore": "all"}), "0/1 accepted"),
    "opaque": (hooked(run("/stop")), "0/1 wait-unknown"),
    "endless": (hooked(sh("while true; do sleep 1; done")), "0/1 prestop-exceeds-grace"),
    "no-drain": (pod(container(lifecycle=sleep(28))), "0/1 older-than-webhook"),
    "no-grace": (pod(**{GRACE: 0}), "0/1 zero-grace"),
    "no-probe": (admit(pod(container(readinessProbe=None))).pod, "1/1 missing-readiness-probe"),
    "no-agent": (admit(pod(annotations=JAVA), image=None).pod, "1/1 missing-agent"),
}


def test_each_kind_of_pod_has_its_reason(stage, status, installed):
    for name, (item, _) in CASES.items():
        stage.bare(name, item)
    with installed():
        answer = status(stage)
    assert answer.brief == {name: expected for name, (_, expected) in CASES.items()}
    assert "too short a grace period" in answer.message("no-drain")
    assert "no image" in answer.message("no-agent")
    assert answer.workloads["opaque"]["wait"] is None
    with installed("agents.image.repository=example.com/agents"):
        assert status(stage).message("no-agent").startswith("1 Pod has no agent: create")


def test_only_unprotected_pods_that_run_and_have_not_opted_out_fail_it(stage, status):
    assert "No Pod is running in namespace" in status(stage, json=False).out
    stage.deploy("alone", INJECTED)
    stage.bare("out", pod(labels=OUT))
    stage.delete(stage.bare("stopping"))
    for phase in "Pending", "Succeeded", "Failed":
        stage.run(pod(), phase.lower(), phase=phase)
    answer = status(stage)
    assert (answer.code, answer.brief) == (
        0,
        {"alone": "1/1 single-replica", "out": "0/1 opted-out"},
    )
    stage.bare("bare", pod(labels={"tier": "b"}))
    answer = status(stage, "-l", "tier in (a, b)")
    assert (answer.code, answer.brief) == (1, {"bare": "0/1 no-webhook"})
    assert "not registered" in answer.err and "the defaults" in answer.err


def test_pods_on_one_node_need_a_budget(stage, status):
    stage.deploy("together", INJECTED, INJECTED, node="one")
    stage.deploy("apart", INJECTED, INJECTED)
    answer = status(stage)
    assert answer.brief == {"together": "2/2 missing-disruption-budget", "apart": "2/2"}
    assert "node one" in answer.message("together")
    stage.create(BUDGET)
    assert status(stage).brief["together"] == "2/2"


def test_services_count(stage, status):
    scraped = container(ports=[{"name": "metrics", "containerPort": 9090}])
    stage.bare("hidden", admit(pod(scraped)).pod), stage.bare("balanced", INJECTED)
    assert status(stage).brief == {"balanced": "1/1"}
    by_ip = {"service.beta.kubernetes.io/aws-load-balancer-nlb-target-type": "ip"}
    stage.create(service(type="LoadBalancer", metadata={"annotations": by_ip}))
    answer = status(stage)
    assert answer.brief == {"balanced": "0/1 short-prestop", "hidden": "0/1 missing-prestop"}
    assert re.search("AWS.*k8s-grace/delay", answer.message("balanced"))
    assert 'k8s-grace/inject: "true"' in answer.message("hidden")


def test_settings_come_from_the_webhook_then_flags_then_the_namespace(new_stage, status, installed):
    stage, slow = new_stage(), new_stage(annotations={"k8s-grace/delay": "60"})
    quick = admit(pod(), Settings(delay=6)).pod
    stage.bare("web", quick)
    slow.bare("hasty", quick), slow.bare("new", admit(pod(), Settings(delay=60)).pod)
    assert status(stage).brief == {"web": "1/1"}  # our default delay is nobody's choice
    with installed("delay=6"):
        assert status(stage).brief == {"web": "1/1"}
        assert status(stage, "--min-delay=7").brief == {"web": "0/1 short-prestop"}
        flagged = status(stage, "--delay=7")
        assert flagged.brief == {"web": "0/1 old-settings"}
        assert "delay 7s" in flagged.err and "the flags --delay, else the installed" in flagged.err
        answer = status(slow, "--delay=6")
        assert answer.brief == {"hasty": "0/1 old-settings", "new": "1/1"}
        assert "a wait of 6 s, and the delay is now 60 s" in answer.message("hasty")
        assert status(None, "-A").brief["hasty"] == "0/1 old-settings"
    with installed("delay=6", "drain=60"):
        assert status(stage).brief == {"web": "0/1 old-settings"}


def test_what_the_webhook_leaves_out_or_cannot_do(new_stage, status, installed):
    plain, out, chosen = (
        new_stage(),
        new_stage(labels=OUT),
        new_stage(labels={"k8s-grace/inject": "true"}),
    )
    for stage in plain, out, chosen:
        stage.bare("web")
    with installed("namespaces.optIn=true", ready=False):
        answers = [status(stage) for stage in (plain, out, chosen)]
    assert [(x.code, x.brief["web"][4:]) for x in answers] == [
        (0, "excluded-namespace"),
        (0, "opted-out"),
        (1, "older-than-webhook"),
    ]
    assert "no ready endpoints" in answers[2].err
    assert "get the webhook ready" in answers[2].message("web")
    with installed("audit=true"):
        assert status(plain).brief == {"web": "0/1 webhook-auditing"}


def test_pods_go_under_the_highest_owner_that_exists(server, stage, status):
    names = {"plural": "shops", "kind": "Shop"}
    version = {"name": "v1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object"}}
    spec = {"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]}
    definition = {"metadata": {"name": "shops.example.com"}, "spec": spec}
    server.http.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=definition)
    wait_for(lambda: "example.com/v1" in server.http.get("/apis").text, "the new kind")
    wait_for(lambda: "shops" in server.http.get("/apis/example.com/v1").text, "the new kind")
    shop = stage.create({"apiVersion": "example.com/v1", "kind": "Shop", "metadata": {"name": "s"}})
    stage.run(pod(), "db-0", stage.create(deployment(kind="StatefulSet"), "db", shop))
    top, _, _ = stage.deploy("a", INJECTED)
    stage.delete(top)
    _, middle, _ = stage.deploy("b", INJECTED)
    stage.delete(middle)
    answer = status(stage)
    kinds = {name: item["kind"] for name, item in answer.workloads.items()}
    assert kinds == {"s": "Shop", "a-5d9c7b": "ReplicaSet", "b-0": "Pod"}
    assert "kubectl rollout restart statefulset/db" in answer.message("s")
    assert answer.brief["a-5d9c7b"] == "1/1 single-replica"
    stage.delete(shop)
    assert status(stage).workloads["db"]["kind"] == "StatefulSet"


def test_it_says_what_it_may_not_see_and_goes_on(stage, status, account):
    stage.deploy("web", INJECTED, pod(), node="one")
    few = account(stage, "pods")
    wait_for(lambda: status(stage, kubeconfig=few).code != 2, "the role")
    answer = status(stage, kubeconfig=few)
    assert (answer.code, answer.brief) == (1, {"web-5d9c7b": "1/2 not-injected"})
    assert "you may not list mutatingwebhookconfigurations" in answer.err
    assert "the defaults; the webhook's Deployment could not be read (forbidden)" in answer.err
    assert re.search("Not seen: .*poddisruptionbudgets, replicasets, services", answer.err)
    everywhere = status(None, "-A", kubeconfig=few)
    assert (everywhere.code, everywhere.out) == (2, "") and "cannot list pods" in everywhere.err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-n", "absent"], 'namespaces "absent" not found'),
        (["-l", "a b c"], "cannot list pods: unable to parse"),
        (["--context", "tset"], "did you mean test?"),
        (["--delay", "soon"], "--delay cannot be 'soon'"),
        (["--watch", "-l", "a b c"], "cannot list pods: unable to parse"),
    ],
)
def test_a_mistake_is_named(status, flags, cause):
    answer = status(None, *flags)
    assert (answer.code, answer.out) == (2, "") and cause in answer.err


@pytest.mark.parametrize("flags", [[], ["--watch"]])
def test_a_cluster_that_does_not_answer(server, status, tmp_path, flags):
    port = str(server.http.base_url.port)
    (tmp_path / "away").write_text(
        server.kubeconfig.read_text().replace(f":{port}", f":{free_port()}")
    )
    answer = status(None, *flags, kubeconfig=tmp_path / "away")
    assert answer.code == 2 and "cannot read the cluster at 127.0.0.1" in answer.err


def test_the_engine_weighs_every_kind_that_is_read():
    assert {kind for kinds in NEIGHBOURS.values() for kind in kinds} <= set(NEIGHBOUR_KINDS)


def test_a_stated_delay_holds_for_a_pods_own_hook_too(new_stage, status):
    behind_a_balancer, plain = new_stage(annotations={"k8s-grace/delay": "60s"}), new_stage()
    for stage in behind_a_balancer, plain:
        stage.bare("own", hooked(sleep(5)))
    plain.bare("stated", hooked(sleep(5), annotations={"k8s-grace/delay": "20"}))
    assert status(behind_a_balancer).brief == {"own": "0/1 short-prestop"}
    assert status(plain).brief == {"own": "1/1", "stated": "0/1 short-prestop"}


def test_a_namespaces_delay_that_is_not_applied_is_shown(new_stage, status):
    stage = new_stage(annotations={"k8s-grace/delay": "60 seconds"})
    stage.bare("web", INJECTED)
    assert status(stage).brief == {"web": "1/1 invalid-field"}


def test_the_advice_says_what_must_come_before_a_restart(stage, status, installed):
    stage.deploy("paused", pod(), pod(), paused=True)
    stage.deploy("web", INJECTED, INJECTED)
    with installed():
        assert "resume it, then kubectl rollout restart" in status(stage).message("paused")
        assert "set the webhook's delay to 60, then" in status(stage, "--delay=60").message("web")


def test_the_manual_names_every_reason():
    source = "".join(path.read_text() for path in (ROOT / "status").glob("*/*.py"))
    names = set(
        re.findall(r'(?:(?:Reason|Trouble)\(\s*|name, cause(?:, restart)? = )"([a-z-]+)"', source)
    )
    manual = (ROOT / "docs/status.md").read_text()
    assert len(names) > 8 and not [x for x in names - set(RULES) if f"`{x}`" not in manual]
