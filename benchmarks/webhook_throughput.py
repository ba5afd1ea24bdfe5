"""The webhook against a FastAPI route that only parses the body and echoes the uid.

    PYTHONPATH=tests python benchmarks/webhook_throughput.py

Both serve TLS on loopback, and wrk sends each a captured review, in short turns so that a change
in the machine's speed cancels out. The webhook logs to a file and keeps its metrics. Then come its
memory, the cost of larger Pods, and what one bad request does to the rest. Exits 1 on a miss.
"""

import copy
import json
import os
import re
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any, NamedTuple

from fastapi import FastAPI, Request, Response

from support import ROOT
from support.programs import free_port, need, wait_for
from support.webhook import Webhook, webhook

CAPTURED = json.loads((ROOT / "tests/reviews/admissionreview-generatename-pod.json").read_text())
CONNECTIONS = 16
TURNS = 16
TURN_SECONDS = 1
REVIEWS = 200_000
TIMEOUT_SECONDS = 3  # the chart's

LOAD = """
wrk.method, wrk.body = "POST", io.open("review.json"):read("*a")
wrk.headers["Content-Type"] = "application/json"
function done(all, latency)
  local e = all.errors
  print("result", all.requests, all.duration, latency:percentile(50), latency:percentile(99),
    latency.max, e.connect + e.read + e.write + e.status + e.timeout)
end
"""

echo = FastAPI()


@echo.post("/mutate")
async def echo_uid(request: Request) -> Response:
    response = {"uid": json.loads(await request.body())["request"]["uid"], "allowed": True}
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    return Response(json.dumps(review), media_type="application/json")


class Run(NamedTuple):
    requests: int
    rate: float
    p50_ms: float
    p99_ms: float
    max_ms: float


def encoded(review: object) -> bytes:
    return json.dumps(review, separators=(",", ":")).encode()


def load(directory: Path, url: str, seconds: int, connections: int = CONNECTIONS) -> Run:
    wrk = [need("wrk"), "-t1", f"-c{connections}", f"-d{seconds}s", f"--timeout={TIMEOUT_SECONDS}s"]
    output = subprocess.check_output(
        [*wrk, "-sload.lua", f"{url}/mutate"], cwd=directory, text=True
    )
    requests, micros, *latencies, failed = map(int, output.partition("result")[2].split())
    assert not failed, output
    return Run(requests, requests / micros * 1e6, *(value / 1000 for value in latencies))


def connect(directory: Path, port: int) -> HTTPSConnection:
    tls = ssl.create_default_context(cafile=directory / "ca.crt")
    return HTTPSConnection("127.0.0.1", port, context=tls, timeout=60)


def post(connection: HTTPSConnection, body: bytes) -> bytes:
    connection.request("POST", "/mutate", body)
    return connection.getresponse().read()


@contextmanager
def baseline(directory: Path) -> Iterator[str]:
    def answers() -> bytes | None:
        with suppress(OSError):
            return post(connect(directory, port), encoded(CAPTURED))
        return None

    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "webhook_throughput:echo", f"--port={port}"]
    command += [f"--app-dir={Path(__file__).parent}", "--log-level=warning", "--no-access-log"]
    command += [f"--ssl-certfile={directory}/tls.crt", f"--ssl-keyfile={directory}/tls.key"]
    command += ["--no-proxy-headers", "--no-server-header", "--no-date-header"]  # as ours
    with subprocess.Popen(command) as process:
        try:
            wait_for(answers, "the baseline")
            yield f"https://127.0.0.1:{port}"
        finally:
            process.kill()


def throughput(directory: Path, ours: Webhook) -> bool:
    with baseline(directory) as theirs:
        runs: dict[str, list[Run]] = {theirs: [], ours.url: []}
        for turn in range(TURNS):
            for url in list(runs)[:: 1 if turn % 2 else -1]:
                runs[url].append(load(directory, url, TURN_SECONDS))
    for name, turns in zip(("echo", "webhook"), runs.values(), strict=True):
        _, rate, p50, p99, _ = map(statistics.median, zip(*turns, strict=True))
        print(f"{name:8} {rate:6.0f} reviews/s, p50 {p50:.1f} ms, p99 {p99:.1f} ms")
    sent = sum(run.requests for run in runs[ours.url])
    assert ours.metric("k8s_grace_decisions_total", reason="injected") >= sent
    ratios = [mine.rate / other.rate for other, mine in zip(*runs.values(), strict=True)]
    ratio = statistics.median(ratios)
    print(f"ratio    {ratio:.0%} (turns: {min(ratios):.0%} to {max(ratios):.0%})")
    return ratio >= 0.55


