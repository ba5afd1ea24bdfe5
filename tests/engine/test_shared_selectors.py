"""Many workloads, Services and budgets that select alike."""

import sys
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from k8s_grace_engine import inventory
from k8s_grace_engine.planning.assessment import assess
from k8s_grace_engine.reading.kinds import workloads_in
from k8s_grace_engine.rules import RULES
from support.manifests import DEFAULTS, brief, companion, container, deployment, findings, service

NLB = {"service.beta.kubernetes.io/aws-load-balancer-type": "nlb-ip"}


def named(n, **fields):
    return {"name": f"n{n}", **fields}


def budget(n, selector=None, **spec):
    spec["selector"] = selector or {"matchLabels": {"app": "web"}}
    kind = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
    return {**kind, "metadata": named(n), "spec": spec}


def expression(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def lines_run(objects):
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        findings(*objects, rules=RULES)
    finally:
        sys.settrace(before)
    return count


CROWDS = {
    "the same port": lambda n: service(metadata=named(n)),
    "a port each": lambda n: service({"port": 1000 + n}, metadata=named(n)),
    "a named target each": lambda n: service({"targetPort": f"p{n}"}, metadata=named(n)),
    "a port name each": lambda n: service({"name": "x" * n, "port": 80}, metadata=named(n)),
    "each at fault": lambda n: service(metadata=named(n), publishNotReadyAddresses=True),
    "budgets": lambda n: budget(n, maxUnavailable=n + 1),
    "budgets at fault": lambda n: budget(n, minAvailable=n + 2),
    "budgets by value": lambda n: budget(n, expression("id", "In", f"n{n}"), maxUnavailable=1),
    "budgets by key": lambda n: budget(n, expression(f"k{n}", "Exists"), maxUnavailable=1),
}


@pytest.mark.parametrize("neighbour", CROWDS.values(), ids=CROWDS)
def test_the_work_grows_as_the_objects_do(neighbour):
    def workload(n):
        own = container(ports=[{"name": f"p{n}", "containerPort": 1000 + n}])
        return deployment(own, labels={"id": f"n{n}", f"k{n}": ""}) | {"metadata": named(n)}

    few, many = ([make(n) for n in range(k) for make in (workload, neighbour)] for k in (50, 200))
    assert lines_run(many) < 4.2 * lines_run(few)


def test_one_service_or_budget_at_fault_is_named_among_hundreds():
    crowd = [make(n) for n in range(200) for make in (CROWDS["the same port"], CROWDS["budgets"])]
    odd = service(metadata=named("odd"), publishNotReadyAddresses=True)
    objects = deployment(), *crowd, odd, budget("odd", minAvailable="51%")
    found = findings(*objects, rules={"publishes-not-ready", "blocking-disruption-budget"})
    assert [finding.message.split()[1] for finding in found] == ["nodd", "nodd"]


_PORTS = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["", "http", "metrics"]),
        "targetPort": st.sampled_from([8080, 9090, 7000, 6000, 1, 2, 3, "web", "stats", "none"]),
    }
)
_SERVICES = st.tuples(
    st.lists(_PORTS, max_size=2),
    st.sampled_from([{}, NLB]),
    st.sampled_from([{}, {"clusterIP": "None"}, {"publishNotReadyAddresses": True}]),
)
_CONTAINERS = [
    companion("plain"),
    companion("told", args=["--port=7000"]),
    companion("probed", readinessProbe={"tcpSocket": {"port": 6000}}),
    container("web", ports=[{"name": "web", "containerPort": 8080}]),
    container("bare", ports=[{"containerPort": 9090}]),
    container("stats", ports=[{"name": "stats", "containerPort": 3}]),
]
_LIMITS = st.tuples(
    st.sampled_from(["minAvailable", "maxUnavailable"]),
    st.sampled_from([0, 1, 2, 60, "0%", "50%", "51%", "${N}"]),
)


@given(
    st.lists(st.sampled_from(_CONTAINERS), min_size=1, unique_by=str),
    st.sampled_from(["Deployment", "StatefulSet"]),
    st.lists(_SERVICES, min_size=5, max_size=20),
    st.lists(_LIMITS, max_size=8),
)
def test_those_that_stand_for_all_lead_to_the_same_conclusions(containers, kind, routes, limits):
    subject = deployment(*containers, kind=kind)
    others = [budget(n, **dict([limit])) for n, limit in enumerate(limits)]
    for n, (ports, annotations, spec) in enumerate(routes):
        others.append(service(*ports, metadata=named(n, annotations=annotations), **spec))

    def conclusions(enough):
        with patch.object(inventory.selectors, "_ENOUGH", enough):
            known = inventory.Inventory(n for item in others for n in inventory.neighbours_in(item))
            traffic = assess(workloads_in(subject)[0], DEFAULTS, known).traffic
            traits = {(s.headless, s.publishes_not_ready, s.balancer) for s in traffic.services}
            return traffic._replace(services=traits), set(brief(subject, *others, rules=RULES))

    assert conclusions(1) == conclusions(1000)
