"""The proof's own judgement, which must be able to fail. `make proof` runs the rest."""

import importlib
import subprocess
import sys

import pytest

from support import ROOT

HEY = """
Summary:
  Requests/sec:\t4990.1234

Status code distribution:
  [200]\t1000 responses
  [502]\t4 responses

Error distribution:
  [5]\tPost "http://10.96.0.53/": EOF
  [1]\tPost "http://10.96.0.53/": read tcp 10.244.0.1:45116->10.96.0.53:80: connection reset by peer
  [2]\tPost "http://10.96.0.53/": dial tcp 10.96.0.53:80: connect: connection refused
"""


@pytest.fixture
def proof(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks/proof")
    return importlib.import_module


@pytest.mark.parametrize(
    ("arm", "changes", "words"),
    [
        ("nothing", {}, "no request failed"),
        ("abrupt", {"failures": {"Proxy, new": {"502": 1}}}, "no transaction dangled"),
        ("webhook", {"failures": {"Proxy, new": {"502": 1}}}, "on new connections"),
        ("webhook", {"failures": {"ClusterIP, kept-alive": {"reset": 1}}}, None),
        ("webhook", {"failures": {"Proxy, kept-alive": {"reset": 1}}}, "through the proxy"),
        ("webhook", {"dangling": 1}, "dangled"),
        ("nothing", {"failures": {"ClusterIP, new": {"refused": 1}}}, "no request failed"),
        ("drain", {}, None),
        ("drain", {"failures": {"ClusterIP, kept-alive": {"reset": 1}}}, "1 requests failed"),
        ("drain", {"dangling": 1}, "1 transactions dangled"),
        ("drain", {"seconds": 61}, "over 40 s longer"),
        ("drain", {"doubts": ("rate not held",)}, "rate not held"),
        ("spring-sleep", {"silent_closes": 0}, "proves nothing"),
        ("spring-sleep", {"silent_closes": 3, "killed": 1}, None),
        ("eureka-sleep", {"failures": {"Caller, new": {"502": 1}}}, None),
        ("spring", {"silent_closes": 0, "killed": 0}, None),
        ("eureka", {"failures": {"Caller, new": {"502": 1}}}, "1 requests failed"),
        ("gunicorn", {"silent_closes": 1}, "closed silently"),
        ("websockets", {}, "no client was told"),
        ("traefik-nothing", {}, "proves nothing"),
        ("node", {"killed": 1}, "SIGKILLed"),
        ("nginx-hook", {"rate": 5000, "failures": {"x": {"reset": 101}}}, "each connection"),
        ("nginx", {"rate": 4000}, "held only 4,000"),
    ],
)
def test_each_claim_is_checked(proof, arm, changes, words):
    outcome = proof("outcome")
    first = outcome.Outcome("nothing", 100, {"Proxy, new": {"502": 9}}, 400, 20, 0)
    clean = {"sent": 100, "failures": {"Proxy, new": {}}, "rate": 400, "seconds": 60, "dangling": 0}
    faults = list(outcome.broken_claims([first, outcome.Outcome(arm, **clean | changes)]))
    assert [words in fault for fault in faults] == ([True] if words else [])


@pytest.mark.parametrize(("young", "warm", "faults"), [(100, 40, 0), (101, 40, 1), (100, 33, 1)])
def test_a_warm_up_is_held_to_its_control_and_to_a_warm_pod(proof, young, warm, faults):
    outcome = proof("outcome")
    arms = {"warm-up-cold": outcome.Latency(1000, 40), "warm-up": outcome.Latency(young, warm)}
    outcomes = [outcome.Outcome(arm, 1, {}, 50, 60, latency=x) for arm, x in arms.items()]
    assert len(list(outcome.broken_claims(outcomes))) == faults


def test_the_first_two_arms_have_one_manifest(proof):
    manifest = proof("payment_arms").manifest
    assert manifest("nothing", 8) == manifest("webhook", 8) != manifest("drain", 8)


def test_an_agents_arm_and_its_control_differ_in_one_annotation(proof):
    manifest = proof("agent_arms").manifest
    arm, control = (manifest(name, "app", {}, 2) for name in ("spring", "spring-sleep"))
    assert arm["spec"]["template"]["metadata"]["annotations"].pop("k8s-grace/agent") == "auto"
    assert arm == control


def test_heys_errors_are_all_counted(proof):
    kinds = {"502": 4, "reset": 6, "refused": 2}
    assert proof("nginx_arms").read_hey(HEY) == (1012, kinds, 4990.1234)


def test_a_missing_program_is_named_before_the_cluster_starts(tmp_path):
    command = [sys.executable, ROOT / "benchmarks/proof/run.py", "--arm=nginx", "--out", tmp_path]
    # With nothing on the path, an attempt to start the cluster would fail in other words.
    done = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "needs hey: apt-get install hey\n")