def megabytes(ours: Webhook, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{ours.process.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6


def memory(directory: Path, ours: Webhook) -> bool:
    before, sent = megabytes(ours), 0
    while sent < REVIEWS:
        sent += load(directory, ours.url, 5).requests
    after = megabytes(ours)
    print(f"memory   {before:.1f} MB, and {after:.1f} MB after {sent:,} more reviews")
    return after < 100 and after - before < 2


def grown(containers: int = 1, **fields: Any) -> bytes:
    review = copy.deepcopy(CAPTURED)
    spec = review["request"]["object"]["spec"]
    spec["containers"] = [
        {**spec["containers"][0], "name": f"app-{number}", **fields} for number in range(containers)
    ]
    return encoded(review)


def scaling(directory: Path, ours: Webhook) -> bool:
    """The server's own time for each review, from its histogram, per byte."""

    def seconds(body: bytes) -> float:
        before = ours.metric("k8s_grace_review_seconds_sum", route="mutate")
        assert all(b'"patch"' in post(connection, body) for _ in range(10))
        return float(ours.metric("k8s_grace_review_seconds_sum", route="mutate") - before) / 10

    def variables(count: int) -> bytes:
        return grown(env=[{"name": f"NAME_{n}", "value": "value"} for n in range(count)])

    connection, worst = connect(directory, ours.port), 0.0
    cases = {
        "10 and 100 containers": (grown(10), grown(100)),
        "100 and 1,000 containers": (grown(100), grown(1000)),
        "100 and 1,000 variables": (variables(100), variables(1000)),
        # The engine remembers 1,024 names, so a pair must lie on one side of that.
        "2,000 and 20,000 variables": (variables(2000), variables(20_000)),
    }
    for name, (small, large) in {"1 and 10 containers": (grown(1), grown(10)), **cases}.items():
        pairs = [(seconds(small), seconds(large)) for _ in range(15)]
        ratio = statistics.median(slow / quick for quick, slow in pairs)
        quick, slow = (statistics.median(column) * 1000 for column in zip(*pairs, strict=True))
        print(f"size     {name}: {quick:.2f} and {slow:.2f} ms, {ratio:.1f} times")
        worst = max(worst, ratio)
    return worst <= 10


def isolation(directory: Path, ours: Webhook) -> bool:
    """wrk fails the run if a review takes longer than the API server would wait."""

    def stall() -> None:
        connection = connect(directory, ours.port)
        connection.request("POST", "/mutate", b"{", {"Content-Length": "1000000"})
        time.sleep(1)

    def sending(make: Callable[[], bytes]) -> Callable[[], object]:
        return lambda: post(connect(directory, ours.port), make())

    def hostile() -> bytes:
        review = json.loads(grown(16))
        loops = "for i in $(seq 1 9999); do for j in 1 2 3; do sleep $j; done; done"
        for container in review["request"]["object"]["spec"]["containers"]:
            script = f"{loops} # {os.urandom(8).hex()}"  # so that none is cached
            container["lifecycle"] = {"preStop": {"exec": {"command": ["sh", "-c", script]}}}
        return encoded(review)

    text = grown(args=["x" * 31 * 2**20])
    fields = grown(env=[{"name": f"N{n}", "value": "v"} for n in range(330_000)])
    nuisances = {
        "nothing": lambda: time.sleep(1),
        "a stalled body": stall,
        "31 MiB of text": sending(lambda: text),
        "330,000 variables": sending(lambda: fields),
        "costly hooks": sending(hostile),
    }
    slowest = 0.0
    for name, nuisance in nuisances.items():
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(load, directory, ours.url, 4, 4)
            while not running.done():
                nuisance()
        run = running.result()
        print(
            f"beside   {name}: {run.rate:.0f} reviews/s, slowest {run.max_ms:.0f} ms, "
            f"peak memory {megabytes(ours, 'VmHWM'):.0f} MB"
        )
        slowest = max(slowest, run.max_ms)
    return slowest < TIMEOUT_SECONDS * 1000


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch, webhook(directory := Path(scratch)) as ours:
        (directory / "load.lua").write_text(LOAD)
        (directory / "review.json").write_bytes(encoded(CAPTURED))
        parts = (throughput, memory, scaling, isolation)
        missed = [part.__name__ for part in parts if not part(directory, ours)]
    print(f"missed: {', '.join(missed)}" if missed else "every target is met")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
