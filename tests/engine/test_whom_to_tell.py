"""A finding goes only to someone who can act on it, and a lost request is never passed over."""

import pytest

from k8s_grace_engine.checking import examine, remedy, side_effects
from k8s_grace_engine.inventory import Inventory, neighbours_in
from k8s_grace_engine.protection import protection_of
from k8s_grace_engine.reading.kinds import workloads_in
from k8s_grace_engine.rules import DEFAULT_RULES
from support.manifests import (
    DEFAULTS,
    GRACE,
    admit,
    brief,
    companion,
    container,
    deployment,
    findings,
    pod,
    run,
    service,
    sh,
    sleep,
)

RECREATE = {"strategy": {"type": "Recreate"}}
EUREKA = [{"name": "EUREKA_CLIENT_SERVICEURL_DEFAULTZONE", "value": "http://eureka:8761/eureka"}]
AUTOSCALER = {
    "apiVersion": "autoscaling/v2",
    "kind": "HorizontalPodAutoscaler",
    "metadata": {"name": "web"},
    "spec": {"scaleTargetRef": {"kind": "StatefulSet", "name": "web"}, "maxReplicas": 5},
}
WITH_A_GAP = [("StatefulSet", {}), ("Deployment", RECREATE)]


def subject_of(made, *others):
    inventory = Inventory(neighbour for item in others for neighbour in neighbours_in(item))
    return examine(workloads_in(made)[0], DEFAULTS, inventory)


def as_a_pod(made, owner="ReplicaSet"):
    result = pod(*made["spec"].get("template", made)["spec"]["containers"])
    result["metadata"]["ownerReferences"] = [{"kind": owner, "name": "web", "controller": True}]
    return result


@pytest.mark.parametrize(("kind", "outer"), WITH_A_GAP)
@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"readinessProbe": None},
        {"lifecycle": sleep(1)},
        {"lifecycle": sh("nginx -s quit; sleep 5")},
        {"lifecycle": run("/stop")},
        {"env": EUREKA},
    ],
)
def test_a_workload_with_a_gap_is_told_once(kind, outer, fields):
    made = deployment(container(**fields), kind=kind, outer={"replicas": 1, **outer})
    rules = {*DEFAULT_RULES, "single-replica", "wait-unknown"}
    assert brief(made, service(), rules=rules) == ["note unsafe-rollout"]


@pytest.mark.parametrize(("kind", "outer"), WITH_A_GAP)
def test_a_gap_is_never_called_protected_and_another_fix_brings_no_sleep(kind, outer):
    app = container(args=["gunicorn", "--graceful-timeout=60"])
    made = deployment(app, kind=kind, outer={"replicas": 1, **outer})
    subject, found = subject_of(made), findings(made)
    assert [item.rule for item in found] == ["short-drain", "unsafe-rollout"]
    budget = remedy(subject, found, lambda _: False)
    assert (budget.sleeps, budget.grace) == ((), 65)
    quiet = deployment(kind=kind, outer={"replicas": 1, **outer})
    assert protection_of(subject_of(quiet)).state == "accepted"


@pytest.mark.parametrize(("replicas", "severity"), [(1, "note"), (2, "warning")])
def test_what_follows_from_its_own_hook_is_a_note_if_it_has_a_gap(replicas, severity):
    app, outer = container(lifecycle=sleep(20)), {"replicas": replicas}
    made = deployment(app, container("cron", ports=None), kind="StatefulSet", outer=outer)
    told = brief(made, service(), rules={"short-drain", "sidecar-stops-first"})
    assert told == [f"{severity} short-drain web", f"{severity} sidecar-stops-first cron"]


def test_a_gap_where_nothing_calls_is_not_told():
    made = deployment(container(ports=None), outer={"replicas": 1, **RECREATE})
    assert brief(made) == []


OTHER = service(selector={"app": "other"}, metadata={"name": "other"})
UNPROBED = container(readinessProbe=None)
ERRORS = ["error missing-prestop", "error missing-readiness-probe"]
NOTE = ["note missing-prestop"]
OPERATES = {"env": [{"name": "WATCH_NAMESPACE", "value": "shop"}]}
EXPORTER = container("exporter", ports=[{"containerPort": 9100}])
STARTS = {"startupProbe": {"tcpSocket": {"port": 8080}}}


def named(name, port=8080, **fields):
    return deployment(container(name, ports=[{"containerPort": port}], **fields))


def members(port):
    return deployment(container(ports=[{"containerPort": port}]), kind="StatefulSet")


def to(port, **spec):
    return service({"port": port}, **spec)


