"""Pods that crash, or are stuck in our init step. The tests play the kubelet."""

import time

from support.manifests import admit, pod
from support.status import stamp

AGENTS, INSPECTOR = "k8s-grace-agents", "k8s-grace-inspect-web"


def waiting(reason):
    return {"state": {"waiting": {"reason": reason}}}


def running(seconds):
    return {"state": {"running": {"startedAt": stamp(time.time() - seconds)}}}


def test_a_container_that_is_crashing_is_named_and_not_protected(stage, status):
    now = time.time()
    crash = {"exitCode": 1, "startedAt": stamp(now - 1200), "finishedAt": stamp(now - 1000)}
    crashed = {"lastState": {"terminated": crash}, "restartCount": 5}
    states = [
        crashed | waiting("CrashLoopBackOff"),
        {"state": {"terminated": crash}},
        crashed | running(1) | {"ready": True},
        crashed | running(900) | {"ready": True},
        running(1),
    ]
    _, _, pods = stage.deploy("web", *[admit(pod()).pod] * len(states))
    for item, state in zip(pods, states, strict=True):
        stage.report(item, "containerStatuses", web=state)
    answer = status(stage)
    assert (answer.code, answer.brief) == (1, {"web": "2/5 crashing"})
    assert "container web is crashing (it last exited, with 1)" in answer.message("web")
    assert answer.message("web").endswith("Pods: web-0, web-1, web-2")


def test_a_pod_that_is_stuck_in_our_init_step_is_named(stage, status):
    def pending(name, step, state, **more):
        item = admit(pod(annotations={"k8s-grace/agent": "auto", **more})).pod
        stage.report(
            stage.run(item, name, phase="Pending"), "initContainerStatuses", **{step: state}
        )

    pending("starting", AGENTS, waiting("PodInitializing"))
    pending("looking", INSPECTOR, running(0))
    pending("theirs", INSPECTOR, waiting("ImagePullBackOff"))
    absent = {"reason": "CreateContainerConfigError", "message": 'secret "db" not found'}
    pending("secret", INSPECTOR, {"state": {"waiting": absent}})
    answer = status(stage)
    named = {"theirs": "0/0 app-image-not-pulled", "secret": "0/0 app-misconfigured"}
    assert (answer.code, answer.brief) == (0, named)
    assert 'secret "db" not found' in answer.message("secret")
    assert "the app's own image: shop/web:1.0 cannot be pulled" in answer.message("theirs")

    pending("ours", AGENTS, waiting("ErrImagePull"), **{"k8s-grace/warm-up": "GET /"})
    pending("fails", INSPECTOR, waiting("CrashLoopBackOff"))
    pending("hangs", INSPECTOR, running(600))
    answer = status(stage)
    assert answer.code == 1
    assert {answer.brief[name] for name in ("ours", "fails", "hangs")} == {"0/1 stuck-in-init"}
    assert "agents' image registry.example.com/agents:1 cannot be pulled" in answer.message("ours")
    assert "agent: none and removing k8s-grace/warm-up" in answer.message("ours")
