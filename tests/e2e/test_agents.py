"""An agent under a real kubelet, in a namespace with every restriction on."""

import json
import subprocess
import sys
import time

import pytest

from support import stock
from support.cluster import installed, load_agents_image
from support.programs import ours, wait_for

pytestmark = pytest.mark.cluster

DELAY = 2
RESOURCES = {"cpu": "500m", "memory": "256Mi"}
CONNECTION = (
    "fetch('http://127.0.0.1:8080/ready').then(x => console.log(x.headers.get('connection')))"
)
OPEN_POLICY = {"scopes": {"": {"integrity": True, "dependencies": True}}}
HALF_A_REQUEST = """
import socket, sys
connection = socket.create_connection((sys.argv[1], 8080))
connection.sendall(b"POST /work HTTP/1.1\\r\\n")
print(flush=True)
connection.recv(1)
"""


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

    @property
    def log(self):
        return self.cluster.http.get(f"{self.path}/log?container=app").text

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

    def start(name="app", runtime="node", volumes=(), warm_up="", **fields):
        spec = stock.pod_spec(app)
        spec["securityContext"]["runAsUser"] = 1_000_730_000
        (container,) = spec["containers"]
        container["env"] += fields.pop("env", [])
        container["volumeMounts"] += [{"name": x, "mountPath": f"/{x}"} for x in volumes]
        spec["volumes"] += [{"name": x, "configMap": {"name": x}} for x in volumes]
        container |= {"resources": {"requests": RESOURCES, "limits": RESOURCES}, **fields}
        metadata = {"name": name, "annotations": {"k8s-grace/agent": runtime}}
        metadata["annotations"] |= {"k8s-grace/warm-up": warm_up} if warm_up else {}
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


def test_status_tells_of_an_agent_that_works_one_aside_and_a_drain_that_ran_out(
    cluster, namespace, start
):
    policy = f"--from-literal=open.json={json.dumps(OPEN_POLICY)}"
    cluster.kubectl("--namespace", namespace, "create", "configmap", "policy", policy)
    guarded = {"name": "NODE_OPTIONS", "value": "--experimental-policy=/policy/open.json"}
    # With no handler, Node as PID 1 would run on in both of those Pods until it is killed.
    with_a_handler = [
        "/nodejs/bin/node",
        "-r",
        "/app/server.js",
        "-e",
        "process.on('SIGTERM', () => process.exit())",
    ]
    pods = [
        start("works"),
        start("aside", env=[guarded], volumes=["policy"], command=with_a_handler),
        start("held", env=[{"name": "K8S_GRACE_DRAIN", "value": "1"}], command=with_a_handler),
    ]
    for pod in pods:
        pod.wait_ready()
    status = ours("k8s-grace"), "status", "--context", cluster.context, "-n", namespace
    print(cluster.run(*status, check=False).stdout)
    rows = json.loads(cluster.run(*status, "--json", check=False).stdout)["workloads"]
    aside = {x["name"] for x in rows if "agent-stood-aside" in [y["reason"] for y in x["reasons"]]}
    assert aside == {"aside"} and [x["agent"] for x in rows if x["name"] != "aside"] == ["node"] * 2

    address = cluster.http.get(pods[2].path).json()["status"]["podIP"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with cluster.start(*status, "--watch", "--json", **pipes) as watch:
        assert any("Watching for Pods" in line for line in watch.stderr)
        with cluster.start(sys.executable, "-c", HALF_A_REQUEST, address, **pipes) as caller:
            caller.stdout.readline()
            cluster.kubectl("--namespace", namespace, "delete", "pods", "--all", "--wait=false")
            stops = [json.loads(watch.stdout.readline()) for _ in pods]
    print(*stops, sep="\n")
    outcomes = {stop["name"]: stop["outcome"] for stop in stops}
    assert outcomes == {"works": "clean", "aside": "no-agent", "held": "drain-ran-out"}


def test_a_warm_up_comes_before_readiness_and_liveness_and_does_not_hold_up_a_deletion(start):
    failing = {"tcpSocket": {"port": 9}, "periodSeconds": 1, "failureThreshold": 1}
    waiting = start("waiting", warm_up="GET :9/", livenessProbe=failing)
    warmed = start("warmed", warm_up="GET /ready").wait_ready()
    assert "k8s-grace: warm-up: " in warmed.log and "GET /ready was answered" in warmed.log
    wait_for(lambda: "running" in waiting.status.get("state", {}), "the other app to start")
    time.sleep(3)  # in which its liveness probe would have failed
    assert (waiting.status["ready"], waiting.status["restartCount"]) == (False, 0)
    assert "k8s-grace: leaving" not in waiting.log
    assert stop(waiting)[1] < 30
