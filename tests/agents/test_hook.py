"""The hook by itself: with no agent, and with a test that plays one."""

import os
import re
import stat
import subprocess
import time

import pytest

from support.agents import Volume, image_files
from support.programs import wait_for


@pytest.fixture
def volume(tmp_path):
    return Volume(tmp_path, "node")


def order(volume):
    path = volume.state / "order"
    return path.read_text() if path.exists() else ""


def report(volume, pid, text):
    (volume.state / "draft").write_text(text)
    (volume.state / "draft").rename(volume.state / f"report.{pid}")


def answer(volume, pid):
    wait_for(lambda: order(volume), "the first order")
    report(volume, pid, "state=draining busy=1")
    (volume.state / "said.leaving").touch()


@pytest.mark.parametrize("directory", [None, "", "/proc/no-such-place"])
def test_it_waits_the_delay_and_says_why_if_no_agent_can_answer(volume, leave, directory):
    began = time.monotonic()
    hook = leave(volume, 1, 600, **{} if directory is None else {"K8S_GRACE_AGENT_DIR": directory})
    assert hook.wait() == 0
    assert time.monotonic() - began >= 1
    (line,) = hook.log.splitlines()
    assert ("no agent answered" if directory is None else "cannot reach the agent") in line


def test_it_returns_when_the_last_busy_process_is_done(volume, leave):
    hook = leave(volume, 2, 600)
    answer(volume, os.getpid())
    wait_for(lambda: order(volume).startswith("draining"), "the drain")
    seen = order(volume)
    wait_for(lambda: order(volume) != seen, "the next beat")
    assert hook.popen.poll() is None
    report(volume, os.getpid(), "state=draining busy=0")
    assert (hook.wait(), hook.log) == (0, "")
    assert " stopped: " in order(volume)
    assert re.match(
        r"k8s-grace: .* agent=answered waited=\S+ in-flight=0", volume.message.read_text()
    )


def test_it_gives_up_after_the_drain(volume, leave):
    hook = leave(volume, 2, 0.2)
    answer(volume, os.getpid())
    assert hook.wait() == 0
    assert "still in flight after 0.2 s" in order(volume)
    assert " in-flight=1" in volume.message.read_text()


def test_it_leaves_the_apps_own_termination_message_alone(volume, leave):
    volume.message.write_text("the app's own")
    assert leave(volume, 0).wait() == 0
    assert volume.message.read_text() == "the app's own"


def test_it_does_not_wait_for_a_process_that_died_busy(volume, leave):
    with subprocess.Popen(["true"]) as zombie:
        hook = leave(volume, 2, 600)
        answer(volume, zombie.pid)
        assert hook.wait() == 0


def test_it_forgets_the_answers_from_before_a_restart(volume, leave):
    for name in (f"report.{os.getpid()}", "said.leaving"):
        (volume.state / name).touch()
    hook = leave(volume, 0, 600)
    assert hook.wait() == 0 and "no agent answered" in hook.log


@pytest.mark.parametrize(("own", "seconds"), [("", 30), ("45", 45), ("1", 20)])
def test_the_apps_own_delay_wins_but_not_over_the_sleep_that_was_replaced(
    volume, run, own, seconds
):
    run([*volume.hook_command(30, 15), "--at-least=20"], env=volume.env | {"K8S_GRACE_DELAY": own})
    assert f"serving on for {seconds} s" in wait_for(lambda: order(volume), "the first order")


def test_installing_again_works_and_any_user_may_read_whatever_the_umask(tmp_path):
    volume = Volume(tmp_path, "python")
    subprocess.run([tmp_path / "image/hook", "install", volume.path], umask=0o077, check=True)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in volume.path.rglob("*")}
    assert (modes.pop("state"), modes.pop("app")) == (0o777, 0o777)
    assert "sitecustomize.py" in modes and set(modes.values()) == {0o555, 0o644, 0o755}


@pytest.mark.matrix
@pytest.mark.parametrize(("architecture", "machine"), [("amd64", "X86-64"), ("arm64", "AArch64")])
def test_the_hook_is_static_and_the_image_small(architecture, machine):
    files = image_files("auto", architecture=architecture)
    hook = files["hook"]
    headers = subprocess.check_output(["readelf", "--file-header", "--segments", hook], text=True)
    assert machine in headers and "INTERP" not in headers
    assert sum(path.stat().st_size for path in files.values()) < 10_000_000