@pytest.mark.parametrize(
    ("objects", "told"),
    [
        ([deployment(container(ports=None))], ["warning missing-prestop"]),
        ([deployment(UNPROBED), OTHER], NOTE),
        ([deployment(UNPROBED)], ERRORS),
        ([deployment(), OTHER], ERRORS[:1]),
        ([pod(UNPROBED)], NOTE),
        ([deployment(container(), EXPORTER), to(9100)], NOTE),
        ([deployment(container(), EXPORTER), service()], ERRORS[:1]),
        ([deployment(outer={"replicas": 0})], NOTE),
        ([deployment(outer={"replicas": 0}), service()], ERRORS[:1]),  # as a Rollout's workloadRef
        ([named("shop-operator", **OPERATES, readinessProbe=None), service()], NOTE),
        ([named("shop-operator", **OPERATES), service(type="LoadBalancer")], ERRORS[:1]),
        ([named("shop-operator", 9443, **OPERATES), to(9443)], ERRORS[:1]),
        ([named("game-controller"), service()], ERRORS[:1]),
        ([named("pdf-exporter"), service()], ERRORS[:1]),
        ([named("redis", 6379), to(6379)], ERRORS[:1]),
        ([members(6379), to(6379, clusterIP="None")], NOTE),
        ([members(6379), to(6379)], ERRORS[:1]),
        (
            [members(81), service({"name": "http", "port": 81}, clusterIP="None")],
            ["warning missing-prestop"],
        ),
        ([members(50051), to(50051, clusterIP="None")], ["warning missing-prestop"]),
        ([deployment(UNPROBED | STARTS), service()], [ERRORS[0], "note missing-readiness-probe"]),
    ],
)
def test_a_doubt_lowers_the_finding_and_leaves_the_verdict_and_the_webhook(objects, told):
    assert [f"{item.severity} {item.rule}" for item in findings(*objects)] == told
    assert protection_of(subject_of(*objects)).state == "unprotected"
    assert admit(as_a_pod(objects[0])).sleeps


@pytest.mark.parametrize(
    ("made", "beside", "severity"),
    [
        (deployment(container(ports=None)), {}, "note"),
        (deployment(container(ports=None)), service(selector={"app": "${APP}"}), "warning"),
        (members(5432), {}, "note"),
        (members(443), {}, "warning"),
        (deployment(), {}, "error"),
        (named("shop-operator"), {}, "note"),
    ],
)
def test_what_a_chart_gives_no_service_has_none(made, beside, severity):
    inventory = Inventory(neighbours_in(beside), rendered=True)
    subject = examine(workloads_in(made)[0], DEFAULTS, inventory)
    assert [item.severity for item in protection_of(subject).causes] == [severity]


def test_the_note_about_a_probe_is_no_side_effect_of_a_fix():
    subject = subject_of(deployment(UNPROBED), OTHER)
    assert list(side_effects(subject, {"web": 10}, 55, DEFAULT_RULES)) == []


def test_an_image_named_as_prometheus_names_its_exporters_is_only_scraped():
    assert brief(named("dns", image="acme/dns_exporter:1"), service()) == []


def test_the_webhook_sees_no_services_and_so_has_no_doubts():
    subject = examine(workloads_in(pod())[0], DEFAULTS)
    assert [item.severity for item in protection_of(subject).causes] == ["warning"]


def test_the_only_replica_of_a_store_that_speaks_http_is_asked_for_no_hook():
    store = container("elasticsearch", ports=[{"containerPort": 9200}])
    assert brief(deployment(store, outer={"replicas": 1}), to(9200)) == []
    assert brief(deployment(store), to(9200)) == ["error missing-prestop elasticsearch"]


@pytest.mark.parametrize(("kind", "severity"), [("ClusterIP", "note"), ("LoadBalancer", "warning")])
def test_taking_down_the_only_replica_is_a_warning_if_it_is_exposed(kind, severity):
    made = deployment(outer={"replicas": 1, "strategy": {"rollingUpdate": {"maxUnavailable": 1}}})
    told = brief(made, service(type=kind), rules={"unsafe-rollout"})
    assert told == [f"{severity} unsafe-rollout"]


def test_an_operator_that_no_service_selects_is_silent_and_its_pod_is_still_protected():
    made = named("shop-operator")
    assert brief(made, OTHER) == []
    assert admit(as_a_pod(made)).sleeps == {"shop-operator": 10}


def test_an_autoscaler_gives_the_only_replica_peers():
    made = deployment(kind="StatefulSet", outer={"replicas": 1})
    assert brief(made, service(), AUTOSCALER) == ["error missing-prestop web"]


