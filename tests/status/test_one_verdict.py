"""The webhook, the linter and status give one answer to "is this Pod protected?"."""

import copy
import re
from collections import Counter

import pytest
from hypothesis import given

from k8s_grace_engine.base.settings import Settings
from k8s_grace_engine.checking import examine
from k8s_grace_engine.inventory import EMPTY
from k8s_grace_engine.protection import protection_of
from k8s_grace_engine.reading.kinds import workloads_in
from k8s_grace_engine.rules import RULES
from k8s_grace_status.pods import read_pod
from k8s_grace_status.standing import Terms, standing_of
from support import ROOT
from support.generated import SERVING_SETTINGS, serving_pods
from support.manifests import (
    GRACE,
    admit,
    companion,
    container,
    findings,
    pod,
    run,
    service,
    sleep,
    verdict,
)

EUREKA = [{"name": "EUREKA_CLIENT_SERVICEURL_DEFAULTZONE", "value": "http://eureka"}]
GATE = {"readinessGates": [{"conditionType": "cloud.google.com/load-balancer-neg-ready"}]}
NPM, SHELL = ["npm", "start"], ["sh", "-c", "./migrate && ./serve"]
GUNICORN = ["gunicorn", "--graceful-timeout", "600"]
AUTO = {"k8s-grace/agent": "auto"}
PYTHON, GRPC = {"k8s-grace/agent": "python"}, [{"name": "grpc", "containerPort": 8080}]
LOSING = {name for name, rule in RULES.items() if rule.loses_requests}

ROWS = {
    "eureka": (pod(container(env=EUREKA)), "injected", "stays-in-registry"),
    "npm": (pod(container(command=NPM)), "injected", "cuts-requests"),
    "shell": (pod(container(command=SHELL)), "injected", "shell-swallows-sigterm"),
    "gunicorn": (pod(container(lifecycle=sleep(10), command=GUNICORN)), "not-safe", "short-drain"),
    "stated": (
        pod(container(lifecycle=sleep(10)), annotations={"k8s-grace/delay": "60"}),
        "not-safe",
        "short-prestop",
    ),
    "gate": (pod(**GATE), "injected", "short-prestop"),
    "gate-and-sleep": (pod(container(lifecycle=sleep(10)), **GATE), "not-safe", "short-prestop"),
    "eureka-and-node": (
        pod(
            container(env=EUREKA), annotations={"k8s-grace/agent": "node", "k8s-grace/delay": "95"}
        ),
        "injected",
        "stays-in-registry",
    ),
}


@pytest.mark.parametrize("ignored", [False, True])
def test_eight_pods_that_lose_requests_side_by_side(stage, status, ignored):
    stage.create(service())
    webhook, linter = {}, {}
    for name, (subject, _, rule) in copy.deepcopy(ROWS).items():
        if ignored:
            subject["metadata"].setdefault("annotations", {})["k8s-grace/ignore"] = rule
        admitted = admit(subject)
        warned = [rule for line in admitted.warnings for rule in RULES if f"[{rule}]" in line]
        webhook[name] = admitted.reason, verdict(subject).state, warned
        linter[name] = [finding.rule for finding in findings(admitted.pod, service())]
        running = stage.bare(name, admitted.pod)
        if "node" in name:
            stage.inspect(running, "runtime=node version=22.1.0 agent=ready")
    answer = status(stage)
    for name, (_, reason, rule) in ROWS.items():
        expected = (reason, "unprotected", [rule]), [rule], f"0/1 {rule}"
        if ignored:
            expected = (reason.replace("not-safe", "accepted"), "accepted", []), [], "0/1 accepted"
            assert answer.message(name).startswith(f"{rule} is accepted")
        assert (webhook[name], linter[name], answer.brief[name]) == expected, name
    assert answer.code == (0 if ignored else 1)


