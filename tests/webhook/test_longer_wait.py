"""Which Pods' agents may work out their delay, and what that does to the rest of the Pod."""

import pytest

from k8s_grace_engine.base.settings import Settings
from support.manifests import GRACE, admit, companion, container, pod, sh, sleep

AUTO = Settings(agent="auto")
PROXY = container("istio-proxy", ports=[{"containerPort": 15090}])
PROBE = {"tcpSocket": {"port": 8080}}
OWN_PROFILE = {"seccompProfile": {"type": "Localhost", "localhostProfile": "logs.json"}}
GKE_SPOT = "cloud.google.com/gke-spot"


def flags(result):
    """Of each hook of ours, less the program and the runtime."""
    hooks = {
        x["name"]: x["lifecycle"]["preStop"]
        for x in result.pod["spec"]["containers"]
        if "lifecycle" in x
    }
    commands = {name: hook["exec"]["command"] for name, hook in hooks.items() if "exec" in hook}
    return {
        k: " ".join(v[1:]).replace(" --runtime=auto", "")
        for k, v in commands.items()
        if "/hook" in v[0]
    }


def preferring(rule):
    terms = [{"weight": 1, "preference": {"matchExpressions": [rule]}}]
    nodes = {"preferredDuringSchedulingIgnoredDuringExecution": terms}
    return pod(affinity={"nodeAffinity": nodes})


def owned_by(kind):
    subject = pod()
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "web", "controller": True}
    subject["metadata"]["ownerReferences"] = [owner]
    return subject


def test_the_grace_period_covers_the_longest_wait_and_nothing_else_waits_for_it():
    own = PROBE | {GRACE: 7}
    result = admit(pod(container(livenessProbe=PROBE, startupProbe=own), PROXY), AUTO)
    assert flags(result) == {
        "web": "leave --delay=10 --drain=15 --max-delay=120 --quiet=5 --kill-after=55",
        "istio-proxy": "follow --delay=25 --kill-after=55",
    }
    app, proxy = result.pod["spec"]["containers"]
    assert (result.grace, app["livenessProbe"][GRACE], app["startupProbe"][GRACE]) == (165, 55, 7)
    assert proxy["volumeMounts"] == app["volumeMounts"]
    assert admit(result.pod, AUTO).patch == []


@pytest.mark.parametrize(
    ("settings", "grace", "longest", "total"),
    [(AUTO._replace(max_delay=60), 30, 60, 90), (AUTO, 250, 50, 300)],
)
def test_max_delay_and_max_grace_both_cap_it(settings, grace, longest, total):
    result = admit(pod(**{GRACE: grace}), settings)
    assert f"--max-delay={longest} " in flags(result)["web"] and result.grace == total


@pytest.mark.parametrize(
    "subject",
    [
        pod(annotations={"k8s-grace/delay": "10"}),
        pod(annotations={"k8s-grace/max-delay": "0"}),
        pod(container(env=[{"name": "K8S_GRACE_DELAY", "value": "10"}])),
        pod(container(), companion("logs", lifecycle=sleep(20))),
        pod(container(), companion("logs", command=["bash", "-c", "while :; do date; done"])),
        pod(container(), companion("logs", args=["/bin/sh", "-c", "tail -F /var/log/app"])),
        pod(container(), companion("logs", command=["/usr/bin/tail", "-F", "/var/log/app"])),
        pod(initContainers=[companion("logs", restartPolicy="Always")]),
        pod(container(), companion("logs", securityContext=OWN_PROFILE)),
        pod(shareProcessNamespace=True),
        pod(nodeSelector={GKE_SPOT: "true"}),
        pod(tolerations=[{"key": "kubernetes.azure.com/scalesetpriority", "value": "spot"}]),
        preferring({"key": GKE_SPOT, "operator": "In", "values": ["true"]}),
        pod(**{GRACE: 600}),
    ],
)
def test_pods_whose_delay_stays_exact(subject):
    result = admit(subject, AUTO)
    assert flags(result) == {"web": "leave --delay=10 --drain=15"}
    assert result.grace == admit(subject).grace


def test_a_pod_that_avoids_spot_nodes_may_wait_longer():
    subject = preferring({"key": GKE_SPOT, "operator": "NotIn", "values": ["true"]})
    assert "--max-delay=120" in flags(admit(subject, AUTO))["web"]


@pytest.mark.parametrize(
    ("probe", "told"),
    [
        (
            {"httpGet": {"path": "up?a", "port": "http"}},
            {"LIVENESS": "8080 /up?a 1", "CHECK_PATHS": "/up"},
        ),
        ({"httpGet": {"port": 81}, "timeoutSeconds": 3}, {"LIVENESS": "81 / 3"}),
        ({"httpGet": {"port": 81, "scheme": "HTTPS"}}, {}),
        ({"httpGet": {"port": 81, "host": "elsewhere"}}, {}),
        (
            {"httpGet": {"port": 81, "httpHeaders": [{"name": "user-agent", "value": "Mine 1"}]}},
            {"LIVENESS": "81 / 1", "CHECK_PATHS": "/ Mine 1"},
        ),
        (
            sh("curl -f localhost:81 || exit 1")["preStop"],
            {"LIVENESS": "81 / 1", "CHECK_PATHS": "/ curl/"},
        ),
        (
            sh("wget -qO- 'http://127.0.0.1/'")["preStop"],
            {"LIVENESS": "80 / 1", "CHECK_PATHS": "/ Wget"},
        ),
        (sh("curl -k https://localhost:81/up")["preStop"], {"CHECK_PATHS": "/up"}),
        (sh("curl localhost:$PORT/up")["preStop"], {"CHECK_PATHS": "/up"}),
        (sh("pg_isready -h localhost")["preStop"], {}),
        (PROBE, {}),
    ],
)
def test_the_hook_is_told_how_to_know_a_probe_and_a_restart(probe, told):
    ports = [{"name": "http", "containerPort": 8080}]
    subject = pod(container(livenessProbe=probe, readinessProbe=None, ports=ports))
    (app,) = admit(subject, AUTO).pod["spec"]["containers"]
    assert {x["name"].removeprefix("K8S_GRACE_"): x["value"] for x in app["env"][3:-1]} == told


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_a_pod_whose_callers_stay_waits_only_for_a_registry(kind):
    expected = "leave --delay=10 --drain=15 --max-delay=120 --kill-after=40"
    assert flags(admit(owned_by(kind), AUTO)) == {"web": expected}
    assert admit(owned_by(kind), Settings(agent="node")).grace == 40


@pytest.mark.parametrize("place", ["containers", "initContainers"])
def test_a_later_sidecar_that_cannot_follow_takes_the_longer_wait_away_again(place):
    first = admit(pod(container(livenessProbe=PROBE), PROXY), AUTO).pod
    newcomer = companion("logs", lifecycle=sh("./flush"))
    first["spec"][place].append(
        newcomer | {"restartPolicy": "Always"} if "init" in place else newcomer
    )
    second = admit(first, AUTO)
    assert flags(second) == {"web": "leave --delay=10 --drain=15"}
    assert (second.sleeps["istio-proxy"], second.grace) == (25, 55)
    assert admit(second.pod, AUTO).patch == []
