"""What is particular to the Node agent."""

import signal
import time

import pytest

from agents.samples import Server, ask, cases, incoming, node_sample
from support.programs import need
from support.runtimes import APPS, node, node_app

VERSIONS = cases({"node": None}, {"node18": "18", "node26": "26"})


@pytest.fixture
def pod(new_pod):
    return new_pod("node")


def start_as_pid_1(pod, way, version=None, **options):
    env = {"NODE_PATH": node_app("neighbours") / "node_modules"} if "signal-exit" in way else {}
    command = [node(version), APPS / "node/signals.cjs", way]
    app = pod.start(command, env=env, pid_1=True, **options)
    app.wait_log("ready")
    return app


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("way", "status", "said"),
    [
        ("none", 143, []),
        ("removed", 143, []),
        ("handler", 7, []),
        ("once", 7, []),
        ("raises", 143, ["cleaned up"]),
        ("signal-exit", 143, ["cleaned up"]),
        ("once-beside-signal-exit", 7, ["cleaned up"]),
    ],
)
def test_sigterm_for_pid_1(pod, version, way, status, said):
    app = start_as_pid_1(pod, way, version)
    app.signal()
    assert app.wait() == status
    assert app.log.splitlines() == ["0 listeners, emit false", "ready", *said]


def test_without_the_agent_pid_1_ignores_sigterm(pod):
    app = start_as_pid_1(pod, "none", agent=False)
    app.signal()
    time.sleep(0.3)
    assert app.popen.poll() is None


def test_any_other_process_still_dies_of_the_signal_itself(pod):
    app = pod.start([node(), APPS / "node/signals.cjs", "none"])
    app.wait_log("ready")
    app.signal()
    assert app.wait() == -signal.SIGTERM


@pytest.mark.parametrize("version", cases({"node18": "18"}, {"node26": "26"}))
def test_idle_connections_do_not_hold_the_apps_own_close(pod, version):
    app = pod.serve(node_sample("closing", version))
    ask(pod.connect(app), "/")
    pod.connect(app)
    assert pod.hook(app, delay=0.3).wait() == 0
    app.signal()
    assert app.wait() == 0


@pytest.mark.parametrize("version", VERSIONS)
def test_a_body_that_is_read_after_the_answer_arrives_whole(pod, version):
    app = pod.serve(node_sample("http", version))
    pod.paused_hook(app)
    connection = pod.connect(app)
    connection.request("POST", "/accepted", bytes(8 << 20))
    assert connection.getresponse().will_close
    app.wait_log(f"stored {8 << 20}")


def test_early_hints_and_pipelined_requests_do_not_end_the_connection(pod):
    app = pod.serve(node_sample("http"))
    pod.paused_hook(app)
    connection = pod.connect(app)
    requests = (f"GET {path} HTTP/1.1\r\nHost: a\r\n\r\n" for path in ("/work", "/hints"))
    connection.sock.sendall("".join(requests).encode())
    with incoming(connection) as answers:
        heads = answers.read().split(b"HTTP/1.1 ")[1:]
    closes = [(head[:3], b"Connection: close" in head) for head in heads]
    assert closes == [(b"200", False), (b"103", False), (b"200", True)]


def test_the_watcher_keeps_no_process_alive(pod):
    script = "const s = require('http').createServer().listen(0, '127.0.0.1', () => s.close())"
    assert pod.output([node(), "-e", script]) == ""


def test_other_processes_print_nothing_and_write_nothing_while_the_hook_runs(pod):
    app = pod.start(["sleep", "600"])
    pod.hook(app, delay=600)
    tcp = "require('net').createServer().listen(0, '127.0.0.1').unref(); setTimeout(() => {}, 300)"
    assert pod.output([node(), "-e", f"require('http').createServer(); {tcp}"]) == ""
    version = [need("npm"), "--version"]
    assert pod.output(version) == pod.output(version, agent=False)
    assert {path.stem for path in pod.volume.state.iterdir()} == {"order"}


