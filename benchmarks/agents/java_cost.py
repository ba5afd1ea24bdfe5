"""What the Java agent costs an app that is serving, measured with and without it in one run."""

import os
import re
import signal
import socket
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

from agents.against_a_sleep.http2 import Connection
from drain.processes import Process, environment
from support import spring
from support.agents import Volume
from support.programs import free_port, need

STARTS = 51  # One differs from the next by several times the limit.
SIZES = 5
REQUESTS = 500
BURSTS = 400
CALLS_AT_ONCE = 50
Variables = dict[str, str]


@contextmanager
def serving(app: spring.App, argument: str | None, env: Variables) -> Iterator[Process]:
    """The app on a JVM with its default compilers, and a fixed heap so that sizes compare."""
    port = free_port()
    java = [spring.jdk("java"), "-XX:+UseSerialGC", "-Xms128m", "-Xmx128m", "-XX:+AlwaysPreTouch"]
    command = [*java, "-Dserver.address=127.0.0.1", "-cp", f"{app.directory}/*", app.main]
    with TemporaryDirectory() as home:
        command += [argument.format(port)] if argument else []
        process = Process(command, Path(home), port, env | {"PORT": str(port)}, cwd=home)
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


def added_microseconds(env: Variables, jar: Path) -> list[float]:
    """For a request to the dearest server, and for a gRPC call."""
    path = f"{jar}:{spring.libraries(3, 'dubbo')}/*"
    command = [spring.jdk("java"), "-cp", path, Path(__file__).with_name("RequestCost.java")]
    ran = subprocess.run(command, env=environment(**env), capture_output=True, check=True)
    return [float(line) for line in ran.stdout.split()]


def grpc_call_microseconds() -> float:
    """The CPU time that grpc-java itself needs for a call, at its cheapest: warm, and in bursts."""

    def cpu() -> float:
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) * 1e6 / os.sysconf("SC_CLK_TCK")

    def one_round() -> float:
        before = cpu()
        for _ in range(BURSTS):
            calls = [connection.call("/sample.Sample/Work", b"") for _ in range(CALLS_AT_ONCE)]
            assert all(call.result(60)[0]["grpc-status"] == "0" for call in calls)
        return (cpu() - before) / (BURSTS * CALLS_AT_ONCE)

    with serving(spring.grpc_server(), None, {}) as process:
        process.wait_log("serving")
        with socket.create_connection(("127.0.0.1", process.port)) as sock:
            connection = Connection(sock)
            return min(one_round() for _ in range(SIZES))


def measure() -> dict[str, float]:
    with TemporaryDirectory() as directory:
        volume = Volume(Path(directory), "java")
        starts = [(start_ms({}), start_ms(volume.env)) for _ in range(STARTS)]
        request_us, grpc_us = added_microseconds(volume.env, volume.path / "java/agent.jar")
        return {
            "request_us": request_us,
            "grpc_percent": 100 * grpc_us / grpc_call_microseconds(),
            "syscalls_per_request": round(system_calls(volume.env) - system_calls({})),
            "start_ms": median(agent - base for base, agent in starts),
            "start_base_ms": median(base for base, _ in starts),
            "memory_mb": median(resident_mb(volume.env) - resident_mb({}) for _ in range(SIZES)),
        }


if __name__ == "__main__":
    print(measure())
