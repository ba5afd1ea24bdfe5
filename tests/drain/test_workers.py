"""Several workers are one instance."""

import os
import signal

import pytest

from drain.processes import Load, fetch
from support.programs import wait_for

both_supervisors = pytest.mark.parametrize("server", ["workers", "gunicorn"])


def checks(app):
    return {app.status() for _ in range(20)}


@both_supervisors
def test_an_order_to_either_worker_holds_for_both_and_one_registers(sample, server):
    app = sample(server)
    # One worker may answer 200 a tick before the other, which keeps the registries, has looked.
    # A `down` within that tick rightly leaves nothing to register or deregister.
    app.wait_event("register")
    for route, code in (("down", 404), ("on", 200), ("down", 404), ("on", 200)):
        assert app.order(route) == 200
        assert checks(app) == {code}
    registry_calls = [event for event in app.events if event.endswith("register")]
    assert registry_calls == ["register", "deregister"] * 2 + ["register"]
    assert len({*app.pids("register"), *app.pids("beat"), *app.pids("deregister")}) == 1

    # Down outlives the worker that deregistered.
    killed = app.pids("register")[0]
    app.order("down")
    os.kill(killed, signal.SIGKILL)
    app.wait_event("startup", 3)
    assert checks(app) == {404}
    assert app.order("on") == 200
    assert app.pids("register")[-1] in set(app.pids("startup")) - {killed}


def test_another_worker_takes_over_when_the_one_that_registered_is_killed(sample):
    app = sample("gunicorn")
    app.wait_event("register")
    os.kill(app.pids("register")[0], signal.SIGKILL)
    app.wait_event("register", 2)
    assert len(set(app.pids("register"))) == 2
    assert checks(app) == {200}
    assert "deregister" not in app.events


@both_supervisors
def test_sigterm_for_one_worker_loses_nothing_and_leaves_the_instance_up(sample, server):
    app = sample(server, delay=1)
    app.wait_event("register")
    with Load(app.port) as load, Load(app.port, "/ops/v1/check", clients=1) as probe:
        os.kill(app.pids("register")[0], signal.SIGTERM)
        app.wait_event("register", 2)
        app.wait_event("startup", 3)
        load.wait_more()
    assert load.failures == probe.failures == []
    assert "deregister" not in app.events


@both_supervisors
def test_reloading_every_worker_loses_nothing(sample, server):
    app = sample(server, delay=2 if server == "gunicorn" else 0.2)
    with Load(app.port) as load:
        app.signal(signal.SIGHUP)
        app.wait_event("shutdown", 2)
        app.wait_status(200)
        load.wait_more()
    assert load.failures == []
    app.wait_until(lambda: app.pids("register")[-1] in app.pids("startup")[2:], "a new registrar")


def test_the_state_outlives_a_sole_worker_that_is_recycled(sample):
    arguments = ("-w", "1", "--max-requests", "10")
    app = sample("gunicorn", *arguments, wait_for_on=True, ready=False).wait_status(599)

    def recycle():
        before = len(app.pids("startup"))
        wait_for(lambda: app.status() and len(app.pids("startup")) > before, "a new worker")

    assert app.order("on") == 200
    recycle()
    assert app.status() == 200
    assert "closed" in app.events
    assert "deregister" not in app.events
    assert app.order("down") == 200
    recycle()
    assert app.status() == 404


def test_a_replacement_worker_takes_no_traffic_until_it_is_warm(sample):
    app = sample("gunicorn")
    killed, survivor = app.pids("startup")
    app.flag("cold").touch()
    os.kill(killed, signal.SIGKILL)
    app.wait_log("Not ready")
    assert {fetch(app.port, "/work") for _ in range(10)} == {(200, str(survivor))}
    assert app.log.count("Application startup complete") == 2
    app.flag("cold").unlink()
    app.wait_log("Application startup complete", 3)


def test_neither_a_neighbour_nor_a_later_run_inherits_down(sample, tmp_path):
    first, neighbour = sample("workers"), sample("workers")
    assert first.order("down") == 200
    assert checks(neighbour) == {200}
    first.kill()
    wait_for(lambda: first.status() is None, "the port to close")
    assert checks(sample("workers", port=first.port)) == {200}
    (directory,) = (tmp_path / "tmp").glob("k8s-grace-*")
    assert directory.stat().st_mode & 0o777 == 0o700
    assert len(list(directory.iterdir())) == 2  # The dead run's file was swept.


def test_a_directory_that_others_can_write_to_is_not_used(sample, tmp_path):
    planted = tmp_path / "tmp" / f"k8s-grace-{os.geteuid()}"
    planted.mkdir()
    planted.chmod(0o777)
    app = sample("workers")
    assert app.order("down") == 200
    assert checks(app) == {404}
    assert list(planted.iterdir()) == []


def test_a_single_process_writes_no_file(sample, tmp_path):
    app = sample()
    assert app.order("down") == 200
    assert list((tmp_path / "tmp").iterdir()) == []


def test_it_warns_when_gunicorn_would_kill_it_in_mid_drain(sample):
    app = sample("gunicorn", "-w", "1", "--preload", delay=20, ready=False)
    app.wait_log("Set --graceful-timeout 40")
