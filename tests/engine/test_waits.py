"""How long an app serves after its Pod's deletion, and how long its callers need it to."""

import pytest

from k8s_grace_engine.planning.assessment import assess
from k8s_grace_engine.reading.kinds import workloads_in
from support.manifests import DEFAULTS, GRACE, container, deployment, findings, service, sh, sleep

DOWN = "curl -X POST http://127.0.0.1:8080/ops/v1/down"
OTHER = "curl -X POST http://127.0.0.1:8080/flush"
NEG = service(metadata={"annotations": {"cloud.google.com/neg": '{"ingress": true}'}})
NEG_GATE = [{"conditionType": "cloud.google.com/load-balancer-neg-ready"}]
ALB_GATE = [{"conditionType": "target-health.elbv2.k8s.aws/web"}]


@pytest.mark.parametrize(
    ("script", "serving"),
    [
        (f"{DOWN}; sleep 20", 30),
        (f"{DOWN}; sleep 50", 50),
        (f"{OTHER}; sleep 20", 50),
        ("curl -X DELETE http://registry/eureka/apps/WEB/1; sleep 20", 50),
    ],
)
def test_only_after_the_down_route_does_a_hook_count_towards_the_apps_delay(script, serving):
    app = container(lifecycle=sh(script), env=[{"name": "K8S_GRACE_DELAY", "value": "30"}])
    (workload,) = workloads_in(deployment(app, annotations={"k8s-grace/self-draining": "true"}))
    assert assess(workload, DEFAULTS).budget.grace == serving + DEFAULTS.drain + DEFAULTS.margin


@pytest.mark.parametrize(
    ("others", "gates", "lag"),
    [([NEG], [], 120), ([], NEG_GATE, 120), ([], ALB_GATE, 25), ([NEG], ALB_GATE, 120)],
)
def test_a_hook_must_outlast_its_load_balancer_to_the_second(others, gates, lag):
    def advice(seconds):
        app = container(lifecycle=sleep(seconds))
        subject = deployment(app, **{GRACE: 200, "readinessGates": gates})
        return [found.help for found in findings(subject, *others, rules={"short-prestop"})]

    assert advice(lag) == []
    assert advice(lag - 1) == [
        f"wait at least {lag} s in the hook, and raise the grace period to match"
    ]
