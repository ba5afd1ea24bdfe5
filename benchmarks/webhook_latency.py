"""What the webhook adds to creating a Pod, against a policy that runs inside the API server.

    PYTHONPATH=tests python benchmarks/webhook_latency.py

One real API server has three namespaces: one with the chart's webhook, one with a
MutatingAdmissionPolicy that adds the same sleep and grace, and one with neither. Dry-run creates
go to them in shuffled turns over one connection. Exits 1 if the webhook adds over 1.4 times what
the policy adds, at the median.
"""

import base64
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from support.apiserver import ApiServer, api_server
from support.chart import calling, one, rendered
from support.manifests import pod, sleeps_of
from support.programs import wait_for
from support.webhook import webhook

LIMIT = 1.4
WARM_UP = 200
TURNS = 2000
API_VERSION = "admissionregistration.k8s.io/v1beta1"
FLAGS = ["--feature-gates=MutatingAdmissionPolicy=true", f"--runtime-config={API_VERSION}=true"]
NAMESPACES = {"neither": {}, "policy": {"policy": "on"}, "webhook": {"k8s-grace/inject": "true"}}

EXPRESSION = """
Object{spec: Object.spec{
  terminationGracePeriodSeconds: object.spec.terminationGracePeriodSeconds + 10,
  containers: object.spec.containers.filter(c, !has(c.lifecycle)).map(c, Object.spec.containers{
    name: c.name,
    lifecycle: Object.spec.containers.lifecycle{
      preStop: Object.spec.containers.lifecycle.preStop{
        sleep: Object.spec.containers.lifecycle.preStop.sleep{seconds: 10}}}})}}
"""


def policy() -> list[dict[str, Any]]:
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    specs = {
        "MutatingAdmissionPolicy": {
            "matchConstraints": {
                "resourceRules": [{**pods, "operations": ["CREATE"]}],
                "namespaceSelector": {"matchLabels": NAMESPACES["policy"]},
            },
            "reinvocationPolicy": "IfNeeded",
            "mutations": [
                {
                    "patchType": "ApplyConfiguration",
                    "applyConfiguration": {"expression": EXPRESSION},
                }
            ],
        },
        "MutatingAdmissionPolicyBinding": {"policyName": "sleep"},
    }
    return [
        {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "sleep"}, "spec": spec}
        for kind, spec in specs.items()
    ]


def create(server: ApiServer, namespace: str) -> tuple[float, bool]:
    """Milliseconds, and whether the Pod came back with its sleep."""
    began = time.perf_counter()
    reply = server.try_pod(pod(), namespace)
    took = (time.perf_counter() - began) * 1000
    return took, reply.is_success and sleeps_of(reply.json()["spec"]) == {"web": 10}


def measure(server: ApiServer) -> dict[str, list[float]]:
    wait_for(lambda: create(server, "policy")[1] and create(server, "webhook")[1], "both to act")
    times: dict[str, list[float]] = {name: [] for name in NAMESPACES}
    shuffled = random.Random(1).sample
    for _ in range(WARM_UP + TURNS):
        for name in shuffled(list(times), len(times)):
            took, injected = create(server, name)
            assert injected == (name != "neither"), name
            times[name].append(took)
    return {name: values[WARM_UP:] for name, values in times.items()}


def main() -> int:
    with (
        tempfile.TemporaryDirectory() as scratch,
        api_server(flags=FLAGS) as server,
        webhook(Path(scratch)) as ours,
    ):
        for name, labels in NAMESPACES.items():
            server.create_namespace(name, labels)
        chart = calling(rendered("namespaces.optIn=true"), ours.url)
        configuration = one(chart, "MutatingWebhookConfiguration")
        configuration["webhooks"][0]["clientConfig"]["caBundle"] = base64.b64encode(
            ours.ca
        ).decode()
        server.apply([configuration, *policy()])
        times = measure(server)

    added = {}
    for name, values in times.items():
        p50, p99 = statistics.median(values), statistics.quantiles(values, n=100)[-1]
        added[name] = p50 - statistics.median(times["neither"])
        print(f"{name:8} p50 {p50:5.2f} ms, p99 {p99:5.2f} ms, adds {added[name]:4.2f} ms")
    ratio = added["webhook"] / added["policy"]
    print(f"the webhook adds {ratio:.2f} times what the policy adds")
    return ratio > LIMIT


if __name__ == "__main__":
    sys.exit(main())
