"""The drill on a real cluster, against workloads that each have one known fault."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import ROOT
from support.cluster import whole_cluster
from support.programs import need, ours, wait_for

pytestmark = pytest.mark.cluster

IMAGE, LAG, PROXY = "localhost/faulty:1", 4, "127.0.0.1:8080"
PROOF = ROOT / "benchmarks/proof"


@pytest.fixture(scope="module")
def cluster():
    with whole_cluster() as running:
        if not running.is_ours:
            pytest.skip("needs the test cluster's own network")
        files = {"app.py": Path(__file__).with_name("faulty_app.py")}
        running.python_image(IMAGE, files=files)
        yield running


@pytest.fixture
def deploy(cluster):
    """Start a workload and its Service. Gives the Service's URL."""
    started = []

    def start(
        name, kind="Deployment", stops="polite", hook=3, grace=30, probe=True, replicas=2, **env
    ):
        container = {
            "name": "app",
            "image": IMAGE,
            "command": ["python3", "/app.py", stops],
            "ports": [{"containerPort": 8000}],
            "env": [{"name": key, "value": str(value)} for key, value in env.items()],
        }
        if hook:
            handler = {"sleep": {"seconds": hook}} if isinstance(hook, int) else hook
            container["lifecycle"] = {"preStop": handler}
        if probe:
            ready = {"httpGet": {"path": "/ready", "port": 8000}, "timeoutSeconds": 5}
            container["readinessProbe"] = {**ready, "periodSeconds": 1}
        labels = {"app": name}
        pod = {"containers": [container], "terminationGracePeriodSeconds": grace}
        spec = {"selector": {"matchLabels": labels}}
        spec["template"] = {"metadata": {"labels": labels}, "spec": pod}
        spec |= {} if kind == "DaemonSet" else {"replicas": replicas}
        cluster.apply(
            {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        )
        cluster.kubectl("create", "service", "clusterip", name, "--tcp=80:8000")
        started.append(f"{kind}/{name}")
        cluster.kubectl("rollout", "status", started[-1], "--timeout=60s")
        time.sleep(1.5 + env.get("START", 0))  # for kube-proxy, and for an app with no probe
        return f"http://{cluster.get(f'service/{name}')['spec']['clusterIP']}/"

    yield start
    cluster.kubectl("delete", *started, "--wait=false")


@contextmanager
def late_proxy(cluster, name):
    admin = cluster.scratch / f"{name}.sock"
    haproxy = ["env", f"ADMIN_SOCKET={admin}", f"ADDRESS={PROXY}", need("haproxy"), "-q", "-db"]
    with cluster.start(*haproxy, "-f", PROOF / "haproxy.cfg"):
        wait_for(admin.exists, "HAProxy")
        with cluster.start(sys.executable, PROOF / "late_routes.py", name, 8000, admin, LAG):
            url = f"http://{PROXY}/"
            fetch = [sys.executable, "-Sc", f"import urllib.request as r; r.urlopen('{url}')"]
            time.sleep(LAG)
            wait_for(lambda: cluster.run(*fetch, check=False).returncode == 0, "a route")
            yield url


def drill(cluster, target, url, *flags):
    command = [ours("k8s-grace-drill"), target, "--url", url, "-X", "POST", "--yes", "--json"]
    command += ["--rate=60", "--warm-up=1", "--cool-down=2", "--timeout=2", "--max-time=90"]
    command += ["--young=0"]
    done = cluster.run(*command, *flags, check=False)
    assert done.stdout, done.stderr
    print(done.stdout)
    verdict = json.loads(done.stdout)
    assert done.returncode == (1 if verdict["failed"] else 0)
    return verdict


def causes(verdict):
    return [cause["name"] for cause in verdict["causes"]]


@pytest.mark.parametrize(("hook", "cause"), [(0, "missing-prestop"), (1, "short-prestop")])
def test_a_hook_that_is_missing_or_short_is_named_and_the_lag_measured(
    cluster, deploy, hook, cause
):
    deploy(cause, stops="abrupt", hook=hook)
    with late_proxy(cluster, cause) as url:
        verdict = drill(cluster, f"deployment/{cause}", url)
    assert causes(verdict)[0] == cause
    assert abs(verdict["delay"]["measured_seconds"] - LAG) < 1


def test_a_hook_whose_program_is_not_in_the_image_is_named(cluster, deploy):
    deploy("broken", stops="abrupt", hook={"exec": {"command": ["sleep", "10"]}})
    with late_proxy(cluster, "broken") as url:
        assert causes(drill(cluster, "deployment/broken", url))[0] == "broken-prestop"


def test_too_short_a_grace_is_named_with_the_pods_that_were_killed(cluster, deploy):
    url = deploy("grace", hook=1, grace=2, WORK=4)
    verdict = drill(
        cluster, "deployment/grace", url, "--timeout=6", "--rate=20", "--connections=new"
    )
    assert causes(verdict)[0] == "short-grace"
    assert [pod["sigkilled"] for pod in verdict["pods"] if pod["old"]] == [["app"], ["app"]]


def test_a_missing_readiness_probe_is_named(cluster, deploy):
    url = deploy("unprobed", hook=6, probe=False, START=2)
    assert causes(drill(cluster, "deployment/unprobed", url)) == ["missing-readiness-probe"]


def test_cut_kept_alive_connections_are_named(cluster, deploy):
    verdict = drill(cluster, "deployment/rude", deploy("rude", stops="rude"), "-X", "GET")
    assert causes(verdict) == ["keep-alive-cut"]
    assert {failure["connection"] for failure in verdict["failures"]} == {"kept-alive"}


@pytest.mark.parametrize(
    ("stops", "cause"), [("held", "keep-alive-cut"), ("deaf", "sigterm-ignored")]
)
def test_a_server_held_open_is_told_from_one_that_ignores_sigterm(cluster, deploy, stops, cause):
    url = deploy(stops, stops=stops, hook=2, grace=11, WORK=0.5)
    verdict = drill(cluster, f"deployment/{stops}", url, "--connections=kept-alive", "--rate=20")
    assert causes(verdict)[0] == cause


def test_a_sound_statefulset_passes_a_drill_in_a_pod_with_the_least_rights(cluster, deploy):
    address = deploy("sound", "StatefulSet").split("/")[2]
    rights = {"statefulsets": "get,patch", "pods": "list,watch", "services": "list"}
    for name, verbs in rights.items():
        only = ["--resource-name=sound"] if name == "statefulsets" else []
        cluster.kubectl("create", "role", name, f"--verb={verbs}", f"--resource={name}", *only)
        cluster.kubectl(
            "create", "rolebinding", name, "--role", name, "--serviceaccount=default:default"
        )
    command = ["k8s-grace-drill", "sts/sound", "--url=http://sound/", "--yes", "--strict", "--json"]
    command += ["--young=0"]
    spec = {
        "restartPolicy": "Never",
        "hostAliases": [{"ip": address, "hostnames": ["sound"]}],  # the cluster has no DNS
        "containers": [
            {"name": "drill", "image": IMAGE, "command": [*command, "--warm-up=1", "--cool-down=2"]}
        ],
    }
    cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "drill"}, "spec": spec})
    wait_for(lambda: cluster.get("pod/drill")["status"]["phase"] != "Pending", "the drill")
    log = cluster.kubectl("logs", "drill", "--follow").stdout
    assert "\n{" in log, log
    verdict = json.JSONDecoder().raw_decode(log, log.index("\n{") + 1)[0]
    assert (verdict["result"], verdict["notes"]) == ("passed", [])
    assert sorted((x["name"], x["old"]) for x in verdict["pods"]) == [
        (f"sound-{n}", old) for n in (0, 1) for old in (False, True)
    ]


