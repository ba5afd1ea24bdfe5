"""Measures of a server with and without its agent, taken in turns so that noise hits both."""

import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))

from drain.processes import Process, environment, fetch
from support.agents import Volume
from support.programs import free_port, need

APPS = Path(__file__).with_name("apps")
STARTS = 15
PAIRS = 5  # Two processes of one program differ a little in speed, for as long as they live.
ROUNDS = 20
REQUESTS = 200
TRACES = 7
Variables = dict[str, str]
Costs = dict[str, float]


@contextmanager
def running(command: list[str], env: Variables) -> Iterator[Process]:
    """A server whose command has {port} where a free one goes."""
    port = free_port()
    words = [str(word).replace("{port}", str(port)) for word in command]
    with TemporaryDirectory() as home:
        process = Process(words, Path(home), port, env | {"XDG_RUNTIME_DIR": home}, cwd=home)
        try:
            yield process
        finally:
            process.kill()


def _family(pid: int) -> list[int]:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(each for child in children for each in _family(int(child)))]


def resident_mb(process: Process) -> float:
    """Of the process and its workers."""
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in _family(process.pid))
    return sum(int(status.partition("VmRSS:")[2].split()[0]) for status in statuses) / 1024


def _traced(process: Process, threads: str, work: Callable[[], object]) -> tuple[int, float]:
    """The system calls made during this work, less threads' waits for one another; its seconds."""
    trace, pids = process.directory / "trace", _family(process.pid)
    strace = [need("strace"), "-f", "-Y", "-e", "trace=!futex", "-o", str(trace)]
    strace += [f"--attach={pid}" for pid in pids]
    with subprocess.Popen(strace, stderr=subprocess.PIPE) as tracer:
        try:
            assert all(b"attached" in tracer.stderr.readline() for _ in pids)
            began = time.perf_counter()
            work()
            took = time.perf_counter() - began
        finally:
            tracer.send_signal(signal.SIGINT)
            tracer.communicate()
    return len(re.findall(rf"^\d+<{threads}[^>]*> +\w+\(", trace.read_text(), re.MULTILINE)), took


def calls_per_request(process: Process, ask: Callable[[], object], threads: str = "") -> float:
    """On the threads whose names begin so, less the calls that they also make when idle."""

    def send() -> None:
        for _ in range(REQUESTS):
            ask()
            time.sleep(0.002)  # Back to back, a server would save some calls by chance.

    send()
    calls, seconds = _traced(process, threads, send)
    assert calls >= 2 * REQUESTS, "the trace lacks even the reads and writes"
    idle_calls, idle_seconds = _traced(process, threads, lambda: time.sleep(0.5))
    return (calls - idle_calls / idle_seconds * seconds) / REQUESTS


def _get(process: Process, path: str) -> str:
    status, body = fetch(process.port, path)
    assert status == 200, f"{body}\n{process.log}"
    return body


@contextmanager
def _answering(command: list[str], env: Variables) -> Iterator[Process]:
    with running(command, env) as process:
        while process.status("/") != 200:
            assert process.popen.poll() is None, process.log
            time.sleep(0.01)
        yield process


class _Start(NamedTuple):
    ms: float  # Of CPU time on all threads until the first answer: steadier than the clock.
    mb: float  # Resident after it.


def _start(command: list[str], env: Variables) -> _Start:
    with _answering(command, env) as process:
        threads = [t for pid in _family(process.pid) for t in Path(f"/proc/{pid}/task").iterdir()]
        nanoseconds = sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)
        return _Start(nanoseconds / 1e6, resident_mb(process))


def _added(pairs: list[list[float]]) -> float:
    """From pairs without and with the agent. Minima would hang on a core's rare fast moments."""
    return median(agent - base for base, agent in pairs)


def _microseconds(process: Process) -> float:
    return float(_get(process, "/cost"))


def _calls(process: Process) -> float:
    return calls_per_request(process, lambda: _get(process, "/"))


def measure_server(runtime: str, command: list[str], variables: Variables) -> Costs:
    """For an app in apps/, whose /cost serves requests in memory and gives the µs of each."""
    with TemporaryDirectory() as directory:
        volume = Volume(Path(directory), runtime)
        both = variables, variables | volume.env
        starts = [[_start(command, env) for env in both] for _ in range(STARTS)]
        requests = []
        for pair in range(PAIRS):
            with _answering(command, both[0]) as base, _answering(command, both[1]) as agent:
                requests += [[_microseconds(base), _microseconds(agent)] for _ in range(ROUNDS)]
                if pair == 0:
                    # How often a server's loop turns varies by about a call for each request.
                    calls = round(_added([[_calls(base), _calls(agent)] for _ in range(TRACES)]))
                    # An agent that never loaded would cost nothing.
                    hook = volume.hook_command(delay=1, drain=0)
                    subprocess.run(hook, env=environment(**volume.env), check=True)
                    agent.wait_log("k8s-grace: leaving")
    return {
        "request_us": _added(requests),
        "syscalls_per_request": calls,
        "start_ms": _added([[base.ms, agent.ms] for base, agent in starts]),
        "start_base_ms": median(base.ms for base, _ in starts),
        "memory_mb": _added([[base.mb, agent.mb] for base, agent in starts]),
    }
