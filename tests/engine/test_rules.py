import re

import pytest
import yaml

from k8s_grace_engine.base.settings import Settings
from k8s_grace_engine.rules import RULES
from support.manifests import (
    GRACE,
    brief,
    companion,
    container,
    deployment,
    findings,
    run,
    service,
    sh,
    sleep,
)


def safe(*others, grace=60, **fields):
    options = {key: fields.pop(key) for key in ("annotations", "outer", "kind") if key in fields}
    app = container(**{"lifecycle": sleep(10), **fields})
    return deployment(app, *others, **{GRACE: grace}, **options)


def env(**variables):
    return [{"name": name, "value": value} for name, value in variables.items()]


def example(rule, heading):
    """The objects of a manual's example, completed to a Deployment that takes traffic."""
    text = re.search(rf"## {heading}\n\n```yaml\n(.*?)```", rule.manual, re.DOTALL)[1]
    subject, others = safe(), []
    for part in yaml.safe_load_all(text):
        if "containers" in part:
            for item in (*part["containers"], *part.get("initContainers", ())):
                item.setdefault("image", "shop/web:1.0")
            part["containers"][0].setdefault("ports", [{"containerPort": 8080}])
            subject["spec"]["template"]["metadata"] |= part.pop("metadata", {})
            subject["spec"]["template"]["spec"] = part
        elif part["kind"] == "Deployment":
            subject["spec"] |= part["spec"]
        else:
            others.append(part)
    return subject, *others


@pytest.mark.parametrize("name", sorted(RULES.keys() - {"unrendered-template"}))
def test_the_bad_example_is_reported_and_the_good_one_is_not(name):
    rule = RULES[name]
    found = findings(*example(rule, "Bad"), rules={name})
    assert [(item.severity, item.fixable) for item in found] == [(rule.severity, rule.fixable)]
    assert findings(*example(rule, "Good"), rules={name}) == []


