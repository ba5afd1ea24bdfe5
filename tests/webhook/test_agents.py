"""What the webhook gives a Pod that asks for an agent."""

import copy
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from k8s_grace_engine.base.settings import Settings
from k8s_grace_engine.planning.agents.edits import AgentImage
from support import ROOT, manifests
from support.generated import SETTINGS, native_sleeps, pods
from support.manifests import (
    AGENT_IMAGE,
    GRACE,
    companion,
    container,
    deployment,
    findings,
    pod,
    review_of,
    run,
    sh,
    sleep,
)
from support.webhook import webhook

AGENT, STATUS = "k8s-grace/agent", "k8s-grace/status"
PROXY = container("istio-proxy", ports=[{"containerPort": 15090}])
LOADER = "/k8s-grace/loader.so"
EXACT = Settings(max_delay=0)  # test_longer_wait.py has the delay that agents work out
AUTO = EXACT._replace(agent="auto")
FROM_A_MAP = [{"configMapRef": {"name": "settings"}}]


def admit(subject, settings=EXACT, **options):
    return manifests.admit(subject, settings, **options)


def asking(*containers, runtime="java", annotations=(), **spec):
    return pod(*containers, annotations={AGENT: runtime, **dict(annotations)}, **spec)


def hooks(result):
    """The flags of each agent's hook, by container."""
    commands = {
        item["name"]: item.get("lifecycle", {}).get("preStop", {}).get("exec", {}).get("command")
        for item in result.pod["spec"]["containers"]
    }
    return {k: " ".join(v[2:]) for k, v in commands.items() if v and v[0] == "/k8s-grace/hook"}


def environment(item, stored=()):
    """As the kubelet makes it. `stored` is what envFrom and valueFrom find."""
    stored = dict(stored)
    found = dict(stored) if "envFrom" in item else {}
    for entry in item["env"]:
        if "valueFrom" not in entry:
            value = re.sub(r"\$\((\w+)\)", lambda x: found.get(x[1], x[0]), entry.get("value", ""))
            found[entry["name"]] = value
        elif entry["name"] in stored:
            found[entry["name"]] = stored[entry["name"]]
    return found


def from_a_key(name, **options):
    return {"name": name, "valueFrom": {"configMapKeyRef": {"name": "a", "key": "b", **options}}}


def test_one_annotation_gives_the_volume_the_installer_the_variable_and_the_hook():
    result = admit(asking(), image=AgentImage("example.com/agents:1", ["pull"]))
    spec, mounts = result.pod["spec"], [{"name": "k8s-grace", "mountPath": "/k8s-grace"}]
    (app,), (installer, inspector) = spec["containers"], spec["initContainers"]
    assert hooks(result) == {"web": "--runtime=java --delay=10 --drain=15"}
    assert environment(app) == {
        "LD_PRELOAD": LOADER,
        "K8S_GRACE_AGENT_DIR": "/k8s-grace/state/web",
        "K8S_GRACE_PLANNED_DELAY": "10",
        "K8S_GRACE_PLANNED_DRAIN": "15",
    }
    assert app["volumeMounts"] == installer["volumeMounts"] == inspector["volumeMounts"] == mounts
    assert inspector["image"] == app["image"]
    assert (installer["image"], spec["imagePullSecrets"]) == (
        "example.com/agents:1",
        [{"name": "pull"}],
    )
    assert spec["volumes"][0]["emptyDir"]["medium"] == "Memory"
    assert (result.reason, result.grace, result.warnings) == ("injected", 40, [])


@pytest.mark.parametrize(
    "annotations", [{}, {AGENT: "none"}, {AGENT: "node", f"{AGENT}.web": "none"}]
)
def test_a_pod_that_does_not_ask_gets_nothing_of_it(annotations):
    result = admit(pod(annotations=annotations))
    assert (result.pod["spec"], result.warnings) == (admit(pod(), image=None).pod["spec"], [])


