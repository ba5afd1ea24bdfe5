"""Small manifests, and the two things that judge them."""

import base64
import copy
import json
from typing import NamedTuple

import jsonpatch

from k8s_grace_engine.base.settings import Settings
from k8s_grace_engine.checking import check, examine
from k8s_grace_engine.inventory import Inventory, neighbours_in
from k8s_grace_engine.planning.agents.edits import AgentImage
from k8s_grace_engine.reading.kinds import workloads_in
from k8s_grace_engine.rules import DEFAULT_RULES
from k8s_grace_webhook.mutation import decide
from k8s_grace_webhook.review import allowing, parse_review

DEFAULTS = Settings()
AGENT_IMAGE = AgentImage("registry.example.com/agents:1")
GRACE = "terminationGracePeriodSeconds"


def sleep(seconds):
    return {"preStop": {"sleep": {"seconds": seconds}}}


def run(*command):
    return {"preStop": {"exec": {"command": list(command)}}}


def sh(script):
    return run("sh", "-c", script)


def container(name="web", **fields):
    """One that takes traffic and has a probe, but no hook. A field given as None is left out."""
    whole = {
        "name": name,
        "image": f"shop/{name}:1.0",
        "ports": [{"containerPort": 8080}],
        "readinessProbe": {"tcpSocket": {"port": 8080}},
        **fields,
    }
    return {key: value for key, value in whole.items() if value is not None}


def companion(name="db-proxy", **fields):
    return container(name, **{"ports": None, "readinessProbe": None, **fields})


def pod(*containers, annotations=None, labels=None, **spec):
    metadata = {"name": "web", "labels": {"app": "web", **(labels or {})}}
    if annotations:
        metadata["annotations"] = annotations
    spec = {"containers": list(containers or [container()]), **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def deployment(*containers, kind="Deployment", outer=None, **options):
    template = pod(*containers, **options)
    del template["metadata"]["name"]
    spec = {
        "replicas": 2,
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": template["metadata"], "spec": template["spec"]},
        **(outer or {}),
    }
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "web"}, "spec": spec}


def service(*ports, metadata=None, **spec):
    ports = list(ports or [{"port": 80, "targetPort": 8080}])
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "web", **(metadata or {})},
        "spec": {"selector": {"app": "web"}, "ports": ports, **spec},
    }


def findings(*objects, settings=DEFAULTS, rules=DEFAULT_RULES, injected=False):
    inventory = Inventory(neighbour for item in objects for neighbour in neighbours_in(item))
    return [
        finding
        for item in objects
        for workload in workloads_in(item)
        for finding in check(examine(workload, settings, inventory, injected), rules)
    ]


def brief(*objects, **options):
    """Such as ["error missing-prestop web"]."""
    found = findings(*objects, **options)
    return [f"{item.severity} {item.rule} {item.container or ''}".strip() for item in found]


def review_of(subject, namespace="shop", operation="CREATE"):
    request = {
        "uid": "1",
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "namespace": namespace,
        "operation": operation,
        "object": subject,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


class Admitted(NamedTuple):
    pod: dict
    reason: str
    patch: list
    warnings: list

    @property
    def grace(self):
        return self.pod["spec"].get(GRACE, 30)

    @property
    def sleeps(self):
        return sleeps_of(self.pod["spec"])


def answer(review, settings=DEFAULTS, own_namespaces=(), image=AGENT_IMAGE):
    """The webhook's reply, with its patch applied by a library that is not ours."""
    decision = decide(parse_review(json.dumps(review).encode()), settings, own_namespaces, image)
    response = json.loads(allowing("1", decision.patch, decision.warnings))["response"]
    patch = json.loads(base64.b64decode(response.get("patch", "W10=")))
    subject = jsonpatch.apply_patch(copy.deepcopy(review["request"]["object"]), patch)
    return Admitted(subject, decision.reason, patch, response.get("warnings", []))


def admit(subject, settings=DEFAULTS, image=AGENT_IMAGE):
    return answer(review_of(subject), settings, image=image)


def verdict(subject, settings=DEFAULTS):
    """The webhook's, on the Pod as it admits it."""
    review = parse_review(json.dumps(review_of(subject)).encode())
    return decide(review, settings, image=AGENT_IMAGE).protection


def sleeps_of(spec):
    """The plain sleeps, of either form, by container."""
    found = {}
    for item in spec["containers"]:
        match (item.get("lifecycle") or {}).get("preStop"):
            case {"sleep": {"seconds": seconds}}:
                found[item["name"]] = seconds
            case {"exec": {"command": ["sleep", seconds]}} if seconds.isdigit():
                found[item["name"]] = int(seconds)
    return found


def holds_all_of(new, old):
    """Whether `new` has every key, item and value of `old`. A null may have been filled."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(
            key in new and (key == GRACE or holds_all_of(new[key], old[key])) for key in old
        )
    if isinstance(old, list):
        return len(new) >= len(old) and all(map(holds_all_of, new, old))
    return old is None or new == old