EXCEEDS, DRAIN = "error prestop-exceeds-grace web", "warning short-drain web"
SHORT, INVALID = "warning short-prestop web", "error invalid-field web"
MISSING = "error missing-prestop web"
SWALLOWS = "warning shell-swallows-sigterm web"
SELF = {"k8s-grace/self-draining": "true"}
ALB = {"alb.ingress.kubernetes.io/target-type": "ip"}
NEG = {"cloud.google.com/neg": '{"ingress": true}'}
INGRESS = {
    "apiVersion": "networking.k8s.io/v1",
    "kind": "Ingress",
    "metadata": {"name": "i", "annotations": ALB},
    "spec": {"rules": [{"http": {"paths": [{"backend": {"service": {"name": "web"}}}]}}]},
}
EUREKA = "curl -X DELETE http://$REGISTRY/eureka/apps/PAY/$HOSTNAME"
NACOS = "curl -X DELETE 'http://nacos:8848/nacos/v1/ns/instance?serviceName=pay&port=80'"
CASES = {
    "a safe workload": ([safe()], []),
    "grace equal to the wait": ([safe(grace=10)], [EXCEEDS]),
    "a hook that never ends": ([safe(lifecycle=sh("sleep infinity"))], [EXCEEDS]),
    "a wait that is only possible": ([safe(lifecycle=sh("pgrep a && sleep 90"))], [DRAIN]),
    "an opaque hook": ([safe(lifecycle=run("/stop"))], []),
    "a placeholder for grace": ([safe(grace="${GRACE}", lifecycle=sleep(99))], []),
    "a placeholder for the hook": ([safe(lifecycle="${{HOOK}}")], []),
    "exactly enough drain": ([safe(grace=25)], []),
    "one second too little": ([safe(grace=24)], [DRAIN]),
    "gunicorn": ([safe(command=["sh", "-c", "exec gunicorn --graceful-timeout=51"])], [DRAIN]),
    "gunicorn's variable": ([safe(env=env(GUNICORN_CMD_ARGS="--graceful-timeout 55"))], [DRAIN]),
    "gunicorn's flag over its variable": (
        [
            safe(
                args=["--graceful-timeout", "9"], env=env(GUNICORN_CMD_ARGS="--graceful-timeout 55")
            )
        ],
        [],
    ),
    "uvicorn's two timeouts": (
        [safe(args=["--timeout-lame-duck", "30"], env=env(UVICORN_TIMEOUT_GRACEFUL_SHUTDOWN="30"))],
        [DRAIN],
    ),
    "Spring": ([safe(env=env(SPRING_LIFECYCLE_TIMEOUT_PER_SHUTDOWN_PHASE="1m"))], [DRAIN]),
    "Spring in Java's options": (
        [safe(env=env(JAVA_TOOL_OPTIONS="-Dspring.lifecycle.timeout-per-shutdown-phase=55s"))],
        [DRAIN],
    ),
    "Spring's bare milliseconds": (
        [safe(args=["--spring.lifecycle.timeout-per-shutdown-phase=900"])],
        [],
    ),
    "Spring's ISO form": ([safe(args=["--timeout-per-shutdown-phase=PT1M30S"], grace=99)], [DRAIN]),
    "a timeout from a variable": (
        [safe(args=["--graceful-timeout=$(T)"], env=env(T="55"))],
        [DRAIN],
    ),
    "an escaped variable": ([safe(args=["--graceful-timeout=$$(T)"], env=env(T="55"))], []),
    "bundle exec": ([safe(command=["sh", "-c", "./migrate && bundle exec puma"])], [SWALLOWS]),
    "windows in an image's name": ([safe(image="a/time-windows:1", lifecycle=sh("sleep 9"))], []),
    "a Windows tag": (
        [safe(image="a/web:1-windows-ltsc2022", lifecycle=sh("sleep 9"))],
        ["warning prestop-needs-binary web"],
    ),
    "a config reloader": ([safe(companion("config-reloader"))], []),
    "a proxy that lingers": ([safe(companion(args=["--min-sigterm-delay=10s"]))], []),
    "a proxy that lingers too little": (
        [safe(companion(args=["--min-sigterm-delay", "9s"]))],
        ["warning sidecar-stops-first db-proxy"],
    ),
    "Spring's default": ([safe(grace=30, env=env(SERVER_SHUTDOWN="graceful"))], [DRAIN]),
    "a wait of min-delay": ([safe(lifecycle=sleep(5))], []),
    "a wait under min-delay": ([safe(lifecycle=sh("sleep 4"))], [SHORT]),
    "ALB through an Ingress": ([safe(), service(), INGRESS], [SHORT]),
    "ALB, long enough": ([safe(lifecycle=sleep(30)), service(), INGRESS], []),
    "ALB in another namespace": ([safe(), service(metadata={"namespace": "x"}), INGRESS], []),
    "NEG": ([safe(), service(metadata={"annotations": NEG})], [SHORT]),
    "NEG that GKE only annotated": (
        [safe(), service(metadata={"annotations": NEG, "uid": "1"})],
        [],
    ),
    "Eureka": ([safe(lifecycle=sh(f"{EUREKA}; sleep 30"))], [SHORT]),
    "Eureka, long enough": ([safe(grace=120, lifecycle=sh(f"{EUREKA}; sleep 95"))], []),
    "Nacos, deregistering last": ([safe(lifecycle=sh(f"sleep 30; {NACOS}; sleep 1"))], [SHORT]),
    "Nacos, long enough": ([safe(lifecycle=sh(f"{NACOS}; sleep 10"))], []),
    "self-draining": ([safe(grace=30, lifecycle=None, annotations=SELF)], []),
    "self-draining with a long delay": (
        [safe(grace=30, lifecycle=None, annotations=SELF, env=env(K8S_GRACE_DELAY="20s"))],
        [DRAIN],
    ),
    "self-draining with a short delay": (
        [safe(lifecycle=None, annotations=SELF, env=env(K8S_GRACE_DELAY="1"))],
        [SHORT],
    ),
    "self-draining beside a proxy": (
        [safe(companion(), lifecycle=None, annotations=SELF)],
        ["warning sidecar-stops-first db-proxy"],
    ),
    "a companion that waits less": (
        [safe(companion(lifecycle=sleep(3)))],
        ["warning sidecar-stops-first db-proxy"],
    ),
    "a companion that waits as long": ([safe(companion(lifecycle=sleep(10)))], []),
    "an exporter": ([safe(companion("redis-exporter"))], []),
    "no delay wanted": ([safe(lifecycle=None, annotations={"k8s-grace/delay": "0"})], []),
    "a debug image": ([safe(image="distroless/base:debug", lifecycle=sh("sleep 9"))], []),
    "the app's own binary": ([safe(image="distroless/base", lifecycle=run("/app", "stop"))], []),
    "a shell with the app in the middle": (
        [safe(command=["bash", "-c"], args=["./serve; echo done"])],
        [SWALLOWS],
    ),
    "a shell with a pipe": ([safe(command=["bash", "-c", "./serve | tee /log"])], [SWALLOWS]),
    "dash with one command": ([safe(image="python:slim", command=["sh", "-c", "app"])], [SWALLOWS]),
    "some shell with one command": ([safe(command=["sh", "-c", "app"])], []),
    "a shell that traps": ([safe(command=["sh", "-c", "trap 'kill $!' TERM; app & wait"])], []),
    "a shell that sets up and idles": (
        [safe(command=["sh", "-c", "wg-quick up wg0 && sleep inf"])],
        ["note shell-swallows-sigterm web"],
    ),
    "a shell that idles beside its app": (
        [safe(command=["sh", "-c", "./serve & ./warm && sleep infinity"])],
        [SWALLOWS],
    ),
    "a shell that answers with nc": (
        [safe(command=["sh", "-c", 'while :; do echo "$(./status)" | nc -l -p 80; done'])],
        [],
    ),
    "a shell that runs no app": ([safe(command=["sh", "-c", "while :; do sleep 9; done"])], []),
    "Recreate": ([safe(outer={"strategy": {"type": "Recreate"}})], ["warning unsafe-rollout"]),
    "a percentage that rounds down": (
        [safe(outer={"strategy": {"rollingUpdate": {"maxUnavailable": "99%"}}})],
        [],
    ),
    "a quoted maxUnavailable": (
        [safe(outer={"strategy": {"rollingUpdate": {"maxUnavailable": "1"}}})],
        ["error invalid-field"],
    ),
    "a number in a command": ([safe(lifecycle=run("sleep", 10))], [INVALID]),
    "a port that is not named": ([safe(readinessProbe={"httpGet": {"port": "http"}})], [INVALID]),
    "a port in quotes": ([safe(lifecycle={"preStop": {"httpGet": {"port": "80"}}})], [INVALID]),
    "a misspelled handler": ([safe(lifecycle={"preStop": {"Exec": {}}})], [INVALID]),
    "a probe with no handler": ([safe(readinessProbe={"periodSeconds": 5})], [INVALID]),
    "a request with no port": ([safe(lifecycle={"preStop": {"httpGet": {"Port": 80}}})], [INVALID]),
    "a Pod spec that lacks one level of indentation": (
        [safe(outer={"template": {"metadata": {}}, "spec": {"containers": [container()]}})],
        ["error invalid-field"],
    ),
    "a placeholder for args": ([safe(lifecycle=None, args="${ARGS}")], [MISSING]),
    "a placeholder for apiVersion": ([safe(lifecycle=None) | {"apiVersion": "${API}"}], [MISSING]),
    "placeholders for replicas": ([safe(outer={"replicas": n}) for n in ("__n__", "((n))")], []),
    "a placeholder for self-draining": (
        [safe(lifecycle=None, annotations={"k8s-grace/self-draining": "${D}"})],
        [],
    ),
    "a port that only sounds like health": (
        [safe(lifecycle=None, ports=[{"name": "healthcare", "containerPort": 80}])],
        [MISSING],
    ),
    "a patch with labels but no selector": ([safe(lifecycle=None, outer={"selector": None})], []),
    "an exporter with an unnamed port": ([safe(container("exporter"))], []),
    "a hook that stops the server and then hangs": (
        [safe(lifecycle=sh("sleep 9; kill 1; sleep infinity"))],
        ["warning unbounded-prestop web"],
    ),
    "a field of the future": ([safe(restartPolicyRules=[], someNewField=1)], []),
}


