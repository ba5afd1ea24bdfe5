"""The chart's watcher: its rights, and its alerts under promtool."""

import re
import subprocess

import pytest
import yaml

from k8s_grace_status.flags import parser
from k8s_grace_status.metrics import Metrics
from k8s_grace_status.tables import NEIGHBOURS
from support.chart import helm_template, one, rendered
from support.manifests import brief
from support.programs import need

NAME = "k8s-grace-watcher"
ALL_ON = "watcher.enabled=true", "monitoring.alerts=true", "monitoring.serviceMonitor=true"
JOB = f'job="{NAME}"'
PAY = f'{JOB}, namespace="shop", kind="Deployment", workload="pay"'
UP = f'k8s_grace_watch_up{{{JOB}, resource="pods"}}'
PODS, PROTECTED = f"k8s_grace_pods{{{PAY}}}", f"k8s_grace_protected_pods{{{PAY}}}"
KILLED, FAILED, CLEAN = (
    f'k8s_grace_pod_stops_total{{{PAY}, outcome="{x}"}}' for x in ("killed", "hook-failed", "clean")
)
ALL_IS_WELL = {
    UP: "1x30",
    PODS: "4x30",
    PROTECTED: "3x30",
    f"k8s_grace_opted_out_pods{{{PAY}}}": "1x30",
    KILLED: "2x30",
    FAILED: "0x30",
    CLEAN: "0+1x30",
}


def watcher(*values):
    return [x for x in rendered(*ALL_ON, *values) if x["metadata"]["name"] == NAME]


def test_it_is_off_by_default_and_changes_nothing_of_the_webhooks():
    without = rendered(*ALL_ON[1:])
    assert without == rendered(*ALL_ON[1:], "watcher=null")
    assert without == [x for x in rendered(*ALL_ON) if x["metadata"]["name"] != NAME]
    labels = one(watcher(), "Deployment")["spec"]["template"]["metadata"]["labels"]
    assert not one(without, "Service")["spec"]["selector"].items() <= labels.items()


def test_it_may_only_read_and_no_secret():
    more = "watcher.extraResources[0].apiGroup=a.io", "watcher.extraResources[0].resources={bs}"
    rules = one(watcher(*more), "ClusterRole")["rules"]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list", "watch"}
    read = {(rule["apiGroups"][0], name) for rule in rules for name in rule["resources"]}
    assert not {"secrets", "configmaps", "*"} & {name for _, name in read}
    for group, kinds in {**NEIGHBOURS, "a.io": ["B"]}.items():
        for kind in map(str.lower, kinds):
            assert {(group, kind + ending) for ending in ("", "s", "es")} & read


def test_a_misspelt_value_stops_the_install():
    assert "enable" in helm_template("--set=watcher.enable=true").stderr


def test_prometheus_is_led_to_its_port_and_keeps_each_workloads_namespace():
    objects = watcher("watcher.port=7000")
    monitor, service = one(objects, "ServiceMonitor")["spec"], one(objects, "Service")
    (container,) = one(objects, "Deployment")["spec"]["template"]["spec"]["containers"]
    assert monitor["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert monitor["endpoints"] == [{"port": "metrics", "honorLabels": True}]
    assert container["ports"] == [{"name": "metrics", "containerPort": 7000}]
    assert parser().parse_args(container["args"]).metrics_port == 7000
    assert brief(*objects) == []


def test_the_watcher_exports_what_the_alerts_read():
    exported = {x.name + "_total" * (x.type == "counter") for x in Metrics().collect()}
    assert set(re.findall(r"k8s_grace_\w+", str(one(watcher(), "PrometheusRule")))) == exported


@pytest.mark.parametrize(
    ("changed", "firing"),
    [
        ({}, None),
        ({UP: "0x30"}, "K8sGraceWatcherDown"),
        ({UP: None}, "K8sGraceWatcherDown"),
        ({PROTECTED: "2x30"}, "K8sGracePodsUnprotected"),
        ({PROTECTED: "3x20 2x10"}, None),
        ({KILLED: "2x20 3x10"}, "K8sGracePodKilled"),
        ({KILLED: "2x20 3x10", PODS: None}, None),
        ({KILLED: "2x20 0x10"}, None),
        ({FAILED: "0x20 1x10"}, "K8sGraceHookFailed"),
        ({FAILED.replace("hook-failed", "drain-ran-out"): "0x20 1x10"}, "K8sGraceDrainRanOut"),
        ({FAILED.replace("hook-failed", "no-agent"): "0x20 1x10"}, "K8sGraceNoAgent"),
    ],
)
def test_each_alert_fires_on_its_fault_alone(tmp_path, changed, firing):
    series = [{"series": a, "values": b} for a, b in (ALL_IS_WELL | changed).items() if b]
    check = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "25m",
        "exp_samples": [{"labels": f'{{alertname="{firing}"}}', "value": 1}] * bool(firing),
    }
    tests = [{"interval": "1m", "input_series": series, "promql_expr_test": [check]}]
    (tmp_path / "rules").write_text(yaml.safe_dump(one(watcher(), "PrometheusRule")["spec"]))
    (tmp_path / "test").write_text(yaml.safe_dump({"rule_files": ["rules"], "tests": tests}))
    command = [need("promtool", "prometheus"), "test", "rules", tmp_path / "test"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
