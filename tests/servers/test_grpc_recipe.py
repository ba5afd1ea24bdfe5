"""examples/recipes/go-grpc under the drill's load. Most of the time goes into building gRPC."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest

from drill.sending import under_load, until
from k8s_grace_drill import plan
from k8s_grace_drill.clients.addresses import OneAddress
from support import ROOT
from support.programs import CACHE, free_port, need, wait_for

pytestmark = pytest.mark.matrix
OLD, NEW = "127.0.0.1", "127.0.0.2"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    built = tmp_path_factory.mktemp("go-grpc") / "server"
    # No optimizing or debug data. The standard library stays as the other recipes built it.
    hasty = [f"-gcflags={x}/...=-N -l -dwarf=false" for x in ("google.golang.org", "golang.org")]
    build = [need("go"), "build", *hasty, "-tags=grpcnotrace", "-ldflags=-s -w", "-o", built]
    env = os.environ | {"GOCACHE": str(CACHE / "go-build"), "GOGC": "400"}
    subprocess.run(build, check=True, cwd=ROOT / "examples/recipes/go-grpc", env=env)
    return built


@contextmanager
def running(program, host, port, delay):
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex((host, port)) == 0

    env = {"ADDRESS": f"{host}:{port}", "K8S_GRACE_DELAY": delay}
    with subprocess.Popen([program], env=env) as process:
        try:
            wait_for(listens, "its port")
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("delay", "number", "lost"),
    [
        ("3", signal.SIGTERM, set()),
        ("0", signal.SIGTERM, {"refused"}),  # GracefulStop alone
        ("3", signal.SIGKILL, {"reset"}),  # a preStop sleep alone, and then a signal that kills
    ],
    ids=["recipe", "no-delay", "only-a-sleep"],
)
def test_it_loses_no_call_and_needs_both_of_its_steps(program, delay, number, lost, monkeypatch):
    port, route = free_port(), [OLD]

    async def as_a_cluster_ip(*_):
        return route[0]

    async def scene(load):
        async def more_calls():
            goals = [tally.sent + 30 for tally in load.tallies]
            await until(lambda: all(x.sent >= n for x, n in zip(load.tallies, goals, strict=True)))

        await more_calls()
        if number == signal.SIGTERM:
            old.send_signal(number)
        await more_calls()
        route[0] = NEW
        await more_calls()
        old.send_signal(number)
        await until(lambda: old.poll() is not None)
        await more_calls()
        tallies.extend(load.tallies)

    monkeypatch.setattr(OneAddress, "next_for", as_a_cluster_ip)
    url, tallies = f"grpc://{OLD}:{port}/shop.Cart/GetCart", []
    with running(program, OLD, port, delay) as old, running(program, NEW, port, delay):
        under_load(plan.Plan(plan.streams([url], ["new", "kept-alive"], 200), timeout=20), scene)
    print([(tally.sent, tally.kinds, tally.resent) for tally in tallies])
    kinds = {kind for tally in tallies for kind in tally.kinds}
    assert kinds >= lost if lost else (kinds, old.returncode) == (set(), 0)
