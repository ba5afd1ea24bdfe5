"""Reading Pods and workloads as the API server shows them."""

from math import inf

import pytest

from drill.servers import pod
from k8s_grace_drill.pods import Setup, Timeline, read_setup
from k8s_grace_drill.workload import Workload, parse_target

UNPROBED = {"has_readiness_probe": False}


def hooked(handler):
    return pod("p", lifecycle={"preStop": handler}, ports=[{"containerPort": 80}])


def shell(script):
    return hooked({"exec": {"command": ["sh", "-c", script]}})


def test_a_pods_wait_is_read_from_its_hook_and_its_own_delay():
    assert read_setup(pod("p")) == Setup(**UNPROBED)
    assert read_setup(hooked({"sleep": {"seconds": 7}})) == Setup(7, has_hook=True, **UNPROBED)
    assert not read_setup(shell("/stop.sh")).wait_is_known
    assert read_setup(shell("nginx -s quit; sleep 9")).wait == 0
    draining = pod("p", env=[{"name": "K8S_GRACE_DELAY", "value": "6"}])
    draining["metadata"]["annotations"]["k8s-grace/self-draining"] = "true"
    assert read_setup(draining) == Setup(6, self_draining=True, **UNPROBED)


def test_an_agent_that_may_wait_longer_allows_its_pod_the_usual_grace_period():
    leave = "leave --runtime=auto --delay=10 --drain=15 --max-delay=120 --kill-after=40"
    found = hooked({"exec": {"command": ["/k8s-grace/hook", *leave.split()]}})
    found["spec"]["terminationGracePeriodSeconds"] = 150
    assert (read_setup(found).grace, read_setup(found).time_allowed) == (150, 40)


def test_a_companion_with_no_hook_is_not_taken_for_the_app():
    found = hooked({"sleep": {"seconds": 7}})
    found["spec"]["containers"].append({"name": "cloud-sql-proxy", "image": "i"})
    assert (read_setup(found).wait, read_setup(found).hasty_companion) == (7, "cloud-sql-proxy")


@pytest.mark.parametrize(
    ("end", "at", "killed"),
    [
        ({"exitCode": 137, "reason": "Error"}, 33, ("app",)),
        ({"exitCode": 137, "reason": "Error"}, 6, ()),
        ({"exitCode": 143, "reason": "Error"}, 33, ()),
        ({"exitCode": 137, "reason": "OOMKilled"}, 33, ()),
        ({"exitCode": 137, "reason": "ContainerStatusUnknown"}, 33, ()),
    ],
)
def test_each_event_is_timed_when_first_seen(end, at, killed):
    timeline = Timeline("now")
    timeline.replace([pod("a", "earlier")], 0)
    timeline.update(pod("b", "now", ready=False), 1)
    timeline.update(pod("b", "now"), 2)
    timeline.update(pod("a", deleted=True), 3)
    timeline.update(pod("a", deleted=True, exit=end), at)
    timeline.update(pod("a", deleted=True, exit=end), 34, removed=True)
    old, new = timeline.lives
    assert (old.old, old.ready, old.deleted, old.exited, old.gone) == (True, -inf, 3, at, 34)
    assert (new.old, new.created, new.ready, new.deleted) == (False, 1, 2, None)
    assert old.killed == killed


def test_pods_of_an_earlier_rollout_and_evicted_ones_are_not_waited_for():
    evicted = pod("evicted")
    evicted["status"]["phase"] = "Failed"
    timeline = Timeline("now")
    timeline.replace([pod("a"), pod("leftover", deleted=True), evicted], 0)
    timeline.update(pod("leftover", deleted=True), 1)
    assert ([life.name for life in timeline.old], timeline.leftovers) == (["a"], {"leftover": 30})
    timeline.replace([evicted], 2)  # both went while the watch was broken
    assert (timeline.old[0].gone, timeline.old[0].exit_known, timeline.leftovers) == (2, False, {})


@pytest.mark.parametrize(
    ("strategy", "words"),
    [({"type": "OnDelete"}, "OnDelete"), ({"rollingUpdate": {"partition": 1}}, "partition")],
)
def test_a_restart_that_would_spare_pods_is_refused(strategy, words):
    document = {"spec": {"replicas": 2, "updateStrategy": strategy}}
    assert words in Workload("StatefulSet", document).obstacle


@pytest.mark.parametrize(
    ("spec", "outage"),
    [
        ({"replicas": 3, "strategy": {"type": "Recreate"}}, True),
        ({"replicas": 1, "updateStrategy": {"rollingUpdate": {"partition": 0}}}, True),
        ({"replicas": 1, "strategy": {"rollingUpdate": {"maxSurge": "25%"}}}, False),
    ],
)
def test_a_certain_outage_is_foreseen(spec, outage):
    assert Workload("Deployment", {"spec": spec}).goes_down == outage


def test_kinds_are_spelled_as_in_kubectl():
    kinds = [parse_target(f"{x}/a.b") for x in ("Deployment.apps", "sts", "daemonsets.v1.apps")]
    assert kinds == [("Deployment", "a.b"), ("StatefulSet", "a.b"), ("DaemonSet", "a.b")]
