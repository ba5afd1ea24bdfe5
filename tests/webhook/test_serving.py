"""The real server over TLS: what it answers, logs and counts."""

import asyncio
import base64
import json

import httpx
import jsonpatch
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from k8s_grace_engine.settings import Settings
from k8s_grace_webhook import admission
from k8s_grace_webhook.app import create_app
from k8s_grace_webhook.validation import Policy
from support import ROOT
from support.manifests import container, deployment, pod, review_of, sh, sleep, sleeps_of
from support.webhook import webhook

CAPTURED = json.loads((ROOT / "tests/reviews/admissionreview-generatename-pod.json").read_text())
ENVELOPE = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
ROUTES = ["/mutate", "/validate"]
SECRET = "hunter2-do-not-log"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with webhook(tmp_path_factory.mktemp("webhook"), "--namespace", "own") as running:
        yield running


def response(server, review, route="/mutate"):
    reply = server.http.post(route, json=review)
    assert reply.status_code == 200, reply.text
    assert reply.json().items() >= ENVELOPE.items()
    assert reply.json()["response"]["uid"] == review["request"]["uid"]
    return reply.json()["response"]


def patched(server, review):
    patch = json.loads(base64.b64decode(response(server, review)["patch"]))
    return jsonpatch.apply_patch(review["request"]["object"], patch)


def test_a_captured_review_gets_a_patch(server):
    spec = patched(server, CAPTURED)["spec"]
    assert spec["containers"][0]["lifecycle"] == sleep(10)
    assert spec["terminationGracePeriodSeconds"] == 40


@pytest.mark.parametrize(
    "subject",
    [
        pod(container(), container("b", lifecycle=sh("echo bye; sleep 3"))),
        pod(annotations={"large": "x" * 200_000}),
    ],
    ids=["script", "large"],
)
def test_a_pod_that_is_read_on_a_thread_gets_its_patch_too(server, subject):
    assert sleeps_of(patched(server, review_of(subject))["spec"])["web"] == 10


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not JSON"),
        (b"{", "not JSON"),
        (b'"\xff"', "not JSON"),
        pytest.param(b"[" * 100_000, "not JSON", id="deep"),
        pytest.param(b"[" * 300_000 + b"]" * 300_000, "not JSON", id="deep-and-large"),
        (b"[]", "kind must be"),
        (b"null", "kind must be"),
        ({**ENVELOPE, "apiVersion": "admission.k8s.io/v1beta1"}, "apiVersion must be"),
        (ENVELOPE, "request is missing"),
        ({**ENVELOPE, "request": []}, "request is missing"),
        ({**ENVELOPE, "request": {}}, "request.uid"),
        ({**ENVELOPE, "request": {"uid": 7}}, "request.uid"),
    ],
)
def test_a_malformed_review_gets_a_400_that_names_the_cause(server, route, body, cause):
    before = server.metric("k8s_grace_errors_total", cause="malformed")
    reply = server.http.post(route, content=body if isinstance(body, bytes) else json.dumps(body))
    assert reply.status_code == 400
    assert cause in reply.json()["error"]
    assert server.metric("k8s_grace_errors_total", cause="malformed") == before + 1


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


def paths(value, prefix=()):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in items:
        yield (*prefix, key)
        if isinstance(item, dict | list):
            yield from paths(item, (*prefix, key))


@pytest.mark.parametrize("route", ROUTES)
@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(data=st.data())
def test_junk_anywhere_in_a_review_is_allowed_and_crashes_nothing(server, route, data):
    make = pod if route == "/mutate" else deployment
    subject = make(container(), container("b", lifecycle=sh("sleep 5; true")))
    review = review_of(subject, operation="CREATE" if route == "/mutate" else "UPDATE")
    review["request"]["oldObject"] = make()
    parent = review["request"]
    *steps, last = data.draw(st.sampled_from([p for p in paths(parent) if p != ("uid",)]))
    for step in steps:
        parent = parent[step]
    parent[last] = data.draw(JUNK)
    assert response(server, review, route)["allowed"] is True
    assert '"level":"error"' not in server.log.read_text()


