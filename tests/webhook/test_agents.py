"""What the webhook gives a Pod that asks for an agent."""

import copy
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from k8s_grace_engine.base.settings import Settings
from k8s_grace_engine.planning.agents.edits import AgentImage
from support.generated import SETTINGS, native_sleeps, pods
from support.manifests import (
    AGENT_IMAGE,
    GRACE,
    admit,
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
LOADERS = {
    "java": ("_JAVA_OPTIONS", "-javaagent:/k8s-grace/java/agent.jar", " "),
    "node": ("NODE_OPTIONS", "--require /k8s-grace/node/agent.cjs", " "),
    "python": ("PYTHONPATH", "/k8s-grace/python", ":"),
}
FROM_A_MAP = [{"configMapRef": {"name": "settings"}}]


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
    (app,), (installer,) = spec["containers"], spec["initContainers"]
    assert hooks(result) == {"web": "--runtime=java --delay=10 --drain=15"}
    assert environment(app) == {
        "_JAVA_OPTIONS": "-javaagent:/k8s-grace/java/agent.jar",
        "K8S_GRACE_AGENT_DIR": "/k8s-grace/state/web",
        "K8S_GRACE_PLANNED_DELAY": "10",
        "K8S_GRACE_PLANNED_DRAIN": "15",
    }
    assert app["volumeMounts"] == installer["volumeMounts"] == mounts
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
    assert len(result.pod["spec"]["initContainers"]) == 1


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
    "the path /k8s-grace": asking(ITS_OWN_MOUNT),
    "optional": asking(container(env=[from_a_key("_JAVA_OPTIONS", optional=True)])),
    "class.loader": asking(container(args=["-Djava.system.class.loader=shop.Loader"])),
    "--experimental-permission": asking(
        container(env=[{"name": "NODE_OPTIONS", "value": "--experimental-permission"}]),
        runtime="node",
    ),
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


@pytest.mark.parametrize("runtime", LOADERS)
@pytest.mark.parametrize("place", ["env", "valueFrom", "twice"])
def test_the_apps_own_options_stay(runtime, place):
    name, ours, separator = LOADERS[runtime]
    entries = {
        "env": [{"name": name, "value": "theirs"}],
        "valueFrom": [from_a_key(name)],
        "twice": [{"name": name, "value": "hidden"}, {"name": name, "value": "theirs"}],
    }[place]
    result = admit(asking(container(env=entries, envFrom=FROM_A_MAP), runtime=runtime))
    found = environment(result.pod["spec"]["containers"][0], {name: "theirs"})
    assert found[name] == f"{ours}{separator}theirs"
    assert admit(result.pod).patch == []


@pytest.mark.parametrize("runtime", ["node", "python"])
def test_options_that_may_come_from_env_from_are_referred_to_last(runtime):
    name, ours, separator = LOADERS[runtime]
    (app,) = admit(asking(container(envFrom=FROM_A_MAP), runtime=runtime)).pod["spec"]["containers"]
    assert environment(app, {name: "theirs"})[name] == f"{ours}{separator}theirs"
    assert environment(app)[name] == f"{ours}{separator}$({name})"


def test_java_is_never_given_a_reference_that_may_stay_text():
    (app,) = admit(asking(container(envFrom=FROM_A_MAP))).pod["spec"]["containers"]
    assert environment(app)["_JAVA_OPTIONS"] == LOADERS["java"][1]
    stored = {"JAVA_TOOL_OPTIONS": "-Da=1", "JDK_JAVA_OPTIONS": "-Db=2"}
    assert stored.items() <= environment(app, stored).items()


@pytest.mark.parametrize(
    ("runtime", "later", "expected"),
    [
        ("node", "{} --require /otel.js", "--require /otel.js $(NODE_OPTIONS)"),
        ("python", "/otel/auto:{}:/otel", "/otel/auto:/otel:$(PYTHONPATH)"),
    ],
)
def test_another_injectors_agent_loads_although_it_came_after_ours(runtime, later, expected):
    name, ours, separator = LOADERS[runtime]
    first = admit(asking(container(envFrom=FROM_A_MAP), runtime=runtime)).pod
    entry = next(x for x in first["spec"]["containers"][0]["env"] if x["name"] == name)
    entry["value"] = later.format(entry["value"])
    second = admit(first).pod
    assert environment(second["spec"]["containers"][0])[name] == f"{ours}{separator}{expected}"
    assert admit(second).patch == []


def test_the_installer_takes_the_apps_resources_and_user_but_never_root():
    resources = {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"memory": "1Gi"}}
    with_gpu = {**resources, "limits": {"memory": "1Gi", "example.com/gpu": 1}}
    app = container(resources=with_gpu, securityContext={"runAsUser": 1234, "privileged": True})
    (installer,) = admit(asking(app)).pod["spec"]["initContainers"]
    context = installer["securityContext"]
    assert installer["resources"] == resources
    assert (context["runAsUser"], context.get("privileged")) == (1234, None)
    (installer,) = admit(asking(securityContext={"runAsUser": 0})).pod["spec"]["initContainers"]
    assert installer["securityContext"]["runAsUser"] == 65532


