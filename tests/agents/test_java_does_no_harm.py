"""What the Java agent must not disturb. The app is Tomcat with no Spring, which starts quickly."""

import os
import signal
import subprocess
import time
from unittest.mock import ANY

import pytest

from agents.samples import Pod
from drain.processes import environment, fetch, replace_under_load
from support import spring
from support.agents import Volume
from support.programs import free_port
from support.spring import QUICK, agent_lines, answer, jdk, post, report

KEPT, RETIRED = (200, False), (200, True)


@pytest.fixture
def volume(tmp_path):
    return Volume(tmp_path, "java")


@pytest.fixture
def tomcat(run, volume):
    def start(main="Plain", under=(), **env):
        port, directory = free_port(), run.new_directory()
        command = [*under, *spring.app(main, "tomcat").command(), port]
        app = run(command, port, directory=directory, env=volume.env | env, cwd=directory)
        return app.wait_status(200, "/")

    return start


def execute(*command, cwd=None, **env):
    words = [str(word) for word in command]
    options = {"capture_output": True, "text": True, "timeout": 120}
    return subprocess.run(words, env=environment(**env), cwd=cwd, **options)


def compile_java(directory, **sources):
    for name, source in sources.items():
        (directory / f"{name}.java").write_text(source)
    files = [f"{name}.java" for name in sources]
    assert execute(jdk("javac"), "-d", ".", *files, cwd=directory).stderr == ""


def states(app):
    return [line.partition(":")[0] for line in agent_lines(app)]


def test_a_container_that_restarts_after_its_hook_serves_and_can_leave_again(tomcat, leave, volume):
    app = tomcat()
    assert leave(volume, delay=0.5).wait() == 0
    assert answer(post(app)) == RETIRED
    app.kill()

    app = tomcat()
    for _ in range(5):  # It reads the old order several times meanwhile.
        assert answer(post(app)) == KEPT
        time.sleep(0.1)
    assert agent_lines(app) == []
    assert leave(volume, delay=0.5).wait() == 0
    assert answer(post(app)) == RETIRED
    app.wait_log("k8s-grace: stopped")
    assert states(app) == ["leaving", "draining", "stopped"]


@pytest.mark.parametrize("agent", [True, pytest.param(False, marks=pytest.mark.matrix)])
def test_only_the_agent_saves_requests_under_a_shell_as_pid_1(run, agent):
    def start(pod, wrap=(), **options):
        port = free_port()
        return pod.start([*wrap, *spring.app("Plain", "tomcat").command(), port], port, **options)

    def stop(load):
        hook = pod.hook(old, delay=1)
        if agent:
            old.wait_log("k8s-grace: leaving")
        load.port = new.port
        assert hook.wait() == 0
        old.signal(signal.SIGKILL)  # The shell passes no SIGTERM on, so this is how it ends.

    pod = Pod(run, "java")
    new = start(pod, agent=False)
    old = start(pod, ["sh", "-c", '"$@"; echo ended', "sh"], agent=agent, pid_1=True)
    load = replace_under_load(old.wait_status(200, "/"), new.wait_status(200, "/"), stop)
    assert (load.failures == []) == agent
    assert (old.states == ["leaving", "draining", "stopped"]) == agent


def test_the_jar_named_twice_the_apps_options_and_jcmd(tomcat, leave, volume):
    own = f"-Dsample.name=mine -javaagent:{volume.path}/java/agent.jar"
    app = tomcat(JAVA_TOOL_OPTIONS=own)
    assert fetch(app.port, "/") == (200, "mine")
    assert agent_lines(app) == []

    leave(volume, delay=600)
    app.wait_log("k8s-grace: leaving")
    jcmd = execute(jdk("jcmd"), app.pid, "Thread.print", **volume.env)
    assert (jcmd.returncode, jcmd.stdout.count('"k8s-grace: follow the hook"')) == (0, 1)
    assert "k8s-grace: " not in jcmd.stderr
    assert [path.name for path in volume.state.glob("report.*")] == [f"report.{app.pid}"]
    assert report(volume) == {"state": "leaving", "ports": str(app.port), "busy": ANY}


WORKER = """class Worker { public static void main(String[] a) {
    var context = new org.springframework.context.support.GenericApplicationContext();
    context.refresh();
    io.netty.handler.codec.http2.Http2FrameCodecBuilder.forClient().build();
    Thread.getAllStackTraces().keySet().forEach(System.out::println); } }"""


def test_a_spring_worker_with_a_client_and_no_server_gets_no_thread_and_no_line(volume, tmp_path):
    (tmp_path / "Worker.java").write_text(WORKER)
    path = f"{spring.libraries(3, 'netty')}/*"
    child = execute(jdk("java"), *QUICK, "-cp", path, "Worker.java", cwd=tmp_path, **volume.env)
    assert child.returncode == 0 and "Thread[main" in child.stdout, child.stderr
    assert "agent.jar" in child.stderr and "k8s-grace:" not in child.stdout + child.stderr