def test_the_pods_annotation_is_for_its_apps_and_a_containers_for_that_one():
    apps = container(), container("admin"), PROXY, companion("logs")
    result = admit(asking(*apps, annotations={f"{AGENT}.admin": "Node", f"{AGENT}.logs": "python"}))
    assert hooks(result) == {
        "web": "--runtime=java --delay=10 --drain=15",
        "admin": "--runtime=node --delay=10 --drain=15",
        "logs": "--runtime=python --delay=25 --drain=15",
    }
    assert result.sleeps == {"istio-proxy": 25}
    assert len(result.pod["spec"]["initContainers"]) == 4


def test_asking_for_an_agent_shows_that_it_takes_traffic():
    assert hooks(admit(asking(container(ports=[{"name": "metrics", "containerPort": 9}]))))


@pytest.mark.parametrize(
    ("lifecycle", "flags", "grace"),
    [
        (sleep(3), "--delay=10 --drain=15 --at-least=3", 37),
        (sleep(10), "--delay=10 --drain=15 --at-least=10", 30),
        (run("sleep", "20"), "--delay=20 --drain=15 --at-least=20", 40),
        (run("/bin/sh", "-c", "sleep 20.5\n"), "--delay=21 --drain=15 --at-least=21", 41),
    ],
)
def test_a_hook_that_only_sleeps_is_replaced_by_one_that_waits_as_long(lifecycle, flags, grace):
    result = admit(asking(container(lifecycle=lifecycle)))
    assert (hooks(result), result.grace) == ({"web": f"--runtime=java {flags}"}, grace)
    assert list(result.pod["spec"]["containers"][0]["lifecycle"]["preStop"]) == ["exec"]
    assert admit(result.pod).patch == []


@pytest.mark.parametrize(
    ("annotations", "variables", "grace", "outliving"),
    [
        ({"k8s-grace/delay": "95"}, {}, 140, 110),
        ({}, {"K8S_GRACE_DELAY": "60"}, 105, 75),
        ({}, {"K8S_GRACE_DRAIN": "60"}, 100, 70),
        ({}, {"K8S_GRACE_DRAIN": "9999"}, 55, 25),
    ],
)
def test_the_grace_period_and_a_companion_cover_the_wait(annotations, variables, grace, outliving):
    app = container(env=[{"name": name, "value": value} for name, value in variables.items()])
    result = admit(asking(app, PROXY, annotations=annotations))
    assert (result.grace, result.sleeps) == (grace, {"istio-proxy": outliving})


ON_S390X = {"nodeSelector": {"kubernetes.io/arch": "s390x"}}
ITS_OWN_MOUNT = container(volumeMounts=[{"name": "data", "mountPath": "/k8s-grace/data"}])
REFUSED = {
    "more than sleep": asking(container(lifecycle=sh("rm /tmp/ready; sleep 10"))),
    "its preStop hook": asking(container(lifecycle={"preStop": {"httpGet": {"port": 8080}}})),
    "past max-grace": asking(container(lifecycle=run("sleep", "999"))),
    "Windows": asking(os={"name": "windows"}),
    "amd64 and arm64": asking(**ON_S390X),
    "did you mean node": asking(runtime="nodejs"),
    "did you mean web": pod(annotations={f"{AGENT}.wbe": "java"}),
    "waits by itself": asking(annotations={"k8s-grace/self-draining": "true"}),
    "own use for the volume": asking(volumes=[{"name": "k8s-grace", "emptyDir": {}}]),
    "the path /k8s-grace": asking(ITS_OWN_MOUNT, volumes=[{"name": "data", "emptyDir": {}}]),
    "below 32 MB": asking(container(resources={"limits": {"memory": "16Mi"}})),
    "only for amd64": asking(runtimeClassName="wasmtime-spin-v2"),
    "runs-to-completion": asking(restartPolicy="Never"),
    "no image": asking(),
}


def test_a_delay_that_the_webhook_cannot_read_is_warned_of():
    (warning,) = admit(asking(container(env=[from_a_key("K8S_GRACE_DELAY")]))).warnings
    assert "K8S_GRACE_DELAY" in warning and "k8s-grace/delay" in warning


