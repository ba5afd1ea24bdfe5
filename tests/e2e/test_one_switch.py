"""One annotation on a Namespace, and four stock apps whose templates know nothing of it."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from support import spring, stock
from support.cluster import installed, load_agents_image
from support.manifests import pod
from support.programs import ours, wait_for

pytestmark = pytest.mark.cluster

FACTS = (
    "console.log(v8.getHeapStatistics().heap_size_limit < 500e6,"
    " fs.readFileSync('/proc/1/maps', 'utf8').includes('jemalloc'))"
)


def deployment(name, app):
    template = {"metadata": {"labels": {"app": name}}, "spec": stock.pod_spec(app)}
    spec = {"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def test_all_start_and_those_with_a_runtime_lose_nothing(cluster, namespace):
    def kubectl(*words):
        return cluster.kubectl("--namespace", namespace, *words).stdout

    def has_the_setting():
        made = cluster.http.post(f"/api/v1/namespaces/{namespace}/pods?dryRun=All", json=pod())
        return "initContainers" in made.json()["spec"]

    apps = {
        "java": stock.spring_app(cluster, "spring", spring.service()),
        "node": stock.express(cluster),
        "python": stock.flask(cluster),
        "none": stock.go_app(cluster),
    }
    with installed(cluster, "delay=5", *load_agents_image(cluster, "auto")), ExitStack() as stack:
        kubectl("annotate", "namespace", namespace, "k8s-grace/agent=auto")
        wait_for(has_the_setting, "the webhook to hear of the annotation")
        kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
        for name, app in apps.items():
            cluster.apply(deployment(name, app), namespace)
            kubectl("create", "service", "clusterip", name, f"--tcp=80:{stock.PORT}")
        for name in apps:
            kubectl("rollout", "status", f"deployment/{name}", "--timeout=180s")
            assert f"runtime={name}" in kubectl("describe", "pods", f"--selector=app={name}")
        node = ["exec", "deployment/node", "--container=app", "--", apps["node"].command[0]]
        assert kubectl(*node, "-e", FACTS) == "true true\n"

        drills = {}
        for name in "java", "node", "python":
            address = cluster.get("--namespace", namespace, f"service/{name}")["spec"]["clusterIP"]
            command = [ours("k8s-grace"), "drill", f"deployment/{name}", "-n", namespace, "--yes"]
            command += ["--context", cluster.context, f"--url=http://{address}/work", "-X", "POST"]
            started = cluster.start(
                *command, "--rate=20", "--timeout=30", "--young=0", "--json", stdout=subprocess.PIPE
            )
            drills[name] = stack.enter_context(started)
        for name, drill in drills.items():
            verdict = json.loads(drill.communicate()[0])
            print(name, verdict["failed"], "of", verdict["sent"])
            assert verdict["sent"] > 200 and verdict["failed"] == 0, verdict
            assert not any(lane["silent_closes"] for lane in verdict["lanes"])