@pytest.mark.parametrize("case", CASES)
def test_what_is_reported(case):
    objects, wanted = CASES[case]
    assert brief(*objects) == wanted


@pytest.mark.parametrize("grace", ["30", "30s", 30.5, True, [30], 2**63])
def test_a_mistyped_grace_is_one_finding_and_blocks_the_fix(grace):
    assert brief(safe(grace=grace, lifecycle=sleep(99))) == ["error invalid-field"]
    assert not any(item.fixable for item in findings(safe(grace=grace, lifecycle=None)))


@pytest.mark.parametrize(
    "fields",
    [
        {"lifecycle": {"prestop": {}}},
        {"lifecycle": {"pre_stop": {}}},
        {"lifecycle": {"sleep": {}}},
        {"lifecycle": None, "lifeCycle": sleep(9)},
        {"lifecycle": None, **sleep(9)},
    ],
)
def test_a_stray_hook_is_pointed_out_and_no_second_one_is_added(fields):
    found = findings(safe(**fields))
    assert [item.rule for item in found] == ["missing-prestop", "invalid-field"]
    assert not found[0].fixable


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        ("delay", "soon", "k8s-grace/delay cannot be 'soon'"),
        ("delay", 10, "must be text"),
        ("delay", "10m", "max-grace is 300 s"),
        ("dealy", "10", "did you mean k8s-grace/delay?"),
        ("max-grace", "900", "only the operator"),
        ("self-draining", "yes", "cannot be 'yes'"),
        ("ignore", "missing-prestp", "did you mean missing-prestop?"),
        ("ignore.wbe", "short-drain", "did you mean web?"),
    ],
)
def test_a_bad_annotation_is_a_finding(annotation, value, message):
    (found,) = findings(safe(annotations={f"k8s-grace/{annotation}": value}))
    assert found.rule == "invalid-field"
    assert message in found.message