def with_options(pod, theirs):
    return {"NODE_OPTIONS": f"{pod.volume.env['NODE_OPTIONS']} {theirs}"}


@pytest.mark.parametrize("version", VERSIONS)
def test_the_apps_own_options_and_preloads_stay(pod, tmp_path, version):
    (tmp_path / "theirs.cjs").write_text("console.log('theirs')")
    env = with_options(pod, f"--require {tmp_path}/theirs.cjs --title=mine")
    assert pod.output([node(version), "-p", "process.title"], env=env) == "theirs\nmine\n"


@pytest.mark.parametrize("version", VERSIONS)
def test_a_child_can_add_options_after_an_unexpanded_reference(pod, version):
    script = """
        process.env.NODE_OPTIONS += " --title=child";
        child_process.execFileSync(process.execPath, ["-p", "process.title"], { stdio: "inherit" });
    """
    env = with_options(pod, "$(NODE_OPTIONS)")
    assert pod.output([node(version), "-e", script], env=env) == "child\n"


@pytest.mark.parametrize("version", VERSIONS)
def test_options_that_node_ignored_are_one_line(pod, version):
    env = with_options(pod, "$(NODE_OPTIONS) --title=mine")
    line, title = pod.output([node(version), "-p", "process.title"], env=env).splitlines()
    assert title != "mine"
    assert line.startswith("k8s-grace: Node ignored")
    assert line.endswith("""Set NODE_OPTIONS in the container's env, even to \"\"""")


def test_without_its_variable_the_agent_does_nothing(pod):
    env = with_options(pod, "$(NODE_OPTIONS)") | {"K8S_GRACE_AGENT_DIR": ""}
    printed = pod.output([node(), "-p", "process.env.NODE_OPTIONS"], env=env)
    assert printed == env["NODE_OPTIONS"] + "\n"


@pytest.mark.matrix
def test_an_old_node_starts_and_only_its_server_says_so(pod):
    assert pod.output([node("12"), "-p", "1"]) == "1\n"
    script = "const s = require('http').createServer().listen(0, '127.0.0.1', () => s.close())"
    said = pod.output([node("12"), "-e", script])
    assert said == "k8s-grace: the agent is off: it needs Node 18 or later\n"


@pytest.mark.matrix
@pytest.mark.parametrize("order", ["{ours} {theirs}", "{theirs} {ours}"], ids=["first", "last"])
def test_opentelemetry_and_the_agent_both_load(pod, order):
    options = order.format(ours=pod.volume.env["NODE_OPTIONS"], theirs="--require ./tracing.cjs")
    app = pod.serve(Server("node", "server.js", "26", "traced"), env={"NODE_OPTIONS": options})
    pod.paused_hook(app)
    response = ask(pod.connect(app), "/")
    assert (response.body, response.will_close) == (b"true", True)


def test_an_unknown_version_is_one_line(pod):
    script = """
        delete http.OutgoingMessage.prototype._storeHeader;
        for (const s of [http.createServer(), http.createServer()])
          s.listen(0, "127.0.0.1", () => s.close());
    """
    (line,) = pod.output([node(), "-e", script]).splitlines()
    assert line.startswith("k8s-grace: the agent is off: it does not know the HTTP server of Node")


@pytest.mark.matrix
def test_under_the_permission_model_the_agent_needs_its_volume(pod):
    def serve(*allowed):
        flags = [f"--allow-fs-{kind}={path}" for kind in ("read", "write") for path in allowed]
        flags += ["--permission", "--allow-net", "--no-warnings"]
        server = Server("node", f"{' '.join(flags)} server.js", "26", "express")
        return pod.serve(server)

    assert serve(node_app("express")).states == ["the agent is off"]
    app = serve(node_app("express"), pod.volume.path)
    pod.paused_hook(app)
    assert ask(pod.connect(app), "/ready").will_close
