"""`status --watch` on a real API server. tests/e2e has a real kubelet in the tests' place."""

import re
import signal
import socket
import subprocess
import time

from k8s_grace_status import metrics
from k8s_grace_status.outcomes import Outcome
from k8s_grace_status.owners import WorkloadName
from support.manifests import admit, container, pod, run
from support.programs import need, wait_for
from support.status import stamp, watching

INJECTED = admit(pod()).pod
OPAQUE = pod(container(lifecycle=run("/stop")))
STOPS = "k8s_grace_pod_stops_total"


def flags(server, stage, *more):
    return "--kubeconfig", server.kubeconfig, "-n", stage.namespace, "--json", *more


def brief(stops):
    return sorted((x["pod"], x["outcome"], x["seconds"]) for x in stops)


def test_each_stop_gets_one_line_with_what_the_api_shows(server, stage, tmp_path):
    ends = {
        "clean": ({"code": 0, "after": 11}, "clean"),
        "jvm": ({"code": 143}, "clean"),
        "hook": ({"after": 0}, "hook-failed"),
        "old-hook": ({}, "clean"),
        "killed": ({"code": 137, "after": 40}, "killed"),
        "hook-and-killed": ({"code": 137, "after": 41}, "killed"),
        "killed-early": ({"code": 137, "after": 20}, "error"),
        "oom": ({"code": 137, "after": 40, "reason": "OOMKilled"}, "error"),
        "crashed": ({"code": 1}, "error"),
        "too-soon": ({"after": 1}, "unknown"),
    }
    pods = {x: stage.bare(x, INJECTED) for x in (*ends, "lost", "forced", "evicted", "done", "was")}
    pending = stage.run(pod(), "pending", phase="Pending")
    stage.stop(pods["was"], remove=False)
    stage.fail_hook(pods["old-hook"], ago=600)
    with watching(tmp_path, *flags(server, stage, "-l", "app=web")) as watcher:
        stage.delete(pods["was"], gracePeriodSeconds=0)
        stage.patch(stage.bare("relabelled"), {"metadata": {"labels": {"app": "other"}}})
        stage.stop(pending, 137, reason="ContainerStatusUnknown")
        stage.end(pods["done"], {"exitCode": 0, "finishedAt": stamp(time.time())})
        stage.end(pods["evicted"], {"exitCode": 137}, reason="Evicted")
        stage.delete(pods["done"]), stage.delete(pods["evicted"])
        stage.delete(pods["forced"], gracePeriodSeconds=0)
        stage.stop(pods["lost"], 137, 40, "ContainerStatusUnknown")
        for name, (end, _) in ends.items():
            stage.stop(pods[name], **end)
            if name.startswith("hook"):
                stage.fail_hook(pods[name])  # after the Pod has gone
        stops = watcher.stops(len(ends) + 3)
        watcher.process.terminate()
        assert watcher.process.wait() == 0 and watcher.stops() == stops
    expected = [(name, outcome, end.get("after", 10)) for name, (end, outcome) in ends.items()]
    expected += [(name, "unknown", None) for name in ("lost", "forced")]
    expected += [("evicted", "killed", None)]
    assert brief(stops) == sorted(expected)
    said = {x["pod"]: x["message"] for x in stops}
    assert re.search("SIGKILL .* 40 s; the preStop hook of web failed", said["hook-and-killed"])
    assert "Evicted" in said["evicted"] and said["clean"] == ""