def test_a_setting_on_the_workload_itself_is_said_to_have_no_effect():
    subject = safe()
    subject["metadata"]["annotations"] = {"k8s-grace/delay": "20"}
    assert [item.help for item in findings(subject)] == ["move it to the Pod template's metadata"]


def test_annotations_ignore_rules_for_the_workload_or_one_container():
    subject = deployment(container(), container("admin"))
    subject["metadata"]["annotations"] = {"k8s-grace/ignore.admin": "short-drain, missing-prestop"}
    assert brief(subject) == ["error missing-prestop web"]
    subject["spec"]["template"]["metadata"]["annotations"] = {"k8s-grace/ignore": "all"}
    assert brief(subject) == []


def test_native_sleep_is_reported_for_an_old_cluster_only():
    assert brief(safe(), settings=Settings(kube_version=(1, 30))) == []
    old = brief(safe(), settings=Settings(kube_version=(1, 29)))
    assert old == ["warning prestop-needs-binary web"]


def test_an_autoscaler_minimum_stands_for_replicas():
    subject = safe(outer={"replicas": 1, "strategy": {"rollingUpdate": {"maxUnavailable": 1}}})
    autoscaler = {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "spec": {"minReplicas": 3, "scaleTargetRef": {"kind": "Deployment", "name": "web"}},
    }
    assert brief(subject, rules=RULES) == ["note unsafe-rollout", "note single-replica"]
    assert brief(subject, autoscaler, rules=RULES) == ["note missing-disruption-budget"]


@pytest.mark.parametrize(
    ("selector", "covered"),
    [
        ({}, True),
        ({"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]}, True),
        ({"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}, False),
        (None, False),
    ],
)
def test_disruption_budgets_select_as_in_kubernetes(selector, covered):
    spec = {"selector": selector, "minAvailable": "51%"}
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "spec": spec}
    wanted = "note blocking-disruption-budget" if covered else "note missing-disruption-budget"
    assert brief(safe(), budget, rules=RULES) == [wanted]


@pytest.mark.parametrize(
    ("subject", "wanted"),
    [
        (deployment(container(), companion()), []),
        (safe(grace=30, lifecycle=sh("sleep 45")), []),
        (safe(grace=30, lifecycle=sleep(45)), [EXCEEDS]),
        (safe(grace=30, lifecycle=sh("sleep 999")), [EXCEEDS]),
        (deployment(labels={"k8s-grace/inject": "false"}), ["error missing-prestop web"]),
        (deployment(container(readinessProbe=None)), ["error missing-readiness-probe web"]),
    ],
)
def test_assuming_the_webhook_drops_only_what_it_would_fix(subject, wanted):
    assert brief(subject, injected=True) == wanted


def test_a_missing_hook_behind_a_load_balancer_is_advised_the_longer_delay():
    (finding,) = findings(deployment(), service(), INGRESS)
    assert 'k8s-grace/delay: "25"' in finding.help


@pytest.mark.parametrize("minimums", [(1, 3), (3, 1)])
def test_the_order_of_two_copies_of_an_autoscaler_does_not_matter(minimums):
    target = {"kind": "Deployment", "name": "web"}
    copies = [
        {"kind": "HorizontalPodAutoscaler", "spec": {"scaleTargetRef": target, "minReplicas": n}}
        for n in minimums
    ]
    assert brief(safe(), *copies, rules={"single-replica"}) == []
    assert brief(safe(), copies[minimums.index(1)], rules={"single-replica"}) != []