@pytest.mark.parametrize("words", REFUSED)
def test_a_pod_that_cannot_have_one_is_patched_as_if_it_had_not_asked_and_told_why(words):
    subject, plain = REFUSED[words], copy.deepcopy(REFUSED[words])
    annotations = plain["metadata"]["annotations"]
    plain["metadata"]["annotations"] = {k: v for k, v in annotations.items() if AGENT not in k}
    result = admit(subject, image=None if words == "no image" else AGENT_IMAGE)
    assert result.pod["spec"] == admit(plain).pod["spec"]
    assert "no agent" in result.warnings[-1] and words in result.warnings[-1]


@pytest.mark.parametrize("place", ["env", "valueFrom", "twice", "referred to"])
def test_the_pods_own_preload_stays(place):
    own, copied = {"name": "LD_PRELOAD", "value": "own.so"}, {"name": "A", "value": "$(LD_PRELOAD)"}
    entries = {
        "env": [own],
        "valueFrom": [from_a_key("LD_PRELOAD")],
        "twice": [own | {"value": "hidden.so"}, own],
        "referred to": [own, copied],
    }[place]
    result = admit(asking(container(env=entries)))
    found = environment(result.pod["spec"]["containers"][0], {"LD_PRELOAD": "own.so"})
    assert (found["LD_PRELOAD"], found.get("A", "own.so")) == (f"own.so:{LOADER}", "own.so")
    assert environment(result.pod["spec"]["initContainers"][1])["LD_PRELOAD"] == ""
    assert admit(result.pod).patch == []


@pytest.mark.parametrize("later", ["{}:/dd.so", "/dd.so:{}", "/dd.so"])
def test_both_load_when_another_injector_comes_after_ours(later):
    first = admit(asking()).pod
    entry = next(x for x in first["spec"]["containers"][0]["env"] if x["name"] == "LD_PRELOAD")
    entry["value"] = later.format(entry["value"])
    found = environment(admit(first).pod["spec"]["containers"][0])["LD_PRELOAD"]
    assert sorted(found.split(":")) == ["/dd.so", LOADER]


def test_the_init_steps_take_all_of_the_apps_resources_also_after_an_autoscaler_lowers_them():
    resources = {"requests": {"cpu": "2"}, "limits": {"memory": "1Gi", "example.com/gpu": 1}}
    first = admit(asking(container(resources=resources))).pod
    assert [step["resources"] for step in first["spec"]["initContainers"]] == [resources] * 2
    lowered = first["spec"]["containers"][0]["resources"] = resources | {"requests": {"cpu": "0.2"}}
    assert [x["resources"] for x in admit(first).pod["spec"]["initContainers"]] == [lowered] * 2


def test_the_init_steps_have_the_apps_identity_and_no_privilege():
    identity = {"runAsUser": 1234, "runAsGroup": 0, "seccompProfile": {"type": "RuntimeDefault"}}
    powers = {"privileged": True, "allowPrivilegeEscalation": True, "capabilities": {"add": ["A"]}}
    hardened = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": True,
    }
    steps = admit(asking(container(securityContext=identity | powers))).pod["spec"][
        "initContainers"
    ]
    assert [step["securityContext"] for step in steps] == [
        identity | hardened | {"runAsNonRoot": True},
        identity | hardened,  # the app's image may have root as its user
    ]
    root = {"securityContext": {"runAsUser": 0}}
    for subject in asking(**root), asking(container(**root)):
        installer, _ = admit(subject).pod["spec"]["initContainers"]
        assert installer["securityContext"]["runAsUser"] == 65532


def test_containers_with_the_longest_names_get_inspectors_of_their_own():
    steps = admit(asking(container("a" * 63), container("a" * 62 + "b"))).pod["spec"][
        "initContainers"
    ]
    names = {step["name"] for step in steps}
    assert len(names) == 3 and max(map(len, names)) == 63


