import pytest

from k8s_grace_engine.base.settings import Settings
from k8s_grace_engine.inventory import Inventory, neighbours_in
from k8s_grace_engine.planning.assessment import assess
from k8s_grace_engine.reading.kinds import workloads_in
from k8s_grace_engine.reading.known_kinds import KINDS
from support.manifests import GRACE, brief, companion, container, deployment, pod, service

METRICS = [
    {"name": "http-metrics", "containerPort": 9090},
    {"name": "healthz", "containerPort": 81},
]
PORTLESS = container(ports=None)
RECREATE = {"strategy": {"type": "Recreate"}}


def traffic(subject, *others):
    inventory = Inventory(neighbour for item in others for neighbour in neighbours_in(item))
    return assess(workloads_in(subject)[0], Settings(), inventory).traffic


def owned_by(kind, subject):
    subject["metadata"]["ownerReferences"] = [{"kind": kind, "name": "x", "controller": True}]
    return subject


def custom(api_version, kind, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}, "spec": spec}


SPEC = deployment()["spec"]
TEMPLATE = SPEC["template"]
LEVELS = {
    "none": [
        [pod(restartPolicy="Never")],
        [custom("batch/v1", "Job", template=TEMPLATE)],
        [custom("keda.sh/v1alpha1", "ScaledJob", jobTargetRef={"template": TEMPLATE})],
        [custom("kubeflow.org/v1", "TFJob", workers={"template": TEMPLATE})],
        [custom("serving.knative.dev/v1", "Service", template=TEMPLATE)],
        [custom("monitoring.coreos.com/v1", "Prometheus", containers=[container()])],
        [deployment(container(image=None))],
        [custom("apps/v1", "Deployment", template={"spec": TEMPLATE["spec"]})],
        [deployment(container(ports=METRICS))],
        [deployment(container(ports=METRICS)), service({"port": 9090})],
        [deployment(), service({"name": "metrics", "port": 8080})],
        [deployment(container(ports=METRICS), container("istio-proxy"))],
        [deployment(PORTLESS, kind="DaemonSet")],
        [deployment(PORTLESS, kind="StatefulSet")],
        [owned_by("DaemonSet", pod(PORTLESS))],
    ],
    "maybe": [
        [pod()],
        [deployment(PORTLESS)],
        [deployment(outer=RECREATE), service()],
        [deployment(kind="StatefulSet"), service(clusterIP="None")],
        [deployment(PORTLESS), service(metadata={"namespace": "other"})],
        [deployment(PORTLESS), service(selector={"app": "web", "tier": "x"})],
        [deployment(PORTLESS), service({"port": 80, "targetPort": "no-such-name"})],
        [deployment(container(ports=METRICS), labels={"k8s-grace/inject": "true"})],
        [custom("ray.io/v1", "RayCluster", groups=[{"replicas": 2, "template": TEMPLATE}])],
        [custom("example.com/v1", "App", podSpec=TEMPLATE["spec"])],
    ],
    "sure": [
        [deployment()],
        [deployment(PORTLESS), service(metadata={"namespace": "default"})],
        [deployment(kind="StatefulSet"), service()],
        [pod(), service()],
        [deployment(container("istio-proxy"))],
        [custom("v1", "ReplicationController", **SPEC)],
        [custom("argoproj.io/v1alpha1", "Rollout", **SPEC)],
        [custom("apps.kruise.io/v1alpha1", "CloneSet", **SPEC)],
        [custom("apps.openshift.io/v1", "DeploymentConfig", **SPEC)],
        [custom("example.com/v1", "App", **SPEC)],
        [custom("example.com/v1", "Bundle", manifests=[deployment()])],
    ],
}


@pytest.mark.parametrize(
    ("level", "objects"), [(level, case) for level, cases in LEVELS.items() for case in cases]
)
def test_who_takes_traffic(level, objects):
    assert traffic(*objects).level == level
    wanted = {"none": [set()], "maybe": [{"warning"}, {"note"}], "sure": [{"error"}]}[level]
    assert {line.split()[0] for line in brief(*objects)} in wanted


@pytest.mark.parametrize(
    ("containers", "others", "apps"),
    [
        ([container(), companion(), container("istio-proxy")], [], ["web"]),
        ([container(), companion(ports=METRICS), container("admin")], [], ["web", "admin"]),
        ([companion("a"), companion("b")], [], ["a", "b"]),
        ([companion("a"), companion("b")], [service()], ["a"]),
        ([companion("a"), companion("b", args=["--port=8080"])], [service()], ["b"]),
        ([companion("a"), container("b", ports=None)], [service()], ["b"]),
    ],
)
def test_apps_and_companions(containers, others, apps):
    assert [app.name for app in traffic(deployment(*containers), *others).apps] == apps


@pytest.mark.parametrize(
    "subject",
    [
        custom("kyverno.io/v1", "ClusterPolicy", rules=[{"pattern": {"spec": TEMPLATE["spec"]}}]),
        custom("argoproj.io/v1alpha1", "Rollout", workloadRef={"kind": "Deployment", "name": "x"}),
        custom("v1", "ConfigMap", template=TEMPLATE),
    ],
)
def test_what_only_mentions_pods_is_no_workload(subject):
    assert workloads_in(subject) == []


@pytest.mark.parametrize(("group", "kind"), KINDS)
def test_each_known_kind_is_read_with_no_fault_until_a_field_is_misplaced(group, kind):
    subject = {"apiVersion": f"{group}/v1".lstrip("/"), "kind": kind, "metadata": {"name": "x"}}
    levels = [subject]
    for key in KINDS[group, kind].pod_spec:
        levels[-1][key] = {"metadata": {}} if key.lower().endswith("template") else {}
        levels.append(levels[-1][key])
    levels.pop().update(containers=[container()])
    assert [workload.faults for workload in workloads_in(subject)] == [()]
    for level in levels:
        level[GRACE] = 60
    assert [fault.path[-1] for fault in workloads_in(subject)[0].faults] == [GRACE] * len(levels)
