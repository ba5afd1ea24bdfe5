"""What /validate says about a workload, and what it must never stand in the way of."""

import copy
import json

import pytest

from k8s_grace_webhook.review import allowing, parse_review
from k8s_grace_webhook.validation import Policy, validate
from support.manifests import DEFAULTS, container, deployment, pod, review_of, sh

STRICT = Policy(deny_on="error")


def verdict(subject, policy=STRICT, old=None, namespace="shop", **request):
    review = review_of(subject, namespace, "UPDATE" if old else "CREATE")
    review["request"] |= {"oldObject": old, "kind": {"kind": subject["kind"]}, **request}
    return validate(parse_review(json.dumps(review).encode()), DEFAULTS, policy, ["own"])


def unsafe(**options):
    return deployment(container(readinessProbe=None), **options)


@pytest.mark.parametrize("fields", [{}, {"lifecycle": sh("sleep 45")}])
def test_what_injection_will_fix_is_not_mentioned(fields):
    assert verdict(deployment(container(**fields))).result == "clean"


def test_it_is_mentioned_when_the_pods_opt_out_of_injection():
    found = verdict(deployment(labels={"k8s-grace/inject": "false"}))
    assert (found.result, found.rules) == ("warned", ["missing-prestop"])


def test_by_default_even_an_error_is_only_a_warning():
    found = verdict(unsafe(), Policy())
    assert (found.result, found.denial) == ("warned", "")
    assert found.warnings[0].startswith("k8s-grace error[missing-readiness-probe] Deployment web")


def test_denial_takes_findings_of_the_chosen_severity_and_worse():
    subject = deployment(outer={"strategy": {"type": "Recreate"}})
    assert verdict(subject).result == "warned"
    assert "unsafe-rollout" in verdict(subject, Policy(deny_on="warning")).denial
    assert "missing-readiness-probe" in verdict(unsafe(), Policy(deny_on="warning")).denial


def test_the_annotation_that_a_denial_suggests_lifts_it():
    assert "k8s-grace/ignore" in verdict(unsafe()).denial
    ignoring = {"k8s-grace/ignore": "missing-readiness-probe"}
    assert verdict(unsafe(annotations=ignoring)).result == "clean"


def test_a_new_template_is_denied_for_a_fault_that_it_keeps():
    changed = deployment(container(readinessProbe=None, image="shop/web:2.0"))
    assert verdict(changed, old=unsafe()).result == "denied"


@pytest.mark.parametrize(
    "options",
    [
        {"outer": {"replicas": 9}},
        {"outer": {"paused": True}},
        {"annotations": {"kubectl.kubernetes.io/restartedAt": "2026-01-01T00:00:00Z"}},
    ],
    ids=["scale", "pause", "restart"],
)
def test_an_update_that_leaves_the_pods_alone_is_never_denied(options):
    assert verdict(unsafe(**options), old=unsafe()).result == "warned"


def test_an_existing_pod_is_never_denied():
    old, new = (pod(container(image=image, lifecycle=sh("sleep"))) for image in ("a", "b"))
    assert verdict(new).result == "denied"
    assert verdict(new, old=old).result == "warned"


@pytest.mark.parametrize(
    ("metadata", "result"),
    [
        ({"ownerReferences": [{"kind": "Deployment", "controller": True}]}, "owned"),
        ({"deletionTimestamp": "2026-01-01T00:00:00Z"}, "being-deleted"),
    ],
)
@pytest.mark.parametrize("kind", ["ReplicaSet", "Deployment"])
def test_objects_of_a_controller_or_on_their_way_out_pass_in_silence(kind, metadata, result):
    subject = unsafe(kind=kind)
    subject["metadata"] |= metadata
    assert verdict(subject) == verdict(subject, old=deployment(kind=kind)) == (result, (), (), "")


def test_a_change_of_metadata_passes_in_silence():
    old = unsafe()
    new = copy.deepcopy(old)
    old["metadata"]["finalizers"] = ["example.com/hold"]
    assert verdict(new, old=old) == ("unchanged", (), (), "")


@pytest.mark.parametrize(
    "request_fields",
    [{"operation": "DELETE"}, {"subResource": "status"}, {"namespace": "own"}],
)
def test_deletions_subresources_and_its_own_namespace_pass_in_silence(request_fields):
    assert verdict(unsafe(), **request_fields)[1:] == ((), (), "")


def test_warnings_fit_what_the_api_server_passes_on():
    subject = deployment(*(container(f"c\n\x1b{n}", lifecycle={"preStop": {}}) for n in range(200)))
    found = verdict(subject, Policy()).warnings
    *shown, last = json.loads(allowing("1", (), found))["response"]["warnings"]
    assert len("".join([*shown, last])) <= 4096
    assert all(line.isprintable() for line in shown)
    assert last == f"k8s-grace has {len(found) - len(shown)} more warnings"