@pytest.mark.parametrize(
    ("fields", "annotations", "grace", "expected"),
    [
        ({"terminationMessagePolicy": "FallbackToLogsOnError"}, {}, 30, {"MESSAGE_PATH": ""}),
        ({"terminationMessagePath": "/tmp/last"}, {}, 30, {"MESSAGE_PATH": "/tmp/last"}),
        (
            {"livenessProbe": {"httpGet": {"path": "up?a", "port": 1}}},
            {},
            30,
            {"CHECK_PATHS": "/up"},
        ),
        ({"livenessProbe": {"httpGet": {"path": "/", "port": 1}}}, {}, 30, {}),
        ({"livenessProbe": sh("curl localhost:80/up")["preStop"]}, {}, 30, {"CHECK_PATHS": "/up"}),
        ({}, {}, 600, {"STREAMS": "keep"}),
        ({}, {"k8s-grace/streams": "keep"}, 30, {"STREAMS": "keep"}),
        ({}, {"k8s-grace/streams": "close"}, 600, {}),
        ({}, {"k8s-grace/websocket-notice": "$(A)"}, 30, {"WEBSOCKET_NOTICE": "$$(A)"}),
    ],
)
def test_what_the_hook_and_the_agent_are_told(fields, annotations, grace, expected):
    app = container(readinessProbe=None, **fields)
    (app,) = admit(asking(app, annotations=annotations, **{GRACE: grace})).pod["spec"]["containers"]
    told = {x["name"].removeprefix("K8S_GRACE_"): x["value"] for x in app["env"][3:-1]}
    assert told == expected


WORKER = container("jobs", command=["celery", "worker"], ports=None, readinessProbe=None)


def test_an_inherited_agent_is_only_for_the_apps_that_would_have_got_a_sleep():
    result = admit(pod(container(), PROXY, companion("logs"), WORKER), AUTO)
    assert hooks(result) == {"web": "--runtime=auto --delay=10 --drain=15"}
    assert (result.sleeps, result.warnings) == ({"istio-proxy": 25, "logs": 25}, [])
    assert admit(result.pod, AUTO).patch == []
    assert "--runtime=node" in hooks(admit(asking(runtime="node"), AUTO))["web"]


@pytest.mark.parametrize(
    "subject",
    [
        pod(WORKER),
        pod(container(ports=[{"name": "metrics", "containerPort": 9}], readinessProbe=None)),
        pod(restartPolicy="Never"),
        pod(annotations={AGENT: "none"}),
        pod(annotations={"k8s-grace/inject": "false"}),
        pod(annotations={"k8s-grace/self-draining": "true"}),
        pod(os={"name": "windows"}),
        pod(container(lifecycle=sh("rm /tmp/ready; sleep 10"))),
        pod(container(resources={"limits": {"memory": "20M"}})),
        pod(securityContext={"seccompProfile": {"type": "Localhost", "localhostProfile": "a"}}),
        pod(annotations={"container.apparmor.security.beta.kubernetes.io/web": "localhost/a"}),
        pod(volumes=[{"name": "k8s-grace", "emptyDir": {}}]),
    ],
)
def test_a_pod_that_cannot_inherit_one_gets_what_it_got_before_and_no_warning(subject):
    assert admit(subject, AUTO) == admit(subject)


def test_the_record_of_version_3_is_written_and_believed():
    stored = (
        '{"version":3,"originalGrace":30,"grace":150,"sleeps":{},"containers":["web"],'
        '"agents":{"web":"java"},"usualGrace":40}'
    )
    first = manifests.admit(asking()).pod
    assert first["metadata"]["annotations"][STATUS] == stored
    first["spec"]["containers"].append(PROXY)
    at_once = manifests.admit(asking(container(), PROXY))
    assert manifests.admit(first).pod["spec"] == at_once.pod["spec"]


@pytest.mark.parametrize("version", [1, 2])
def test_a_pod_that_an_earlier_release_injected_is_left_as_it_is(version):
    stored = json.loads((ROOT / f"tests/reviews/pod-with-record-{version}.json").read_text())
    assert json.loads(stored["metadata"]["annotations"][STATUS])["version"] == version
    result = admit(stored, Settings(agent="auto"))
    assert (result.reason, result.patch, result.warnings) == ("already-injected", [], [])


def test_a_pod_that_got_our_sleep_gets_its_agent_once_there_is_an_image():
    assert admit(admit(asking(), image=None).pod).pod == admit(asking()).pod


