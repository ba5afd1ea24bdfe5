"""The real server over TLS: what it answers, logs and counts."""

import asyncio
import base64
import json

import httpx2
import jsonpatch
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from k8s_grace_engine.base.settings import Settings
from k8s_grace_webhook import admission
from k8s_grace_webhook.app import create_api, create_app
from k8s_grace_webhook.mutation import Decision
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
    monkeypatch.setattr(admission, step, lambda *_: int(SECRET))
    app = create_app(admission.Admission(Settings, Policy(deny_on="error")), str, 0)
    reply, metrics = in_process(app, f"POST {route}", "GET /metrics")
    assert reply.json() == {
        **ENVELOPE,
        "response": {"uid": CAPTURED["request"]["uid"], "allowed": True},
    }
    assert 'k8s_grace_errors_total{cause="crash"} 0' not in metrics.text
    line = capsys.readouterr().out
    assert json.loads(line).items() >= {"level": "error", "error": "ValueError"}.items()
    assert SECRET not in line


def in_process(app, *calls):
    async def replies():
        transport = httpx2.ASGITransport(app)
        async with httpx2.AsyncClient(transport=transport, base_url="http://webhook") as http:
            return [await http.request(*call.split(), json=CAPTURED) for call in calls]

    return asyncio.run(replies())


@pytest.mark.parametrize("route", ROUTES)
def test_reviews_pass_through_fastapis_middleware_and_router(route):
    api = create_api(admission.Admission(Settings, Policy()), str)

    @api.middleware("http")
    async def name_the_route(request, call_next):
        reply = await call_next(request)
        reply.headers["Route"] = "/" + request.scope["endpoint"].route
        return reply

    posted, got = in_process(api, f"POST {route}", f"GET {route}")
    assert posted.headers["Route"] == route and posted.json()["response"]["allowed"]
    assert (got.status_code, got.headers["Allow"]) == (405, "POST")


@pytest.mark.parametrize("audit", [False, True])
@pytest.mark.parametrize("path", ["/spec/absent/x", "/spec/containers/9", "/kind/x", "spec"])
def test_a_patch_that_does_not_apply_is_not_sent(path, audit, monkeypatch, capsys):
    def failures(scrape):
        return float(scrape.text.partition('errors_total{cause="bad-patch"} ')[2].split()[0])

    patch = [{"op": "add", "path": where, "value": SECRET} for where in ("/spec/fine", path)]
    monkeypatch.setattr(admission, "decide", lambda *_: Decision("injected", patch, ["raised"]))
    api = create_api(admission.Admission(Settings, Policy(), audit=audit), str)
    before, reply, after = in_process(api, "GET /metrics", "POST /mutate", "GET /metrics")
    assert reply.json()["response"] == {"uid": CAPTURED["request"]["uid"], "allowed": True}
    assert failures(after) == failures(before) + 1
    line = capsys.readouterr().out
    expected = {"level": "error", "reason": "bad-patch", "paths": ["/spec/fine", path]}
    assert json.loads(line).items() >= expected.items()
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


def test_the_verdict_is_counted_and_logged_with_its_causes(server):
    counted = server.metric("k8s_grace_verdicts_total", state="unprotected")
    reply = response(
        server, review_of(pod(container(command=["sh", "-c", "./migrate && ./serve"])))
    )
    assert "patch" in reply and "[shell-swallows-sigterm]" in reply["warnings"][0]
    assert server.metric("k8s_grace_verdicts_total", state="unprotected") == counted + 1
    expected = {"protection": "unprotected", "rules": ["shell-swallows-sigterm"]}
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
