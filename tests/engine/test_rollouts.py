import pytest

from support.manifests import deployment, findings

ALPHA, BETA = "apps.kruise.io/v1alpha1", "apps.kruise.io/v1beta1"


def rolling(**fields):
    return {"rollingUpdate": fields}


@pytest.mark.parametrize(
    ("version", "kind", "replicas", "strategy", "unsafe"),
    [
        ("apps/v1", "StatefulSet", 2, rolling(maxUnavailable="99%"), False),
        ("apps/v1", "StatefulSet", 2, rolling(maxUnavailable="100%"), True),
        ("apps/v1", "StatefulSet", 2, rolling(maxUnavailable=2), True),
        ("apps/v1", "StatefulSet", 1, rolling(maxUnavailable="10%"), False),
        (BETA, "StatefulSet", 2, rolling(maxUnavailable="99%"), False),
        ("apps/v1", "DaemonSet", None, rolling(maxUnavailable="100%"), True),
        (
            "apps/v1",
            "DaemonSet",
            None,
            {"type": "OnDelete"} | rolling(maxUnavailable="100%"),
            False,
        ),
        (ALPHA, "CloneSet", 2, {"maxUnavailable": "51%"}, True),
        (ALPHA, "CloneSet", 2, {"maxUnavailable": "50%"}, False),
        (ALPHA, "CloneSet", 2, {"maxUnavailable": "51%", "maxSurge": "0%"}, True),
        (ALPHA, "CloneSet", 2, {"maxUnavailable": "51%", "maxSurge": "1%"}, False),
        (ALPHA, "CloneSet", 2, {"maxUnavailable": "51%", "maxSurge": "${SURGE}"}, False),
        (ALPHA, "CloneSet", 2, {"type": "ReCreate"}, False),
        (ALPHA, "CloneSet", 2, rolling(maxUnavailable=2), False),
        (ALPHA, "CloneSet", 1, None, True),
        (ALPHA, "CloneSet", 1, {"maxSurge": 1}, False),
        (ALPHA, "CloneSet", 1, {"type": "OnDelete"}, False),
        (ALPHA, "CloneSet", 1, "${STRATEGY}", False),
        (BETA, "CloneSet", 2, rolling(maxUnavailable=2), True),
        (BETA, "CloneSet", 2, rolling(maxUnavailable="51%", maxSurge=0), True),
        (BETA, "CloneSet", 2, rolling(maxUnavailable="51%", maxSurge=1), False),
        (BETA, "CloneSet", 2, {"maxUnavailable": 2}, False),
        ("${API}", "CloneSet", 2, rolling(maxUnavailable=2), True),
        ("apps/v1", "Deployment", 1, None, False),
        ("apps/v1", "Deployment", 1, rolling(maxUnavailable="99%"), False),
        ("apps/v1", "Deployment", 1, rolling(maxSurge=0), True),
        ("apps/v1", "Deployment", 1, rolling(maxSurge="0%", maxUnavailable="10%"), True),
        ("apps/v1", "Deployment", 2, rolling(maxSurge=0, maxUnavailable="99%"), False),
        ("apps/v1", "Deployment", 2, rolling(maxSurge=0, maxUnavailable="100%"), True),
    ],
)
def test_an_update_takes_down_as_many_as_its_controller_would(
    version, kind, replicas, strategy, unsafe
):
    key = "strategy" if kind == "Deployment" else "updateStrategy"
    subject = deployment(kind=kind, outer={"replicas": replicas, key: strategy})
    found = findings(subject | {"apiVersion": version}, rules={"unsafe-rollout"})
    has_a_gap = (kind, replicas) == ("StatefulSet", 1)
    severity = "note" if replicas == 1 else "warning"
    assert [item.severity for item in found] == [severity] * (unsafe or has_a_gap)


def test_a_clone_sets_finding_points_at_its_own_versions_field():
    subject = deployment(kind="CloneSet", outer={"updateStrategy": rolling(maxUnavailable=2)})
    (finding,) = findings(subject | {"apiVersion": BETA}, rules={"unsafe-rollout"})
    assert finding.at.path == ("spec", "updateStrategy", "rollingUpdate", "maxUnavailable")