def test_under_auto_only_status_can_tell(stage, status):
    pods = {
        "stays-in-registry": pod(container(env=EUREKA), annotations=AUTO),
        "cuts-requests": pod(container(command=NPM), annotations=AUTO),
        "shell-swallows-sigterm": pod(container(command=SHELL), annotations=AUTO),
        "short-prestop": pod(annotations=AUTO, **GATE),
    }
    found = {
        "java": "runtime=java version=17.0.15 agent=ready also=python",
        "node": "runtime=node version=22.1.0 agent=ready",
        "none": "runtime=none",
        "aside": 'runtime=java agent=aside reason="it lacks java.instrument" mend="add it"',
        "silent": "",
    }
    mends = {
        "java": ("stays-in-registry", "shell-swallows-sigterm", "short-prestop"),
        "node": ("cuts-requests", "shell-swallows-sigterm", "short-prestop"),
    }
    expected = {}
    for rule, subject in pods.items():
        admitted = admit(subject)
        assert verdict(subject).state == "unknown" and f"[{rule}]" in admitted.warnings[0]
        assert [(x.rule, x.severity) for x in findings(subject)] == [(rule, "note")]
        for name, words in found.items():
            stage.inspect(stage.bare(f"{rule}-{name}", admitted.pod), words)
            brief = "1/1" if rule in mends.get(name, ()) else f"0/1 {rule}"
            expected[f"{rule}-{name}"] = brief + " agent-stood-aside" * (name == "aside")
    answer = status(stage)
    assert answer.brief == expected
    agents = [answer.workloads[f"cuts-requests-{name}"]["agent"] for name in found]
    assert agents == ["java", "node", None, "java", None]
    table = status(stage, json=False).out
    assert "java(aside)" in table and "stood aside: it lacks java.instrument: add it" in table
    assert answer.message("stays-in-registry-aside").endswith("if it did not stand aside")
    assert "stand aside" not in answer.message("cuts-requests-aside")


def test_a_pod_that_is_older_than_its_namespaces_auto_is_told_to_restart(new_stage, status):
    stage = new_stage(annotations=AUTO)
    stage.bare("web", admit(pod(container(env=EUREKA))).pod)
    answer = status(stage)
    assert (answer.code, answer.brief) == (1, {"web": "0/1 missing-agent stays-in-registry"})
    cause = answer.workloads["web"]["reasons"][1]["message"]
    assert re.fullmatch("callers find it .* a sleep does not leave.* after the restart .*", cause)


def app(**fields):
    return container(**{"lifecycle": sleep(10), **fields})


def java(subject, key="k8s-grace/agent", **more):
    subject["metadata"]["annotations"] = {key: "java", **more}
    return subject


@pytest.mark.parametrize(
    ("subject", "causes"),
    [
        (java(pod(container(env=EUREKA))), []),
        (java(pod(container(env=EUREKA)), **{"k8s-grace/max-delay": "60"}), ["short-prestop"]),
        (
            java(pod(container(env=EUREKA), container("b")), "k8s-grace/agent.b"),
            ["stays-in-registry"],
        ),
        (
            java(pod(app(env=EUREKA), os={"name": "windows"})),
            ["stays-in-registry"],
        ),
        (java(pod(container(command=["uwsgi", "--http", ":8080"]))), ["cuts-requests"]),
        (java(pod(**GATE)), []),
        (java(pod(container(ports=GRPC), **GATE)), []),
        (pod(annotations=PYTHON, **GATE), []),
        (pod(container(ports=GRPC), annotations=PYTHON, **GATE), ["short-prestop"]),
        (java(pod(**GATE), **{"k8s-grace/delay": "30"}), ["short-prestop"]),
        (pod(app(), companion(lifecycle=run("sleep 30"))), ["broken-prestop"]),
        (pod(app(), companion("redis-exporter", lifecycle=run("sleep 30"))), []),
        (pod(app(), companion(lifecycle=sleep(1))), ["sidecar-stops-first"]),
        (pod(app(), companion(lifecycle=run("sleep", "999"))), []),
        (pod(**{GRACE: 0}), ["missing-prestop", "short-drain"]),
    ],
)
def test_a_cause_is_what_loses_requests_in_that_container(subject, causes):
    protection = verdict(subject)
    assert [cause.rule for cause in protection.causes] == causes
    assert protection.state == ("unprotected" if causes else "protected")


def said(protection):
    causes = [(x.rule, x.container, x.unsure, x.message) for x in protection.causes]
    return protection.state, protection.wait, causes