def test_under_a_security_manager_it_is_off_in_one_line(volume):
    options = [f"-javaagent:{volume.path}/java/agent.jar", "-Djava.security.manager"]
    ran = execute(jdk("java"), *options, "-version", K8S_GRACE_AGENT_DIR=volume.state)
    (line,) = [line for line in ran.stderr.splitlines() if "k8s-grace:" in line]
    assert ran.returncode == 0 and line.startswith("k8s-grace: the agent is off: ")


def test_without_its_directory_variable_the_agent_does_nothing(tomcat):
    app = tomcat(K8S_GRACE_AGENT_DIR="")
    threads = execute(jdk("jcmd"), app.pid, "Thread.print").stdout
    assert "Acceptor" in threads and "k8s-grace" not in threads


def test_a_class_loader_that_cannot_see_the_agent_keeps_its_classes(tomcat, leave, volume):
    app = tomcat("Isolated")
    hook = leave(volume, delay=0.3)
    assert hook.wait() == 0 and "no agent answered" in hook.log
    assert answer(post(app)) == KEPT
    (line,) = agent_lines(app)
    assert "cannot see the agent" in line


STRANGE_TOMCAT = {
    "Http11Processor": """package org.apache.coyote.http11;
        public class Http11Processor { void prepareRequest() {} void dispatchEndRequest() {}
            public void %s() { System.out.println("served"); } }""",
    "AbstractHttp11Protocol": """package org.apache.coyote.http11;
        public class AbstractHttp11Protocol {}""",
    "Main": """package org.apache.coyote.http11;
        class Main { public static void main(String[] a) throws Exception {
            new AbstractHttp11Protocol();
            while (true) { new Http11Processor().%s(); Thread.sleep(20); } } }""",
}


@pytest.mark.parametrize(
    ("method", "complaint"),
    [("renamed", "cannot adapt"), ("prepareResponse", "cannot retire Tomcat's connections")],
)
def test_a_version_with_other_methods_or_fields_runs_on(
    run, leave, volume, tmp_path, method, complaint
):
    sources = {name: source.replace("%s", method) for name, source in STRANGE_TOMCAT.items()}
    compile_java(tmp_path, **sources)
    app = run([jdk("java"), "org.apache.coyote.http11.Main"], env=volume.env, cwd=tmp_path)
    app.wait_log("served")
    leave(volume, delay=600)
    app.wait_log("k8s-grace: leaving")
    app.wait_log("served", app.log.count("served") + 5)
    assert app.log.count(complaint) == 1


def test_a_directory_that_the_app_cannot_write_to(volume, tomcat):
    volume.state.mkdir(parents=True, exist_ok=True)
    (volume.state / "order").touch()
    volume.state.chmod(0o555)
    bound_by_modes = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    app = tomcat(under=bound_by_modes)

    def ordered():  # In place, which the hook's rename could not do here.
        (volume.state / "order").write_text(f"leaving 9 {time.time_ns()} leaving\n")
        return agent_lines(app)

    (line,) = app.wait_until(ordered, "the agent's complaint")
    assert line.startswith("cannot answer the hook")
    assert answer(post(app)) == RETIRED


@pytest.mark.matrix
def test_opentelemetrys_agent_still_traces(tomcat, leave, volume):
    (otel,) = spring.libraries(3, "opentelemetry").glob("opentelemetry-javaagent-*.jar")
    exporters = {"OTEL_TRACES_EXPORTER": "console"}
    exporters |= {"OTEL_METRICS_EXPORTER": "none", "OTEL_LOGS_EXPORTER": "none"}
    app = tomcat(JAVA_TOOL_OPTIONS=f"-javaagent:{otel}", **exporters)
    assert leave(volume, delay=0.5).wait() == 0
    assert answer(post(app, "/traced")) == RETIRED
    app.wait_log("url.path=/traced")
    assert states(app) == ["leaving", "draining", "stopped"]


@pytest.mark.matrix
def test_with_an_aot_cache_that_has_loaded_tomcat_before_the_agent(run, leave, volume, tmp_path):
    java, sample, cache = spring.java_of(25), spring.app("Plain", "tomcat"), tmp_path / "app.aot"

    def start(option, env):
        port = free_port()
        command = sample.command("--add-modules=java.instrument", *option, java=java)
        return run([*command, port], port, env=env, cwd=tmp_path).wait_status(200, "/")

    training = start([f"-XX:AOTCacheOutput={cache}"], {})
    training.signal()
    training.wait(240)
    app = start([f"-XX:AOTCache={cache}", "-XX:AOTMode=on"], volume.env)
    assert leave(volume, delay=0.5).wait() == 0
    assert answer(post(app)) == RETIRED