def test_several_recreated_replicas_are_told_once_and_stay_unprotected():
    made = deployment(container(readinessProbe=None), outer=RECREATE)
    assert brief(made, service()) == ["warning unsafe-rollout"]
    assert protection_of(subject_of(made)).state == "unprotected"
    # Whoever has chosen Recreate still loses requests in an eviction.
    others = DEFAULT_RULES - {"unsafe-rollout"}
    assert "warning missing-prestop web" in brief(made, service(), rules=others)
    registered = deployment(container(env=EUREKA), outer=RECREATE)
    assert "error stays-in-registry web" in brief(registered, service())


def test_the_webhook_cannot_count_replicas_and_so_protects_a_stateful_sets_pod():
    assert admit(as_a_pod(pod(), "StatefulSet")).sleeps == {"web": 10}


PAUSE = [{"name": "PAUSE", "value": "100"}]


@pytest.mark.parametrize(
    ("hook", "stays"),
    [
        (sleep(100), True),
        (sh("sleep ${PAUSE}"), True),
        (sh('echo "stopping at $(date)" > /proc/1/fd/1 2>&1 && sleep 100; exit 0'), True),
        (run("/bin/bash", "-ec", "# wait\n/bin/sleep $PAUSE\n"), True),
        (sh("echo 1 > /tmp/offline; sleep 100"), False),
        (sh("echo $(/leave); sleep 100"), False),
        (sh("curl -X DELETE http://e/eureka/apps/A/1; sleep 100"), False),
        (run("sh", "/stop.sh"), False),
    ],
)
def test_a_hook_that_only_waits_leaves_no_registry(hook, stays):
    made = deployment(container(lifecycle=hook, env=EUREKA + PAUSE), **{GRACE: 150})
    assert brief(made) == ["error stays-in-registry web"] * stays


def test_a_registrys_own_server_is_no_client():
    app = container(lifecycle=sleep(10), env=EUREKA, ports=[{"containerPort": 8761}])
    assert brief(deployment(app)) == []


def dapr(*others, hook=20, **annotations):
    marks = {f"dapr.io/{key.replace('_', '-')}": value for key, value in annotations.items()}
    app = container(lifecycle=sleep(hook) if hook else None)
    return deployment(app, *others, annotations={"dapr.io/enabled": "true", **marks}, **{GRACE: 70})


@pytest.mark.parametrize(
    ("made", "rules"),
    [
        (dapr(), ["mesh-proxy-stops-first"]),
        (dapr(enabled="Yes"), ["mesh-proxy-stops-first"]),
        (dapr(graceful_shutdown_seconds="60"), ["mesh-proxy-stops-first"]),
        (dapr(block_shutdown_duration="19s"), ["mesh-proxy-stops-first"]),
        (dapr(block_shutdown_duration="60"), ["mesh-proxy-stops-first"]),
        (dapr(block_shutdown_duration="0m20s"), []),
        (dapr(enable_native_sidecar="true"), []),
        (dapr(enabled="false"), []),
        (dapr(companion("daprd")), ["sidecar-stops-first"]),
        (dapr(companion("daprd", args=["--dapr-block-shutdown-duration", "1m"])), []),
    ],
)
def test_daprs_sidecar_must_outlast_the_app(made, rules):
    assert [item.rule for item in findings(made)] == rules


def test_no_fix_writes_a_sleep_that_daprs_sidecar_would_not_outlast():
    [finding] = findings(dapr(hook=0))
    assert not finding.fixable
    assert 'dapr.io/block-shutdown-duration: "25s"' in finding.help
    assert findings(dapr(hook=0, block_shutdown_duration="25s"))[0].fixable


def test_what_only_dapr_calls_takes_traffic():
    marks = {"dapr.io/enabled": "true", "dapr.io/app-port": "8080"}
    made = deployment(container(ports=None), annotations=marks)
    assert brief(made, OTHER) == ["warning missing-prestop web"]


def test_sidekiqs_default_may_not_be_its_timeout():
    made = deployment(container(command=["sidekiq"], ports=None), **{GRACE: 20})
    assert "unless config/sidekiq.yml sets another" in findings(made)[0].message


def test_only_an_apps_loop_needs_a_cap():
    loop = sh("sleep 10; while nc -z localhost 8080; do sleep 1; done")
    app, rules = container(lifecycle=sleep(10)), {"unbounded-prestop"}
    front = container("envoy", lifecycle=loop, ports=[{"containerPort": 10000}])
    assert findings(deployment(app, front), rules=rules) == []
    assert findings(deployment(app, companion(lifecycle=loop)), rules=rules) == []
    assert len(findings(deployment(container(lifecycle=loop)), rules=rules)) == 1
