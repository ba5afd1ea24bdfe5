import json

import pytest
import yaml

from k8s_grace_engine.base.settings import PLANNED_DELAY, Settings
from support import ROOT
from support.manifests import (
    GRACE,
    admit,
    answer,
    companion,
    container,
    findings,
    holds_all_of,
    pod,
    review_of,
    run,
    sh,
    sleep,
)

STATUS = "k8s-grace/status"
SELF = {"k8s-grace/self-draining": "true"}
PROXY = container("istio-proxy", ports=[{"containerPort": 15090}])


def variable(name, value):
    return {"name": f"K8S_GRACE_{name}", "value": value}


def case(name):
    return yaml.safe_load((ROOT / "tests/cases" / f"{name}.yaml").read_text().split("\n---\n")[0])


def pod_of(workload):
    return {"apiVersion": "v1", "kind": "Pod", **workload["spec"]["template"]}


@pytest.mark.parametrize(
    ("containers", "grace", "sleeps", "new_grace"),
    [
        ([container()], 30, {"web": 10}, 40),
        ([container()], 120, {"web": 10}, 130),
        ([container()], 1, {"web": 10}, 30),
        ([container(lifecycle=sh("sleep 10"))], 30, {}, 30),
        ([container(lifecycle=sh("sleep 45"))], 30, {}, 65),
        ([container(lifecycle=run("/stop.sh"))], 30, {}, 30),
        ([container(lifecycle=sh("sleep 999999"))], 30, {}, 30),
        ([container(), PROXY], 30, {"web": 10, "istio-proxy": 25}, 55),
        ([container(), container("b", lifecycle=sh("sleep 20"))], 30, {"web": 20}, 50),
        ([container(), container("b", lifecycle=sh("sleep 999"))], 30, {"web": 10}, 40),
        (
            [container(lifecycle=sh("sleep 5; pgrep a && sleep 30")), PROXY],
            30,
            {"istio-proxy": 50},
            80,
        ),
        ([container(lifecycle=run("/stop.sh")), PROXY], 30, {"istio-proxy": 25}, 55),
        ([container(), companion(lifecycle=sh("sleep 60"))], 30, {"web": 10}, 65),
        ([container(lifecycle=sh("sleep 400")), PROXY], 500, {"istio-proxy": 415}, 915),
        ([container()], 2**63 - 1, {"web": 10}, 2**63 - 1),
        ([container(lifecycle=sh("sleep 280"))], 30, {}, 300),
        ([container(lifecycle=sh("sleep 281"))], 30, {}, 30),
        ([container(lifecycle=sh("sleep 20; /stop.sh")), PROXY], 30, {"istio-proxy": 35}, 65),
        (
            [container(lifecycle=sh("sleep 20"), args=["gunicorn", "--graceful-timeout=60"])],
            30,
            {},
            85,
        ),
        ([container(env=[variable("DRAIN", "60")])], 30, {"web": 10}, 40),
    ],
)
def test_the_worked_examples(containers, grace, sleeps, new_grace):
    result = admit(pod(*containers, **{GRACE: grace}))
    assert (result.sleeps, result.grace) == (sleeps, new_grace)
    assert bool(result.patch) == bool(sleeps or grace != new_grace)


def test_the_record_of_version_1_is_still_believed():
    stored = '{"version":1,"originalGrace":30,"grace":40,"sleeps":{"web":10},"containers":["web"]}'
    later = pod(container(lifecycle=sleep(10)), PROXY, annotations={STATUS: stored}, **{GRACE: 40})
    assert admit(later).grace == 55


@pytest.mark.parametrize(
    "change",
    [{"version": 4}, {"grace": 41}, {"sleeps": {"web": 9}}, {"originalGrace": 99}, {"sleeps": []}],
)
def test_a_record_that_the_pod_does_not_match_is_not_believed(change):
    first = admit(pod()).pod
    annotations = first["metadata"]["annotations"]
    annotations[STATUS] = json.dumps(json.loads(annotations[STATUS]) | change)
    first["spec"]["containers"].append(PROXY)
    assert admit(first).grace == 40 + 25


def test_a_copied_record_does_not_stand_in_for_the_hook():
    copied = admit(pod()).pod["metadata"]["annotations"]
    assert admit(pod(annotations=copied, **{GRACE: 40})).sleeps == {"web": 10}