def test_a_copy_without_its_record_and_a_webhook_without_its_image_change_nothing():
    first = admit(asking()).pod
    assert admit(first, image=None).patch == []
    del first["metadata"]["annotations"][STATUS]
    assert admit(first)[2:] == ([], [])


@st.composite
def asking_pods(draw):
    subject = draw(pods())
    keys = [AGENT, *(f"{AGENT}.{item['name']}" for item in subject["spec"]["containers"])]
    values = st.sampled_from(["auto", "auto", "java", "node", "python", "none", "jav"])
    asked = draw(st.dictionaries(st.sampled_from(keys), values, min_size=1))
    subject["metadata"].setdefault("annotations", {}).update(asked)
    return subject


@given(asking_pods(), SETTINGS)
def test_a_second_pass_changes_nothing(before, settings):
    assert admit(admit(before, settings).pod, settings).patch == []
    inherited = settings._replace(agent="auto")
    assert admit(admit(before, inherited).pod, inherited).patch == []


@given(asking_pods(), SETTINGS)
def test_no_container_loses_time_and_every_hook_fits(before, settings):
    result = admit(before, settings)
    assert result.grace >= max([before["spec"][GRACE], *native_sleeps(result.pod["spec"])])
    for item in before["spec"]["containers"]:
        if (flags := hooks(result).get(item["name"])) and "drain" in flags and "env" not in item:
            delay, drain, *replaced = map(
                int, re.findall(r"(?:-delay|drain|least)=(\d+)", flags.split(" --max")[0])
            )
            assert result.grace >= delay + drain + settings.margin
            assert result.grace - delay >= before["spec"][GRACE] - sum(replaced)
            assert bool(replaced) == ("preStop" in item.get("lifecycle", {}))


@given(asking_pods())
def test_the_linter_judges_the_annotation_as_it_does_the_patched_pod(before):
    applied = {"kubectl.kubernetes.io/last-applied-configuration": f'"{GRACE}"'}
    before["metadata"]["annotations"] |= applied  # as the linter takes a bare Pod to be
    result, rules = admit(before), {"missing-prestop", "short-prestop", "sidecar-stops-first"}
    if hooks(result):
        said = [(x.rule, x.container) for x in findings(before, rules=rules)]
        assert said == [(x.rule, x.container) for x in findings(result.pod, rules=rules)]


def test_with_an_exec_sleep_for_its_companions_the_hook_is_the_same():
    assert hooks(admit(asking(), EXACT._replace(hook="exec"))) == hooks(admit(asking()))


def test_the_log_the_metrics_and_kubectl_apply_say_why_there_is_no_agent(tmp_path):
    workload = review_of(deployment(annotations={AGENT: "java"}))
    with webhook(tmp_path, "--deny-on=warning") as server:
        server.http.post("/mutate", json=review_of(asking()))
        reply = server.http.post("/validate", json=workload).json()["response"]
        assert server.metric("k8s_grace_agents_total", result="no-image") == 1
        assert {"web": "no-image"} in [entry.get("agents") for entry in server.entries()]
    assert reply["allowed"], "turning the agents off must not stop anybody's deploy"
    assert "gets no agent" in reply["warnings"][0] and "--agent-image" in reply["warnings"][0]


def test_an_audit_logs_the_agent_but_not_the_options_that_it_would_extend(tmp_path):
    subject = asking(
        container(env=[{"name": "_JAVA_OPTIONS", "value": "-Dpassword=hunter2"}], args=["hunter2"])
    )
    with webhook(tmp_path, "--audit", "--agent-image", AGENT_IMAGE.name) as server:
        assert (
            "patch" not in server.http.post("/mutate", json=review_of(subject)).json()["response"]
        )
        assert server.metric("k8s_grace_agents_total", result="would-inject") == 1
        assert "/k8s-grace/hook" in server.log.read_text()
        assert "hunter2" not in server.log.read_text()


def test_an_agent_stays_when_a_newcomer_makes_its_container_a_companion():
    first = admit(asking(companion("web"))).pod
    first["spec"]["containers"].append(container("front"))
    second = admit(first)
    assert hooks(second)["web"] == "--runtime=java --delay=25 --drain=15"