def test_a_daemonset_of_one_pod_has_a_gap(cluster, deploy):
    verdict = drill(cluster, "daemonset/lone", deploy("lone", "DaemonSet", hook=1))
    assert causes(verdict) == ["no-ready-pod"] and verdict["rollout_seconds"]


def test_an_app_that_passes_a_rollout_fails_an_eviction_until_it_has_a_budget(cluster, deploy):
    url = deploy("drained", hook=2, START=3)
    assert drill(cluster, "deployment/drained", url)["result"] == "passed"

    budget = ["poddisruptionbudget", "drained"]
    cluster.kubectl("create", *budget, "--selector=app=drained", "--max-unavailable=1")
    cluster.kubectl("wait", *budget, "--for=jsonpath={.status.disruptionsAllowed}=1")
    verdict = drill(cluster, "deployment/drained", url, "--event=evict", "--strict")
    first, second = sorted(pod["deleted"] for pod in verdict["pods"] if pod["old"])
    assert verdict["result"] == "passed" and second - first > 3

    cluster.kubectl("delete", *budget)
    verdict = drill(cluster, "deployment/drained", url, "--event=evict")
    assert causes(verdict)[0] == "missing-disruption-budget"
    assert any(note.startswith("Every Pod was on node testnode") for note in verdict["notes"])