def test_a_later_sidecar_with_a_longer_wait_revises_our_sleep_in_its_own_form():
    first = admit(pod(), Settings(hook="exec")).pod
    first["spec"]["containers"].append(container("b", lifecycle=sh("sleep 20")))
    second = admit(first, Settings(hook="native"))
    assert second.pod["spec"]["containers"][0]["lifecycle"] == run("sleep", "20")
    assert second.grace == 50


@pytest.mark.parametrize(
    ("subject", "reason"),
    [
        (pod(restartPolicy="OnFailure", labels={"k8s-grace/inject": "true"}), "runs-to-completion"),
        (pod(container(ports=[{"name": "metrics", "containerPort": 9}])), "no-traffic"),
        (pod(annotations={"kubernetes.io/config.mirror": "x"}), "mirror-pod"),
        (pod(labels={"serving.knative.dev/revision": "r"}), "knative"),
        (pod(**{GRACE: 0}), "zero-grace"),
        (pod(labels={"k8s-grace/inject": "false"}), "opted-out"),
        (pod(annotations={"k8s-grace/inject": "false"}), "opted-out"),
        (pod(annotations={"k8s-grace/delay": "0"}), "zero-delay"),
        (pod(annotations={"big": "x" * (256 * 1024 - 10)}), "annotations-full"),
        (pod(container(lifecycle=sleep(10))), "already-safe"),
        (pod(container(lifecycle=sh("./flush; sleep 10"))), "already-safe"),
        (pod(container(lifecycle=sleep(1))), "not-safe"),
        (pod(container(lifecycle=sleep(1)), annotations={"k8s-grace/ignore": "all"}), "accepted"),
        (pod(container(lifecycle=run("rm", "/tmp/x"), ports=None)), "wait-unknown"),
        (pod(container(lifecycle=run("sleep 10"))), "not-safe"),
        (pod(container(lifecycle=sh("nginx -s quit; sleep 10"))), "not-safe"),
        (pod(container(lifecycle=sh("sleep 999"))), "not-safe"),
        (pod(container(lifecycle=sh("sleep 10"), image="distroless/a")), "not-safe"),
        (pod(container(env=[variable("DELAY", "1")]), annotations=SELF), "not-safe"),
        (pod(container(lifecycle=run("/stop.sh"))), "wait-unknown"),
        ({"spec": {"containers": 7}}, "partial"),
        ({}, "partial"),
    ],
)
def test_each_pod_that_is_left_alone_has_a_reason(subject, reason):
    assert admit(subject)[1:3] == (reason, [])


@pytest.mark.parametrize(
    ("namespace", "reason"),
    [
        *[(name, "system-namespace") for name in ("openshift", "openshift-ingress", "gmp-system")],
        *[(name, "system-namespace") for name in ("gke-managed-cim", "kube-public", "aks-command")],
        *[(name, "injected") for name in ("openshifty", "gke-shop", "my-gmp-system", "kube-shop")],
    ],
)
def test_the_platforms_own_namespaces_are_left_alone(namespace, reason):
    assert answer(review_of(pod(), namespace)).reason == reason


def test_its_own_namespace_is_left_alone():
    assert answer(review_of(pod(), "tools"), own_namespaces=["tools"]).reason == "own-namespace"


def test_true_overrules_no_traffic():
    scraped = container(ports=[{"name": "metrics", "containerPort": 9}])
    assert admit(pod(scraped, labels={"k8s-grace/inject": "true"})).sleeps == {"web": 10}


@pytest.mark.parametrize(
    ("delay", "sleeps", "grace"),
    [(None, {"istio-proxy": 25}, 55), ("1m", {"istio-proxy": 75}, 105)],
)
def test_a_self_draining_app_gets_no_hook_and_its_own_delay_counts(delay, sleeps, grace):
    app = container(env=delay and [{"name": "K8S_GRACE_DELAY", "value": delay}])
    result = admit(pod(app, PROXY, annotations=SELF))
    assert (result.sleeps, result.grace) == (sleeps, grace)
    assert admit(pod(app, annotations=SELF)).grace == (80 if delay else 30)


