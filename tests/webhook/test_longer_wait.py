"""Which Pods' agents may work out their delay, and what that does to the rest of the Pod."""

import pytest

from k8s_grace_engine.base.settings import Settings
from support.manifests import GRACE, admit, companion, container, pod, sh, sleep

AUTO = Settings(agent="auto")
PROXY = container("istio-proxy", ports=[{"containerPort": 15090}])
PROBE = {"tcpSocket": {"port": 8080}}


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
        pod(initContainers=[companion("logs", restartPolicy="Always")]),
        pod(shareProcessNamespace=True),
        pod(**{GRACE: 600}),
    ],
)
def test_pods_whose_delay_stays_exact(subject):
    result = admit(subject, AUTO)
    assert flags(result) == {"web": "leave --delay=10 --drain=15"}
    assert result.grace == admit(subject).grace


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