def test_the_record_of_version_2_is_written_and_believed():
    stored = (
        '{"version":2,"originalGrace":30,"grace":40,"sleeps":{},"containers":["web"],'
        '"agents":{"web":"java"}}'
    )
    first = admit(asking()).pod
    assert first["metadata"]["annotations"][STATUS] == stored
    first["spec"]["containers"].append(PROXY)
    assert admit(first).pod["spec"] == admit(asking(container(), PROXY)).pod["spec"]


def test_a_pod_with_a_record_of_version_1_gets_its_agent_in_place_of_our_sleep():
    first = admit(asking(), image=None).pod
    assert json.loads(first["metadata"]["annotations"][STATUS])["version"] == 1
    assert admit(first).pod == admit(asking()).pod


def test_a_copy_without_its_record_and_a_webhook_without_its_image_change_nothing():
    first = admit(asking()).pod
    assert admit(first, image=None).patch == []
    del first["metadata"]["annotations"][STATUS]
    assert admit(first)[2:] == ([], [])


@st.composite
def asking_pods(draw):
    subject = draw(pods())
    keys = [AGENT, *(f"{AGENT}.{item['name']}" for item in subject["spec"]["containers"])]
    values = st.sampled_from([*LOADERS, *LOADERS, "none", "jav"])
    asked = draw(st.dictionaries(st.sampled_from(keys), values, min_size=1))
    subject["metadata"].setdefault("annotations", {}).update(asked)
    return subject


@given(asking_pods(), SETTINGS)
def test_a_second_pass_changes_nothing(before, settings):
    assert admit(admit(before, settings).pod, settings).patch == []


@given(asking_pods(), SETTINGS)
def test_no_container_loses_time_and_every_hook_fits(before, settings):
    result = admit(before, settings)
    assert result.grace >= max([before["spec"][GRACE], *native_sleeps(result.pod["spec"])])
    for item in before["spec"]["containers"]:
        if (flags := hooks(result).get(item["name"])) and "env" not in item:
            delay, drain, *replaced = map(int, re.findall(r"=(\d+)", flags))
            assert result.grace >= delay + drain + settings.margin
            assert result.grace - delay >= before["spec"][GRACE] - sum(replaced)
            assert bool(replaced) == ("preStop" in item.get("lifecycle", {}))


@given(asking_pods())
def test_the_linter_judges_the_annotation_as_it_does_the_patched_pod(before):
    result, rules = admit(before), {"missing-prestop", "short-prestop", "sidecar-stops-first"}
    if hooks(result):
        said = [(x.rule, x.container) for x in findings(before, rules=rules)]
        assert said == [(x.rule, x.container) for x in findings(result.pod, rules=rules)]


def test_with_an_exec_sleep_for_its_companions_the_hook_is_the_same():
    assert hooks(admit(asking(), Settings(hook="exec"))) == hooks(admit(asking()))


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
    subject = asking(container(env=[{"name": "_JAVA_OPTIONS", "value": "-Dpassword=hunter2"}]))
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
