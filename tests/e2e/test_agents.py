"""An agent under a real kubelet, in a namespace with every restriction on."""

import time

import pytest

from support import stock
from support.cluster import installed, load_agents_image
from support.programs import wait_for

pytestmark = pytest.mark.cluster

DELAY = 2
RESOURCES = {"cpu": "500m", "memory": "256Mi"}
CONNECTION = (
    "fetch('http://127.0.0.1:8080/ready').then(x => console.log(x.headers.get('connection')))"
)


@pytest.fixture(scope="module")
def app(cluster):
    with installed(cluster, f"delay={DELAY}", *load_agents_image(cluster, "auto")):
        yield stock.express(cluster)


class Pod:
    def __init__(self, cluster, namespace, name, node):
        self.cluster, self.namespace, self.name, self.node = cluster, namespace, name, node
        self.path = f"/api/v1/namespaces/{namespace}/pods/{name}"

    @property
    def status(self):
        statuses = self.cluster.http.get(self.path).json()["status"].get("containerStatuses")
        return statuses[0] if statuses else {}

    def wait_ready(self, restarts=0):
        def ready():
            status = self.status
            return status.get("ready") and status["restartCount"] == restarts

        wait_for(ready, "readiness")
        return self

    def evaluate(self, script):
        run = ["exec", self.name, "--container=app", "--", self.node, "--no-warnings", "-e", script]
        return self.cluster.kubectl("--namespace", self.namespace, *run).stdout.strip()


@pytest.fixture
def start(cluster, namespace, app):
    label = "pod-security.kubernetes.io/enforce=restricted"
    cluster.kubectl("label", "namespace", namespace, label)
    # Room for exactly three such apps, so an installer that asked for more would not fit.
    hard = "requests.cpu=1500m,limits.cpu=1500m,requests.memory=768Mi,limits.memory=768Mi"
    cluster.kubectl("--namespace", namespace, "create", "quota", "all", f"--hard={hard}")
    wait_for(lambda: cluster.get("-n", namespace, "quota/all")["status"], "the quota")
    limits = {"limits": [{"type": "Container", "min": RESOURCES}]}
    head = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "least"}}
    cluster.apply({**head, "spec": limits}, namespace)

    def start(name="app", runtime="node", **fields):
        spec = stock.pod_spec(app)
        spec["securityContext"]["runAsUser"] = 1_000_730_000
        (container,) = spec["containers"]
        container["env"] += fields.pop("env", [])
        container |= {"resources": {"requests": RESOURCES, "limits": RESOURCES}, **fields}
        metadata = {"name": name, "annotations": {"k8s-grace/agent": runtime}}
        head = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
        cluster.apply({**head, "spec": spec}, namespace)
        return Pod(cluster, namespace, name, app.command[0])

    return start


def stop(pod):
    """Delete it. Gives the lines that its container logged, and the seconds until it ended."""
    with pod.cluster.http.stream("GET", f"{pod.path}/log?follow=true&container=app") as log:
        began = time.monotonic()
        pod.cluster.http.delete(pod.path).raise_for_status()
        return list(log.iter_lines()), time.monotonic() - began


def test_an_app_with_no_handler_leaves_in_three_lines_and_is_not_killed(cluster, start):
    pod = start().wait_ready()
    whole = cluster.http.get(pod.path).json()
    assert whole["status"]["qosClass"] == "Guaranteed"
    lines, seconds = stop(pod)
    assert [line.split(": ")[1] for line in lines] == ["leaving", "draining", "stopped"]
    assert DELAY <= seconds < 30


def test_with_the_wrong_runtime_the_app_serves_and_the_hook_waits_and_says_so(start):
    pod = start(runtime="python").wait_ready()
    with pod.cluster.http.stream("GET", f"{pod.path}/log?follow=true&container=app") as log:
        began = time.monotonic()
        pod.cluster.http.delete(pod.path).raise_for_status()
        assert "no python process listens" in next(log.iter_lines())
        assert time.monotonic() - began >= DELAY


def test_after_a_liveness_failure_it_comes_back_serving(cluster, start, app):
    # The probe is a child with the agent's variable, and fails once for each mark.
    script = "try { fs.unlinkSync('/tmp/sick'); process.exitCode = 1 } catch {}"
    probe = {"exec": {"command": [app.command[0], "-e", script]}, "timeoutSeconds": 10}
    pod = start(livenessProbe=probe | {"periodSeconds": 1, "failureThreshold": 1}).wait_ready()
    pod.evaluate("fs.writeFileSync('/tmp/sick', '')")
    pod.wait_ready(restarts=1)
    ended = pod.status["lastState"]["terminated"]
    assert ended["exitCode"] == 143 and "runtime=node agent=answered" in ended["message"]
    assert pod.evaluate(CONNECTION) == "keep-alive"
    assert len(stop(pod)[0]) == 3


def test_the_apps_own_options_hold_wherever_they_stand(cluster, namespace, start):
    own = "--from-literal=NODE_OPTIONS=--title=theirs"
    cluster.kubectl("--namespace", namespace, "create", "configmap", "own", own)
    key = {"configMapKeyRef": {"name": "own", "key": "NODE_OPTIONS"}}
    pods = {
        start("key", env=[{"name": "NODE_OPTIONS", "valueFrom": key}]): "theirs",
        start("map", envFrom=[{"configMapRef": {"name": "own"}}]): "theirs",
        start("none", envFrom=[{"configMapRef": {"name": "absent", "optional": True}}]): "/node",
    }
    for pod, title in pods.items():
        assert pod.wait_ready().evaluate("console.log(process.title)").endswith(title)
        assert len(stop(pod)[0]) == 3
