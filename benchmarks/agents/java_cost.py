"""What the Java agent costs an app that is serving, measured with and without it in one run."""

import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))

from drain.processes import Process, environment
from support import spring
from support.agents import Volume
from support.programs import free_port, need

STARTS = 51  # One differs from the next by several times the limit.
SIZES = 5
REQUESTS = 500
Variables = dict[str, str]


@contextmanager
def serving(app: spring.App, argument: str, env: Variables) -> Iterator[Process]:
    """The app on a JVM with its default compilers, and a fixed heap so that sizes compare."""
    port = free_port()
    java = [spring.jdk("java"), "-XX:+UseSerialGC", "-Xms128m", "-Xmx128m", "-XX:+AlwaysPreTouch"]
    command = [*java, "-Dserver.address=127.0.0.1", "-cp", f"{app.directory}/*", app.main]
    with TemporaryDirectory() as home:
        process = Process([*command, argument.format(port)], Path(home), port, env, cwd=home)
        try:
            yield process
        finally:
            process.kill()


def start_ms(env: Variables) -> float:
    """Until Spring Boot says that it has started."""
    app = spring.service()
    began = time.perf_counter()
    with serving(app, "--server.port={}", env) as process:
        while "Started Service" not in process.log:
            assert process.popen.poll() is None, process.log
            time.sleep(0.005)
        return (time.perf_counter() - began) * 1000


def resident_mb(env: Variables) -> float:
    with serving(spring.service(), "--server.port={}", env) as process:
        process.wait_status(200, "/actuator/health")
        time.sleep(6)  # The compilers finish, and every 5 s the JVM frees what they worked in.
        status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def system_calls(env: Variables) -> float:
    """For each request, on Tomcat's worker threads. Their waits for one another are left out."""

    def send(connection: HTTPConnection) -> None:
        for _ in range(REQUESTS):
            spring.answer(spring.post(process, connection=connection))
            time.sleep(0.002)  # Back to back, Tomcat would save some reads by chance.

    with serving(spring.app("Plain", "tomcat"), "{}", env) as process:
        process.wait_status(200, "/")
        trace = process.directory / "trace"
        strace = [need("strace"), "-f", "-Y", "-e", "trace=!futex", "-o", trace, "-p", process.pid]
        with closing(HTTPConnection("127.0.0.1", process.port)) as connection:
            send(connection)
            with subprocess.Popen(map(str, strace), stderr=subprocess.PIPE) as tracer:
                assert b"attached" in tracer.stderr.readline()
                send(connection)
                tracer.send_signal(signal.SIGINT)
        calls = len(re.findall(r"^\d+<http-nio[^>]*> +\w+\(", trace.read_text(), re.MULTILINE))
    assert calls >= 2 * REQUESTS, "the trace lacks even the reads and writes"
    return calls / REQUESTS


def request_microseconds(env: Variables, jar: Path) -> float:
    command = [spring.jdk("java"), "-cp", jar, Path(__file__).with_name("RequestCost.java")]
    ran = subprocess.run(command, env=environment(**env), capture_output=True, check=True)
    return float(ran.stdout)


def measure() -> dict[str, float]:
    with TemporaryDirectory() as directory:
        volume = Volume(Path(directory), "java")
        starts = [(start_ms({}), start_ms(volume.env)) for _ in range(STARTS)]
        return {
            "request_us": request_microseconds(volume.env, volume.path / "java/agent.jar"),
            "syscalls_per_request": round(system_calls(volume.env) - system_calls({})),
            "start_ms": median(agent - base for base, agent in starts),
            "start_base_ms": median(base for base, _ in starts),
            "memory_mb": median(resident_mb(volume.env) - resident_mb({}) for _ in range(SIZES)),
        }


if __name__ == "__main__":
    print(measure())