@pytest.mark.parametrize(("route", "step"), [("/mutate", "decide"), ("/validate", "validate")])
def test_a_crash_allows_the_object_and_logs_no_value(route, step, monkeypatch, capsys):
    async def post():
        app = create_app(admission.Admission(Settings, Policy(deny_on="error")), str, 0)
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://webhook") as http:
            return (await http.post(route, json=CAPTURED)).json(), (await http.get("/metrics")).text

    monkeypatch.setattr(admission, step, lambda *_: int(SECRET))
    reply, metrics = asyncio.run(post())
    assert reply == {**ENVELOPE, "response": {"uid": CAPTURED["request"]["uid"], "allowed": True}}
    assert 'k8s_grace_errors_total{cause="crash"} 0' not in metrics
    line = capsys.readouterr().out
    assert json.loads(line).items() >= {"level": "error", "error": "ValueError"}.items()
    assert SECRET not in line


def test_each_decision_is_counted_and_logged_with_its_reason(server):
    job = review_of(pod(restartPolicy="Never"))
    for review, reason in (job, "runs-to-completion"), (review_of(pod(), "own"), "own-namespace"):
        counted = server.metric("k8s_grace_decisions_total", reason=reason)
        timed = server.metric("k8s_grace_review_seconds_count", route="mutate")
        assert "patch" not in response(server, review)
        assert server.metric("k8s_grace_decisions_total", reason=reason) == counted + 1
        assert server.metric("k8s_grace_review_seconds_count", route="mutate") == timed + 1
        namespace = review["request"]["namespace"]
        expected = {"message": "mutate", "reason": reason, "namespace": namespace, "name": "web"}
        assert server.entries()[-1].items() >= expected.items()


def test_a_name_cannot_forge_a_log_line(server):
    subject = pod()
    subject["metadata"]["name"] = name = 'a"}\n{"level":"forged"'
    response(server, review_of(subject))
    assert server.entries()[-1]["name"] == name


@pytest.mark.parametrize("flags", [(), ("--audit",)])
def test_the_log_holds_nothing_from_inside_a_pod(tmp_path, flags):
    secretive = {"env": [{"name": "TOKEN", "value": SECRET}], "args": [SECRET]}
    broken = container("b", lifecycle={"preStop": {"exec": {"command": [f"curl {SECRET}"]}}})
    options = {"annotations": {"note": SECRET, "k8s-grace/delay": SECRET}}
    with webhook(tmp_path, "--deny-on", "error", *flags) as server:
        for route, make in zip(ROUTES, (pod, deployment), strict=True):
            review = review_of(make(container(**secretive), broken, **options))
            response(server, review, route)
            server.http.post(route, content=json.dumps(review)[:-3])
        messages = [entry["message"] for entry in server.entries()]
    assert messages[-4:] == ["mutate", "refused", "validate", "refused"]
    assert SECRET not in server.log.read_text()


def test_audit_reports_what_it_would_do_and_does_none_of_it(tmp_path):
    with webhook(tmp_path, "--audit", "--deny-on", "error") as server:
        assert response(server, CAPTURED).keys() == {"uid", "allowed"}
        assert server.metric("k8s_grace_decisions_total", reason="would-inject") == 1
        would_be = jsonpatch.apply_patch(
            CAPTURED["request"]["object"], server.entries()[-1]["patch"]
        )
        assert sleeps_of(would_be["spec"]) == {"app": 10}

        answer = response(
            server, review_of(deployment(container(readinessProbe=None))), "/validate"
        )
        assert answer["allowed"] is True
        assert ["missing-readiness-probe" in line for line in answer["warnings"]] == [True]
        assert server.metric("k8s_grace_validations_total", result="would-deny") == 1
        assert server.metric("k8s_grace_findings_total", rule="missing-readiness-probe") == 1


def test_rules_can_be_selected_and_ignored(tmp_path):
    subject = deployment(container(readinessProbe=None), outer={"replicas": 1})
    flags = ["--select", "single-replica", "--ignore", "missing-readiness-probe"]
    with webhook(tmp_path, *flags) as server:
        (warning,) = response(server, review_of(subject), "/validate")["warnings"]
    assert "note[single-replica]" in warning
