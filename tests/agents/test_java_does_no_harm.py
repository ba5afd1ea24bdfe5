"""What the Java agent must not disturb. The app is Tomcat with no Spring, which starts quickly."""

import os
import signal
import subprocess
import time
from contextlib import ExitStack

import pytest

from agents.samples import Pod
from drain.processes import environment, fetch, replace_under_load
from support import spring
from support.agents import Volume, built_jar
from support.programs import free_port
from support.spring import agent_lines, answer, jdk, post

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

    pod = Pod(run, "java", ExitStack())
    new = start(pod, agent=False)
    old = start(pod, ["sh", "-c", '"$@"; echo ended', "sh"], agent=agent, pid_1=True)
    load = replace_under_load(old.wait_status(200, "/"), new.wait_status(200, "/"), stop)
    assert (load.failures == []) == agent
    assert (old.states == ["leaving", "draining", "stopped"]) == agent


def test_the_jar_named_twice_the_apps_options_and_jcmd(tomcat, leave, volume):
    own = f"-Dsample.name=mine {volume.env['_JAVA_OPTIONS']}"
    replaced = {"K8S_GRACE_REPLACED": "-Dpassword=secret"}
    app = tomcat(JAVA_TOOL_OPTIONS=own, **replaced)
    assert fetch(app.port, "/") == (200, "mine")
    (warning,) = agent_lines(app)
    assert "envFrom" in warning and "secret" not in app.log

    leave(volume, delay=600)
    app.wait_log("k8s-grace: leaving")
    jcmd = execute(jdk("jcmd"), app.pid, "Thread.print", **volume.env, **replaced)
    assert (jcmd.returncode, jcmd.stdout.count('"k8s-grace: follow the hook"')) == (0, 1)
    assert jcmd.stderr == f"Picked up _JAVA_OPTIONS: {volume.env['_JAVA_OPTIONS']}\n"
    assert [path.name for path in volume.state.glob("busy.*")] == [f"busy.{app.pid}"]


def test_a_jvm_with_no_known_server_gets_no_thread_and_no_line(volume, tmp_path):
    compile_java(
        tmp_path,
        Threads="""class Threads { public static void main(String[] a) {
            Thread.getAllStackTraces().keySet().forEach(System.out::println); } }""",
    )
    unexpanded = {"K8S_GRACE_REPLACED": "$(_JAVA_OPTIONS)"}
    child = execute(jdk("java"), "Threads", cwd=tmp_path, **volume.env, **unexpanded)
    assert child.returncode == 0 and "main" in child.stdout
    assert "k8s-grace:" not in child.stdout + child.stderr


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
        public class Http11Processor { public void %s() { System.out.println("served"); } }""",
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


def test_durations_are_read_as_the_hook_reads_them(tmp_path):
    nan = "NaN"
    table = {"10": "10.0", "10s": "10.0", " 1.5m ": "90.0", "0": "0.0", "10080m": "604800.0"}
    table |= dict.fromkeys(["", "10081m", "-1", "1e3", ".5", "5.", "1h", "10 s", "1" * 10], nan)
    compile_java(
        tmp_path,
        Read="""class Read { public static void main(String[] texts) throws Exception {
            var seconds = Class.forName("k8sgrace.agent.Delay")
                .getDeclaredMethod("seconds", String.class);
            seconds.setAccessible(true);
            for (String text : texts) System.out.println(seconds.invoke(null, text)); } }""",
    )
    read = execute(jdk("java"), "-cp", f".:{built_jar()}", "Read", *table, cwd=tmp_path)
    assert read.stdout.split() == list(table.values())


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
def test_a_jre_without_java_instrument_does_not_start_as_the_manual_warns(volume, tmp_path):
    jre = tmp_path / "jre"
    assert execute(jdk("jlink"), "--add-modules", "java.base", "--output", jre).returncode == 0
    assert execute(jre / "bin/java", "-version").returncode == 0
    refused = execute(jre / "bin/java", "-version", **volume.env)
    assert refused.returncode == 1
    assert "Could not find agent library instrument" in refused.stdout + refused.stderr


@pytest.mark.matrix
def test_a_jvm_reads_a_class_archive_but_will_not_write_one_as_the_manual_warns(volume, tmp_path):
    archive = tmp_path / "classes.jsa"
    write = [jdk("java"), f"-XX:ArchiveClassesAtExit={archive}", "-version"]
    refused = execute(*write, **volume.env)
    assert refused.returncode == 1
    assert "AllowArchivingWithJavaAgent" in refused.stdout + refused.stderr
    assert execute(*write).returncode == 0
    read = [jdk("java"), f"-XX:SharedArchiveFile={archive}", "-Xshare:on", "-version"]
    assert execute(*read, **volume.env).returncode == 0
