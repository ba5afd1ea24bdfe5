"""How the Node agent loads, fails and ends a process. Traffic is in against_a_sleep/."""

import http.server
import os
import signal
import socket
import threading
import time
from contextlib import ExitStack

import pytest

from agents.samples import cases
from drain.processes import Load
from k8s_grace_engine.base.settings import Settings
from support.kubelet import Pod, later
from support.programs import free_port, need, wait_for
from support.runtimes import APPS, QUIET_NODE, node, node_app, node_routes

STATE = "/k8s-grace/state/web"
# No delay is stated, so the hook leaves a process behind that ends the container if it is overdue.
BRIEF = {"flags": Settings(delay=1, drain=1, margin=4), "settings": {}, "grace": 1}
LONG = {"settings": {"delay": 60}}
LISTENS = "for (const s of [0, 0].map(() => http.createServer())) s.listen(0, '127.0.0.1').unref()"


def printed(command, agent="node", **options):
    with Pod(command, agent, ready=False, **options) as pod:
        assert pod.wait() == 0
        return pod.log


def app_lines(pod):
    return [line for line in pod.log.splitlines() if not line.startswith("k8s-grace: ")]


def states(pod):
    return [line.partition(":")[0] for line in pod.lines]


@pytest.fixture
def slow_url():
    class Slow(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            time.sleep(2.5)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"


# For each way of signals.cjs: the exit code, and what the app prints.
COMMON = {"none": (143, []), "handler": (7, []), "signal-exit": (143, ["finished"])}
RARE = {
    "removed": (143, []),
    "raises": (143, ["finished"]),
    "once-beside-signal-exit": (7, ["finished"]),
    "child": (143, ["finished"]),
    "batch": (143, ["finished"]),
    "flushes": (143, ["finished"]),
    "call": (143, ["finished"]),
    "interval": (137, []),
}


@pytest.mark.parametrize("case", cases({"node": (None, COMMON)}, {"node26": ("26", COMMON | RARE)}))
def test_pid_1_exits_on_sigterm_only_when_it_is_done(case, slow_url):
    version, right = case
    env = {"NODE_PATH": node_app("neighbours") / "node_modules", "SLOW": slow_url}

    def stop(way):
        with Pod([node(version), APPS / "node/signals.cjs", way], "node", env=env, **BRIEF) as pod:
            pod.get()
            return pod.delete().result().status, app_lines(pod)

    stops = {way: later(lambda way=way: stop(way)) for way in right}
    assert {way: future.result() for way, future in stops.items()} == right


def test_sigterm_with_no_hook_does_what_it_would_without_the_agent():
    with Pod(agent="node", **node_routes("http")) as pod:
        pod.signal()
        time.sleep(0.3)
        assert pod.get("/work").text == "done"


def test_any_other_process_still_dies_of_the_signal_itself():
    routes = node_routes("http")
    routes["command"] = ["sh", "-c", '"$@" & echo $! > pid; wait $!', "sh", *routes["command"]]
    with Pod(agent="node", **routes, **LONG) as pod:
        assert pod.retires("/after?ms=60000")
        pod.exec(["sh", "-c", "kill $(cat pid)"])
        assert pod.wait(10) == 128 + signal.SIGTERM


def test_processes_with_no_server_print_nothing_and_write_nothing_while_the_hook_runs():
    tcp = "net.createServer().listen(0, '127.0.0.1').unref(); setTimeout(() => {}, 300)"
    with Pod([node(), "-e", "setTimeout(() => {}, 60000)"], "node", ready=False, **LONG) as pod:
        pod.delete()
        wait_for((pod.path(STATE) / "order").exists, "the hook")
        ended = pod.exec([node(), "-e", f"http.createServer(); {tcp}"])
        assert (ended.returncode, ended.stdout, ended.stderr, pod.log) == (0, "", "", "")
        assert not [*pod.path(STATE).glob("report*"), *pod.path(STATE).glob("said*")]


@pytest.mark.parametrize("theirs", [None, "--require ./theirs.cjs  --title=mine"])
def test_the_app_and_its_children_see_their_own_options_and_have_the_agent(theirs):
    script = """
        const loaded = Object.keys(require.cache).some((name) => name.endsWith("/agent.cjs"));
        console.log(loaded, process.env.NODE_OPTIONS, process.title === "mine");
        if (!process.send) require("child_process").fork(__filename);
    """
    files = {"main.js": script, "theirs.cjs": ""}
    env = {"NODE_OPTIONS": theirs} if theirs else {}
    line = f"true {theirs} true\n" if theirs else "true undefined false\n"
    assert printed([node(), "main.js"], files=files, image_env=env) == 2 * line


@pytest.mark.matrix
def test_an_old_node_starts_and_only_its_server_says_so():
    assert printed([node("12"), "-p", "process.env.NODE_OPTIONS"]) == "undefined\n"
    said = printed([node("12"), "-e", LISTENS])
    assert said == "k8s-grace: the agent is off: it needs Node 18 or later\n"


def test_an_unknown_version_is_one_line():
    script = f"delete http.OutgoingMessage.prototype._storeHeader; {LISTENS}"
    (line,) = printed([node(), "-e", script]).splitlines()
    assert line.startswith("k8s-grace: the agent is off: it does not know the HTTP server of Node")


def test_an_agent_that_fails_says_one_line_and_the_app_serves_on():
    with Pod(agent="node", **node_routes("http")) as pod:
        pod.path(STATE).mkdir(exist_ok=True)
        (pod.path(STATE) / "order").write_text("resting\n")
        pod.wait_log("cannot read the order")
        assert not pod.get("/work").will_close
        for name in "servers.cjs", "start.cjs":
            pod.path(f"/k8s-grace/node/{name}").unlink()
            pod.path(f"/k8s-grace/node/{name}").write_text("not ( a program")
            pod.restart()
            assert pod.get("/work").text == "done"
        assert states(pod) == ["the agent is off"] * 3


def test_a_container_that_restarts_after_its_hook_comes_back_serving():
    with Pod(agent="node", **node_routes("http"), **LONG) as pod:
        stop = pod.delete()
        pod.wait_log("leaving")
        pod.kill()  # It leaves `leaving` behind.
        stop.result()
        pod.restart()
        time.sleep(0.3)  # Three looks.
        assert not pod.get("/work").will_close
        pod.delete()
        pod.wait_until(lambda: pod.get("/work").will_close, "the second hook")


@pytest.mark.matrix
@pytest.mark.parametrize("kind", ["cluster", "threads"])
def test_each_worker_reports_also_one_that_starts_during_the_delay(kind):
    def reporters():
        return sorted(int(path.suffix[1:]) for path in pod.path(STATE).glob("report.*[0-9]"))

    with Pod(agent="node", **node_routes(kind), **LONG) as pod:
        assert pod.retires("/work")
        if kind == "cluster":
            wait_for(lambda: len(reporters()) == 2, "both workers")
            pod.exec(["sh", "-c", f"kill -9 {reporters()[0]}"])
            wait_for(lambda: len(reporters()) == 3, "the new worker")
        assert all(pod.get("/work").will_close for _ in range(6))
        assert (states(pod), 1 in reporters()) == (["leaving"], False)


@pytest.mark.matrix
def test_the_agent_outlives_a_shortage_of_file_descriptors():
    routes = node_routes("http")
    routes["command"][:0] = ["prlimit", "--nofile=64"]
    with Pod(agent="node", **routes) as pod:
        with ExitStack() as crowd:
            for _ in range(64):
                crowd.enter_context(socket.create_connection(("127.0.0.1", pod.port)))
            wait_for(lambda: len(os.listdir(f"/proc/{pod.pid}/fd")) == 64, "the shortage")
            stop = pod.delete()
            time.sleep(0.5)
        assert (stop.result().status, states(pod)) == (143, ["leaving", "draining", "stopped"])


@pytest.mark.matrix
def test_sockets_that_are_handed_to_a_child_are_not_kept_or_counted():
    script = """
        const child = require("child_process").fork("child.js");
        const sockets = [];
        const server = require("http").createServer().listen(process.env.PORT, "127.0.0.1");
        server.pauseOnConnect = true;
        server.on("connection", (socket) => {
          gc();
          child.send(sockets.filter((each) => each.deref()).length, socket);
          sockets.push(new WeakRef(socket));
        });
    """
    child = (
        """process.on("message", (kept, socket) => socket.on("error", () => {}).end(`${kept}`))"""
    )
    files = {"main.js": script, "child.js": child}
    with Pod([node(), "--expose-gc", "main.js"], "node", files=files, **LONG) as pod:
        for _ in range(100):
            with socket.create_connection(("127.0.0.1", pod.port), timeout=30) as sock:
                kept = int(sock.recv(10))
        assert kept < 70
        pod.delete()
        pod.wait_log("leaving")
        assert "ports=" in (pod.path(STATE) / "report.1").read_text().split()


NEXT = "node_modules/next/dist/bin/next start --hostname 127.0.0.1 --port @PORT"


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("app", "version", "command"),
    [("express", None, None), ("fastify", "26", "server.js"), ("next", "26", NEXT)],
    ids=["express-under-npm", "fastify", "next"],
)
def test_a_framework_loses_no_request_under_load(app, version, command):
    words = [node(version), *command.split()] if command else [need("npm"), "start"]
    with (
        Pod(words, "node", cwd=node_app(app), image_env=QUIET_NODE) as pod,
        Pod(**node_routes("http")) as new,
        Load(pod.port) as load,
    ):
        stop = pod.delete()
        pod.wait_log("leaving")
        load.port = new.port
        assert stop.result().status != 137
        load.wait_more()
        assert (load.failures, states(pod)) == ([], ["leaving", "draining", "stopped"])