def test_the_three_agree_on_any_pod():
    reached = Counter()

    @given(serving_pods(), SERVING_SETTINGS)
    def agree(subject, settings):
        reached["all"] += 1
        admitted, protection = admit(subject, settings), verdict(subject, settings)
        if protection is None or protection.state == "no-traffic":
            return
        webhook = said(protection)
        assert said(verdict(admitted.pod, settings)) == webhook
        assert not admitted.patch or admit(admitted.pod, settings).reason == "already-injected"
        # The linter, on the manifest and on the Pod that came of it.
        for manifest, assumes_webhook in (subject, True), (admitted.pod, False):
            (workload,) = workloads_in(manifest)
            assert (
                said(protection_of(examine(workload, settings, EMPTY, assumes_webhook))) == webhook
            )
        printed = findings(admitted.pod, settings=settings, rules=LOSING)
        assert [
            (x.rule, x.container, x.unsure, x.message) for x in printed if not x.harmless
        ] == webhook[2]
        terms = Terms(settings, True, None, ())
        standing = standing_of(read_pod(admitted.pod).workload, {}, None, terms, EMPTY)
        assert (said(standing.protection), standing.lacks) == (webhook, "")
        assert bool(standing.reasons) == (webhook[0] != "protected")
        reached.update([webhook[0], *{rule for rule, *_ in webhook[2]}, "judged"])

    agree()
    assert reached["judged"] >= 0.9 * reached["all"], reached
    assert min(reached[x] for x in ("protected", "unprotected")) >= 0.1 * reached["all"], reached
    # The webhook gives a mesh's proxy its sleep when it is called again.
    assert {"unknown", "accepted", *LOSING} - set(reached) == {"mesh-proxy-stops-first"}, reached


def test_a_delay_of_0_opts_out_only_where_the_pod_or_its_namespace_says_so(stage, status):
    stage.bare("bare"), stage.bare("injected", admit(pod()).pod)
    answer = status(stage, "--delay=0")
    assert (answer.code, answer.brief) == (1, {"bare": "0/1 missing-prestop", "injected": "1/1"})
    assert [x.rule for x in findings(pod(), settings=Settings(delay=0))] == ["missing-prestop"]
    assert verdict(pod(), Settings(delay=0)).state == "unprotected"
    assert verdict(pod(annotations={"k8s-grace/delay": "0"})).state == "accepted"


def test_a_workloads_own_annotation_accepts_a_cause(stage, status):
    top, _, _ = stage.deploy("web", *[admit(ROWS["npm"][0]).pod] * 2)
    stage.patch(top, {"metadata": {"annotations": {"k8s-grace/ignore": "cuts-requests"}}})
    answer = status(stage, json=False)
    assert answer.code == 0 and "0 protected, 0 not protected, 2 accepted" in answer.out


def test_a_pod_of_release_0_2_has_the_runtime_that_it_names(stage, status):
    record = (
        '{"version":2,"originalGrace":30,"grace":125,"sleeps":{},"containers":["web"],'
        '"agents":{"web":"java"}}'
    )
    hook = run("/k8s-grace/hook", "leave", "--runtime=java", "--delay=95", "--drain=15")
    marks = {"k8s-grace/agent": "java", "k8s-grace/delay": "95", "k8s-grace/status": record}
    old = pod(container(env=EUREKA, lifecycle=hook), annotations=marks, **{GRACE: 125})
    stage.bare("old", old)
    answer = status(stage)
    assert (answer.brief, answer.workloads["old"]["agent"]) == ({"old": "1/1"}, "java")
    assert (admit(old).reason, verdict(old).state) == ("already-injected", "protected")


def test_the_manual_names_the_rules_that_lose_requests():
    manual = (ROOT / "docs/status.md").read_text()
    table = manual.partition("| The Pod | Rules |")[2].partition("\n\n")[0]
    assert set(re.findall("`(.*?)`", table)) == LOSING


def test_a_record_that_was_copied_from_another_pod_is_not_believed(stage, status):
    copied = admit(pod()).pod["metadata"]["annotations"]
    stage.bare("web", pod(container(lifecycle=sleep(6)), annotations=copied))
    assert status(stage, "--delay=10").brief == {"web": "1/1"}