def test_what_an_agents_hook_saw_and_a_node_that_went(server, stage, tmp_path):
    node, aside = "k8s-grace: runtime=node", 'agent=aside reason="too old" mend="use Node 18"'
    ends = {
        "drained": (
            f"{node} agent=answered waited=10.3 in-flight=0 last-request=4.2 new=1",
            11,
            "clean",
        ),
        "ran-out": (f"{node} agent=answered waited=25.0 in-flight=2", 25, "drain-ran-out"),
        "silent": (f'{node} agent=silent waited=10.0 reason="no answer"', 10, "no-agent"),
        "aside": (f"{node} waited=10.0 {aside}", 10, "no-agent"),
        "go": ("k8s-grace: runtime=none waited=10.0", 10, "clean"),
        "own-message": ("k8s-grace: it's the app's\nbye", 11, "clean"),
        "own-and-slow": ("bye", 26, "unknown"),
        "own-and-aside": ("bye", 10, "no-agent"),
        # The grace period is 150 s, and the hook ends the container after 40 s and what it added.
        "overdue": (f"{node} agent=answered waited=10.3 in-flight=0", 40, "killed"),
        "overdue-static": ("k8s-grace: runtime=none waited=10.0", 40, "killed"),
        "sigint-after-a-long-wait": (f"{node} agent=answered waited=95.3 in-flight=0", 96, "clean"),
    }
    codes = {"overdue": 137, "overdue-static": 130, "sigint-after-a-long-wait": 130}
    auto = admit(pod(annotations={"k8s-grace/agent": "auto"})).pod
    pods = {name: stage.bare(name, auto) for name in (*ends, "orphan")}
    stage.inspect(pods["own-and-aside"], f"runtime=node {aside}")
    with watching(tmp_path, *flags(server, stage)) as watcher:
        for name, (message, after, _) in ends.items():
            stage.stop(pods[name], codes.get(name, 0), after, message=message)
        # As the garbage collector does for a Pod whose Node has been deleted.
        condition = {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}
        gone = {"status": {"phase": "Failed", "conditions": [condition]}}
        stage.patch(pods["orphan"], gone, "/status")
        stage.delete(pods["orphan"], gracePeriodSeconds=0)
        stops = {x["pod"]: x for x in watcher.stops(len(pods))}
    expected = {name: outcome for name, (*_, outcome) in ends.items()} | {"orphan": "killed"}
    assert {name: x["outcome"] for name, x in stops.items()} == expected
    assert stops["orphan"]["message"] == "it went with its node, orphan"
    assert "last request came after 4.2 s" in stops["drained"]["message"]
    assert "left no report" in stops["own-message"]["message"]
    assert "still had 2 in flight after 25 s" in stops["ran-out"]["message"]
    assert stops["aside"]["message"] == stops["own-and-aside"]["message"]
    assert stops["aside"]["message"].endswith("stood aside: too old: use Node 18")
    (hook,) = stops["drained"]["hooks"]
    assert (hook["waited"], hook["inFlight"], hook["lastRequest"]) == (10.3, 0, 4.2)


def test_a_hook_that_outlasts_the_grace_period_is_not_clean(server, stage, tmp_path):
    slow = stage.bare("slow", pod(container(lifecycle=run("sleep", "60"))))
    with watching(tmp_path, *flags(server, stage)) as watcher:
        stage.stop(slow, after=30)
        assert brief(watcher.stops(1)) == [("slow", "hook-failed", 30)]


def test_without_events_it_does_not_call_a_hook_clean(server, stage, account, tmp_path):
    pods = [stage.bare("opaque", OPAQUE), stage.bare("slept", INJECTED)]
    few = account(stage, "pods")
    with watching(tmp_path, "--kubeconfig", few, "-n", stage.namespace) as watcher:
        for item in pods:
            stage.stop(item)
        wait_for(lambda: len(watcher.lines()) == 2, "two lines")
    assert [line.split()[1:6] for line in watcher.lines()] == [
        ["unknown", "10s", stage.namespace, "pod/opaque", "opaque"],
        ["clean", "10s", stage.namespace, "pod/slept", "slept"],
    ]
    assert watcher.said.count("cannot list events") == 1