@pytest.mark.parametrize(("replicas", "cause"), [(1, "single-replica"), (2, "single-node")])
def test_an_outage_under_a_budget_that_keeps_no_pod_is_named(cluster, deploy, replicas, cause):
    url = deploy(cause, hook=1, replicas=replicas, START=2)
    cluster.kubectl("create", "pdb", cause, f"--selector=app={cause}", "--max-unavailable=100%")
    assert causes(drill(cluster, f"deployment/{cause}", url, "--event=evict"))[0] == cause


@pytest.mark.parametrize(("stops", "found"), [("polite", []), ("rude", ["keep-alive-cut"])])
def test_a_scale_down_shows_how_pods_stop_and_ends_at_the_first_count(
    cluster, deploy, stops, found
):
    name = f"halved-{stops}"
    verdict = drill(cluster, f"deploy/{name}", deploy(name, stops=stops), "--event=scale-down")
    assert causes(verdict) == found and verdict["restored"]
    fates = sorted((x["old"], x["spared"], bool(x["gone"])) for x in verdict["pods"])
    assert fates == [(False, False, False), (True, False, True), (True, True, False)]
    assert cluster.get(f"deploy/{name}")["status"]["availableReplicas"] == 2


@pytest.fixture(scope="module")
def argo(cluster):
    if not (given := os.environ.get("K8S_GRACE_TEST_ARGO")):
        pytest.skip("K8S_GRACE_TEST_ARGO names no directory with rollouts-controller and crds/")
    for definition in Path(given).glob("crds/*-crd.yaml"):
        cluster.kubectl("create", "--filename", definition)
    cluster.kubectl("create", "configmap", "argo-rollouts-config")
    controller = [Path(given) / "rollouts-controller", "--leader-elect=false"]
    with cluster.start(*controller, stderr=subprocess.DEVNULL):
        yield


@pytest.mark.parametrize(
    ("strategy", "replicas", "events", "found"),
    [
        ("canary", 2, ["restart", "evict", "scale-down"], []),
        ("blueGreen", 2, ["restart"], []),
        ("canary", 1, ["restart"], ["single-replica"]),
    ],
)
def test_a_rollout_of_argos(cluster, deploy, argo, strategy, replicas, events, found):
    name = f"argo-{strategy.lower()}-{replicas}"
    url = deploy(name, hook=2, replicas=0, START=2)
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}}
    if strategy == "canary":  # a step that never ends, which a restart must not run
        spec["strategy"] = {"canary": {"steps": [{"setWeight": 50}, {"pause": {}}]}}
        spec["template"] = cluster.get(f"deploy/{name}")["spec"]["template"]
    else:
        spec["strategy"] = {"blueGreen": {"activeService": name}}
        spec["workloadRef"] = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    rollout = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "metadata": {"name": name}}
    cluster.apply({**rollout, "spec": spec})
    cluster.kubectl("create", "pdb", name, f"--selector=app={name}", "--max-unavailable=1")
    cluster.kubectl("wait", f"rollout/{name}", "--for=jsonpath={.status.phase}=Healthy")
    time.sleep(1.5)  # for kube-proxy
    for event in events:
        verdict = drill(cluster, f"rollout/{name}", url, f"--event={event}")
        assert causes(verdict)[:1] == found
        stopped = [pod for pod in verdict["pods"] if pod["old"] and pod["gone"]]
        started = [pod for pod in verdict["pods"] if not pod["old"] and pod["ready"]]
        assert len(stopped) == len(started) == (1 if event == "scale-down" else replicas)
    cluster.kubectl("delete", f"rollout/{name}", "--wait=false")
