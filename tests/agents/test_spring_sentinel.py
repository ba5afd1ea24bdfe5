"""The inbound gate of Sentinel's own library, under Spring Cloud Alibaba."""

import pytest

from support import spring
from support.agents import Volume
from support.spring import agent_lines, answer, hold, launch, post, ready

pytestmark = pytest.mark.matrix


@pytest.mark.parametrize("boot", [2, 3])
def test_the_gate_closes_to_new_requests_alone(run, leave, tmp_path, boot):
    volume = Volume(tmp_path, "java")
    guarded = spring.app("Guarded", "tomcat", "sentinel", boot=boot)
    java = spring.java_of(8) if boot == 2 else None
    patient = {"spring.mvc.async.request-timeout": "10m"}
    app = ready(launch(run, guarded, patient, volume.env, java=java))
    app.wait_log("rules loaded")
    checkout, checkout_gate = hold(app, "/checkout")
    resumed, resumed_gate = hold(app)

    hook = leave(volume, delay=600)
    app.wait_log("k8s-grace: leaving")
    assert answer(post(app)) == (200, True)
    hook.kill()

    hook = leave(volume, delay=0, drain=600)
    app.wait_log("k8s-grace: draining")
    assert answer(post(app)) == (429, True)

    # The app's list of system rules is what a dashboard or a writable data source would store.
    checkout_gate.touch()
    told = checkout.getresponse().read().decode()
    assert told == "qps 1000.0, ledger passed, forbidden blocked, bank passed, rpc passed"
    assert answer(post(app)) == (429, True)  # The checkout has reloaded the rules.

    resumed_gate.touch()  # Spring MVC takes an async request through Sentinel a second time.
    assert answer(resumed) == (200, True)
    assert hook.wait() == 0
    assert not [line for line in agent_lines(app) if line.startswith("cannot")]
    assert not (app.directory / "stored-rules").exists()


def test_the_gate_closes_under_webflux(run, leave, tmp_path):
    volume = Volume(tmp_path, "java")
    # On Boot 3, Sentinel 1.8.9's own answer to any block calls a method that Spring 6 removed.
    app = ready(launch(run, spring.app("Service", "netty", "sentinel", boot=2), env=volume.env))
    held, gate = hold(app)
    hook = leave(volume, delay=0, drain=600)
    app.wait_log("k8s-grace: draining")
    assert answer(post(app)) == (429, True)
    gate.touch()
    assert (answer(held), hook.wait()) == ((200, True), 0)