@pytest.mark.matrix
@pytest.mark.parametrize("theirs", ["--require ./tracing.cjs", "--require dd-trace/init"])
def test_a_tracer_and_the_agent_both_load_in_either_order(theirs):
    env = {
        "DD_TRACE_AGENT_URL": f"http://127.0.0.1:{free_port()}",
        "DD_INSTRUMENTATION_TELEMETRY_ENABLED": "false",
        "DD_REMOTE_CONFIGURATION_ENABLED": "false",
        "DD_CRASHTRACKING_ENABLED": "false",
        "DD_TRACE_STARTUP_LOGS": "false",
    }
    ours = "--require=/k8s-grace/node/agent.cjs"

    def run(options, before=()):
        variables = env | {"NODE_OPTIONS": options}
        command = [*before, node("26"), "server.js"]
        with Pod(command, "node", cwd=node_app("traced"), env=variables) as pod:
            stop = pod.delete()
            pod.wait_log("leaving")
            response = pod.get()
            return response.text, response.will_close, stop.result().status

    # An injector that is preloaded too may put its option before ours.
    after = later(lambda: run(theirs))
    before = later(lambda: run(f"{theirs} {ours}", before=["env", "-u", "LD_PRELOAD"]))
    assert after.result() == before.result() == (f"true {theirs}", True, 143)