@pytest.mark.parametrize(
    ("settings", "annotations", "own", "told", "grace"),
    [
        (Settings(), {}, [], [], 30),
        (Settings(delay=60), {}, [], [("PLANNED_DELAY", "60")], 80),
        (Settings(), {"k8s-grace/delay": "1m"}, [], [("PLANNED_DELAY", "60")], 80),
        (Settings(delay=60, drain=40), {}, [("DELAY", "20")], [("PLANNED_DRAIN", "40")], 65),
    ],
)
def test_a_self_draining_app_is_told_what_was_planned(settings, annotations, own, told, grace):
    app = container(env=[variable(*entry) for entry in own])
    result = admit(pod(app, annotations=SELF | annotations), settings)
    assert result.pod["spec"]["containers"][0]["env"] == [variable(*x) for x in own + told]
    assert (result.grace, admit(result.pod, settings).patch) == (grace, [])


@pytest.mark.parametrize(
    ("subject", "told"),
    [
        (pod(annotations=SELF, **{GRACE: 100}), "100"),
        (pod(container(lifecycle=sleep(5)), annotations=SELF, **{GRACE: 100}), "95"),
        (pod(annotations=SELF, **{GRACE: 600}), "140"),
        (pod(annotations=SELF), None),
        (pod(annotations=SELF | {"k8s-grace/delay": "10"}, **{GRACE: 100}), None),
        (pod(annotations=SELF | {"k8s-grace/max-delay": "0"}, **{GRACE: 100}), None),
        (pod(container(env=[variable("DELAY", "10")]), annotations=SELF, **{GRACE: 100}), None),
        (pod(container(lifecycle=run("/stop")), annotations=SELF, **{GRACE: 100}), None),
        (pod(container(), PROXY, annotations=SELF, **{GRACE: 100}), None),
        (pod(container(env=[variable("PLANNED_GRACE", "100")]), annotations=SELF), ""),
    ],
)
def test_a_self_draining_app_is_told_of_room_to_wait_for_its_registries(subject, told):
    after = admit(subject).pod
    env = {x["name"]: x["value"] for x in after["spec"]["containers"][0].get("env", [])}
    assert (env.get("K8S_GRACE_PLANNED_GRACE"), admit(after).patch) == (told, [])


def test_the_linter_assumes_of_a_self_draining_app_only_the_delay_that_reaches_it():
    subject = pod(annotations=SELF | {"k8s-grace/delay": "60"})
    (finding,) = findings(subject)
    assert finding.rule == "short-prestop" and "at most 10 s" in finding.message
    assert findings(subject, injected=True) == findings(admit(subject).pod) == []
    hasty = pod(annotations=SELF | {"k8s-grace/drain": "2"}, **{GRACE: 20})
    assert [item.rule for item in findings(hasty)] == ["short-drain"]
    assert findings(hasty, injected=True) == []


def test_a_patch_that_cannot_cure_a_short_hook_comes_with_a_warning():
    result = admit(pod(container(lifecycle=sleep(1)), PROXY))
    assert result.reason == "injected" and "at most 1 s" in result.warnings[0]


def required(label, value):
    term = {"matchExpressions": [{"key": label, "operator": "In", "values": [value]}]}
    rule = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"nodeAffinity": rule}


@pytest.mark.parametrize("settings", [Settings(kube_version=(1, 29)), Settings(hook="exec")])
@pytest.mark.parametrize(
    "subject",
    [
        pod(os={"name": "windows"}),
        pod(nodeSelector={"kubernetes.io/os": "windows"}),
        pod(nodeSelector={"beta.kubernetes.io/os": "windows"}),
        pod(affinity=required("kubernetes.io/os", "windows")),
        pod(container(image="shop/web:1.0-nanoserver-ltsc2022")),
        pod(runtimeClassName="windows-2022"),
        pod(nodeSelector={"node.kubernetes.io/windows-build": "10.0.17763"}),
        pod(securityContext={"windowsOptions": {"hostProcess": True}}),
        pod(container(securityContext={"windowsOptions": {"runAsUserName": "ContainerUser"}})),
    ],
)
def test_windows_never_gets_a_sleep_that_it_cannot_run(subject, settings):
    assert admit(subject, settings)[1:3] == ("not-safe", [])
    (finding,) = findings(subject, settings=settings)
    assert not finding.fixable and "Windows has no sleep program" in finding.help
    assert admit(subject).sleeps == {"web": 10}


def self_draining(annotations=(), **variables):
    env = [{"name": name, "value": value} for name, value in variables.items()]
    marks = {"k8s-grace/self-draining": "true", **dict(annotations)}
    return pod(container(env=env), annotations=marks)


