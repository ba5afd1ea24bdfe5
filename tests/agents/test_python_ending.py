"""SIGTERM for a Python process, which the kernel drops if that is PID 1 and has no handler."""

import time

import pytest

from agents.against_a_sleep.http2 import Connection
from agents.python_servers import PythonPod, grpcio, program, uncounted
from agents.samples import cases
from k8s_grace_engine.base.settings import Settings
from support.kubelet import Pod
from support.runtimes import APPS

AT_EXIT = "atexit on MainThread"


def signals(way, version=None):
    return program(f"{APPS}/python/signals.py {way}", version)


@pytest.mark.parametrize(
    "case",
    cases(
        {
            "none": (signals("none"), 143, []),
            "restored": (signals("restored"), 143, []),
            "forks": (signals("forks"), 143, []),
            "handler": (signals("handler"), 7, []),
            "loop": (signals("loop"), 7, []),
            "raises": (signals("raises"), 143, ["cleaned up"]),
        },
        {f"python{v}": (signals("forks", v), 143, []) for v in ("3.9", "3.13")},
    ),
)
def test_an_idle_server_exits_at_once_and_runs_its_atexit_functions(case):
    server, status, said = case
    with PythonPod(server) as pod:
        pod.wait_log("serving")
        pod.signal()
        assert pod.wait() == status
        assert pod.log.split("serving\n")[1].splitlines() == [*said, AT_EXIT]


@pytest.mark.parametrize(
    "way", cases({"thread": "thread"}, {way: way for way in ("child", "alarm", "main_thread")})
)
def test_it_stays_until_its_work_is_done(way):
    with PythonPod(signals(way)) as pod:
        pod.wait_log("serving")
        pod.signal()
        time.sleep(0.6)
        pod.release()
        assert pod.wait() == 143
        assert pod.log.splitlines()[-2:] == ["finished", AT_EXIT]


@pytest.mark.parametrize(
    "name", cases({}, {name: name for name in ("flask", "django", "waitress")})
)
def test_a_stock_server_exits_once_its_last_caller_has_gone(name):
    with PythonPod(uncounted(name)) as pod:
        pod.get("/at-exit?mark=exited")
        slow = pod.connect()
        slow.sock.sendall(b"GET /work HTTP/1.0\r\n")
        pod.signal()
        time.sleep(0.6)
        slow.sock.sendall(b"\r\n")
        assert b"done" in slow.sock.makefile("rb").read()
        assert (pod.wait(), (pod.home / "exited").exists()) == (143, True)


def test_the_process_that_the_hook_leaves_behind_is_not_taken_for_work():
    with Pod(agent="python", settings={}, flags=Settings(delay=1), **signals("none")()) as pod:
        stop = pod.delete()
        assert (stop.result().status, pod.log.splitlines()[-1]) == (143, AT_EXIT)


@pytest.mark.matrix
def test_without_the_agent_pid_1_ignores_sigterm():
    with PythonPod(signals("none"), agent=None) as pod:
        pod.signal()
        time.sleep(0.6)
        assert pod.running


def test_any_other_process_dies_of_the_signal_itself():
    with PythonPod(signals("none")) as pod:
        script = "import os, signal, time; os.kill(os.getpid(), signal.SIGTERM); time.sleep(20)"
        status = pod.exec(["sh", "-c", '"$0" -c "$1"; echo $?', pod.app["command"][0], script])
        assert status.stdout == "143\n"


@pytest.mark.parametrize(
    "words",
    cases({"sync": "handler"}, {w: w for w in ("polls handler", "aio polls handler")}),
)
def test_a_grpc_app_lives_to_run_its_own_handler_though_its_server_was_stopped(words):
    with PythonPod(grpcio(words), delay=1) as pod:
        connection = Connection(pod.connect().sock)
        calls = [connection.call("/sample.Sample/Work", b"1800") for _ in range(3)]
        stop = pod.delete()
        report = {"state": "draining", "busy": "3", "ports": str(pod.port), "fixed": "1"}
        pod.wait_until(lambda: pod.reports == [report], "a report of the calls")
        assert connection.told_to_go.wait(30)
        assert {call.result(30)[1][-4:] for call in calls} == {b"done"}
        assert stop.result().status == 0
        assert "nothing is in flight" in pod.lines[-1]
        assert pod.log.splitlines()[-2:] == ["got SIGTERM", "cleaned up"]