def test_metrics_follow_workloads_and_go_with_them(server, stage, tmp_path):
    top, middle, pods = stage.deploy("web", INJECTED, INJECTED, pod())
    stage.deploy("other", pod(labels={"k8s-grace/inject": "false"}))
    with watching(tmp_path, *flags(server, stage, "--metrics-port=0")) as watcher:

        def gauge(name):
            return watcher.series(f"k8s_grace_{name}", "workload")

        assert gauge("pods") == {"web": 3, "other": 1}
        assert gauge("protected_pods") == {"web": 2, "other": 0}
        assert gauge("opted_out_pods") == {"web": 0, "other": 1}
        assert set(watcher.series(STOPS, "outcome", workload="web").values()) == {0}
        stage.stop(pods[0], 137, 40)
        watcher.stops(1)
        assert watcher.series(STOPS, "workload", outcome="killed") == {"web": 1, "other": 0}
        wait_for(lambda: gauge("protected_pods")["web"] == 1, "the gauge")
        check = [need("promtool", "prometheus"), "check", "metrics"]
        subprocess.run(check, input=watcher.scrape(), text=True, check=True)

        stage.delete(top), stage.delete(middle)
        for item in pods[1:]:
            stage.stop(item)
        assert {(x["kind"], x["name"]) for x in watcher.stops(3)} == {("Deployment", "web")}
        wait_for(lambda: gauge("pods") == {"other": 1}, "its gauges to go")
        assert watcher.series(STOPS, "workload", outcome="clean") == {"web": 2, "other": 0}
        assert watcher.series("k8s_grace_pod_stop_seconds_count", "outcome")["clean"] == 2


def test_the_stops_of_a_workload_that_has_gone_are_dropped_in_time(monkeypatch):
    kept = metrics.Metrics()
    kept.count(WorkloadName("shop", "Deployment", "web"), Outcome("killed", 40, ""))
    labels = {"namespace": "shop", "kind": "Deployment", "workload": "web", "outcome": "killed"}
    counted = time.monotonic()
    for later, count in (590, 1), (610, None):
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda later=later: counted + later)
            kept.update([], lambda _: False)
        assert kept.registry.get_sample_value(STOPS, labels) == count


def test_it_survives_a_restart_and_an_expired_watch_and_counts_nothing_twice(
    server, new_stage, tmp_path
):
    stage, later = new_stage(), new_stage()
    _, _, pods = stage.deploy("web", *[INJECTED] * 5)
    _, _, others = later.deploy("web", *[INJECTED] * 3)
    (tmp_path / "b").mkdir()
    with (
        watching(tmp_path, *flags(server, stage, "--metrics-port=0")) as expiring,
        watching(tmp_path / "b", *flags(server, later)) as resuming,
    ):
        stage.stop(pods[0], remove=False), later.stop(others[0], remove=False)
        expiring.stops(1), resuming.stops(1)
        stage.delete(pods[2])
        # Frozen, so that each is certain to miss what follows.
        for watcher in expiring, resuming:
            watcher.process.send_signal(signal.SIGSTOP)
        server.restart()
        later.delete(others[0], gracePeriodSeconds=0)
        later.stop(others[1], 137, 40)
        resuming.process.send_signal(signal.SIGCONT)
        assert brief(resuming.stops(2)) == [("web-0", "clean", 10), ("web-1", "killed", 40)]
        assert "trying again" in resuming.said and "Watching pods again" in resuming.said

        stage.stop(pods[1])
        stage.fail_hook(pods[2])
        stage.stop(pods[2], after=0, remove=False)
        server.forget_history()
        expiring.process.send_signal(signal.SIGCONT)
        expiring.stops(3)
        for item in pods[0], pods[2]:
            stage.delete(item, gracePeriodSeconds=0)
        stage.stop(pods[3])
        assert brief(expiring.stops(4)) == [
            ("web-0", "clean", 10),
            ("web-1", "unknown", None),
            ("web-2", "hook-failed", 0),
            ("web-3", "clean", 10),
        ]
        assert sum(expiring.series(STOPS, "outcome").values()) == 4
        wait_for(lambda: all(expiring.series("k8s_grace_watch_up", "resource").values()), "watches")


def test_a_port_that_is_taken_is_named(status):
    with socket.create_server(("127.0.0.1", 0)) as held:
        answer = status(None, "--watch", f"--metrics-port={held.getsockname()[1]}")
    assert answer.code == 2 and "cannot serve metrics on 127.0.0.1" in answer.err