def test_the_grace_period_covers_an_apps_own_drain():
    assert admit(self_draining(K8S_GRACE_DRAIN="1.5m")).grace == 10 + 90 + 5


def test_an_empty_variable_is_unset_as_it_is_for_drain():
    result = admit(self_draining({"k8s-grace/delay": "60"}, K8S_GRACE_DELAY=""))
    told = {"name": "K8S_GRACE_PLANNED_DELAY", "value": "60"}
    assert told in result.pod["spec"]["containers"][0]["env"]


def test_a_duration_that_drain_would_refuse_is_warned_of():
    subject = self_draining(K8S_GRACE_DELAY="1m30s")
    assert "K8S_GRACE_DELAY cannot be" in admit(subject).warnings[0]
    assert [(x.rule, x.severity) for x in findings(subject)] == [("invalid-field", "warning")]


def test_an_exec_sleep_in_an_image_that_seems_to_lack_it_comes_with_a_warning():
    result = admit(pod(container(image="distroless/web")), Settings(hook="exec"))
    assert result.sleeps == {"web": 10} and "unlikely to have" in result.warnings[0]


@pytest.mark.parametrize(("value", "seconds"), [("20s", 20), ("soon", 10), ("10m", 10)])
def test_an_annotation_is_applied_or_warned_about(value, seconds):
    result = admit(pod(annotations={"k8s-grace/delay": value}))
    assert result.sleeps == {"web": seconds}
    assert len(result.warnings) == (seconds == 10)


def test_a_hook_past_max_grace_is_warned_about():
    assert "max-grace" in admit(pod(container(lifecycle=sh("sleep 999")))).warnings[0]


def test_a_post_start_hook_is_kept():
    lifecycle = {"postStart": {"exec": {"command": ["true"]}}}
    result = admit(pod(container(lifecycle=lifecycle)))
    assert result.pod["spec"]["containers"][0]["lifecycle"] == lifecycle | sleep(10)


def test_case_already_mutated():
    first = admit(case("already-mutated"))
    assert first.grace == 40
    assert admit(first.pod)[:3] == (first.pod, "already-injected", [])


def test_case_pod_without_parents():
    result = admit(case("pod-without-parents"))
    assert result.sleeps == {"web": 10}
    assert STATUS in result.pod["metadata"]["annotations"]


def test_case_native_sidecar():
    before = case("native-sidecar")
    after = admit(before).pod
    assert holds_all_of(after, before)
    assert after["spec"]["initContainers"] == before["spec"]["initContainers"]
    assert after["spec"]["containers"][0]["lifecycle"] == sleep(10)


@pytest.mark.parametrize(
    ("name", "reason"), [("review-no-name", "system-namespace"), ("review-update", "not-a-create")]
)
def test_case_reviews_that_get_no_patch(name, reason):
    assert answer(case(name))[1:3] == (reason, [])


def test_case_sidecar_exits_first():
    assert admit(pod_of(case("sidecar-exits-first"))).sleeps == {"web": 10, "db-proxy": 25}


@pytest.mark.parametrize("name", ["deregister-without-wait", "two-handlers"])
def test_case_hooks_that_stay_as_they_are(name):
    assert admit(pod_of(case(name))).patch == []


@pytest.mark.parametrize(("name", "grace"), [("bare-pod", 30), ("generatename-pod", 40)])
def test_reviews_captured_from_an_api_server(name, grace):
    result = answer(json.loads((ROOT / f"tests/reviews/admissionreview-{name}.json").read_text()))
    assert (list(result.sleeps.values()), result.grace) == ([10], grace)


def test_a_second_pass_never_shortens_the_grace_period_unless_a_container_has_come():
    first = admit(pod(), Settings(delay=60))
    second = admit(first.pod, Settings(delay=10))
    assert (first.grace, second.grace) == (90, 90)


def test_a_planned_variable_is_set_after_one_that_comes_from_elsewhere():
    name = PLANNED_DELAY
    taken = {"name": name, "valueFrom": {"configMapKeyRef": {"name": "a", "key": "b"}}}
    result = admit(pod(container(env=[taken]), annotations=SELF), Settings(delay=60))
    assert result.pod["spec"]["containers"][0]["env"] == [taken, {"name": name, "value": "60"}]


def test_a_hook_as_long_as_the_delay_is_covered_even_past_max_grace():
    assert admit(pod(container(lifecycle=sh("sleep 400"))), Settings(delay=400)).grace == 420
