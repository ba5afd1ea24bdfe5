"""The queue workers' rows, against the real programs and a real Redis."""

import json
import socket
import subprocess
import sys
import time

import pytest

from servers.stopping import BRIEF, ENDLESS, row
from support.programs import need
from support.runtimes import python_packages

pytestmark = pytest.mark.matrix


@pytest.fixture
def redis(start, port):
    """Sends one command to a Redis of the test's own, and returns the first line of its reply."""
    server = start(need("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "")
    server.wait_log("Ready to accept connections")

    def send(command):
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(command.encode() + b"\r\n")
            return connection.makefile().readline().strip()

    return send


def stop_in_a_job(worker):
    worker.wait_until((worker.directory / "began").exists, "the job had begun")
    signalled = time.monotonic()
    worker.signal()
    worker.wait()
    return (worker.directory / "done").exists(), time.monotonic() - signalled


@pytest.mark.parametrize(("seconds", "limit"), [(BRIEF, 20), (ENDLESS, 2)])
def test_celery_lets_a_task_finish_within_its_time_limit(start, home, port, redis, seconds, limit):
    packages = str(python_packages("celery==5.7.0 redis==8.2.1"))
    env = {"PYTHONPATH": packages, "REDIS_URL": f"redis://127.0.0.1:{port}"}
    celery = [sys.executable, "-m", "celery", "-A", "tasks"]
    quick = ["--concurrency=1", "--without-mingle", "--without-gossip"]
    worker = start(*celery, "worker", *quick, f"--time-limit={limit}", **env)
    subprocess.run([*celery, "call", "work", f"--args=[{seconds}]"], cwd=home, env=env, check=True)
    assert stop_in_a_job(worker)[0] == (seconds < limit)
    assert row(worker).is_queue_worker
    assert row(worker).needs == limit


@pytest.mark.parametrize(("seconds", "limit"), [(BRIEF, 5), (ENDLESS, 1)])
def test_sidekiq_finishes_a_job_or_puts_it_back(start, port, redis, seconds, limit):
    job = {"class": "Work", "args": [seconds], "queue": "default", "jid": "1"}
    assert redis(f"LPUSH queue:default '{json.dumps(job)}'") == ":1"
    command = [need("sidekiq", "ruby-sidekiq"), "-r", "./jobs.rb", "-c", "1", "-t", limit]
    worker = start(*command, REDIS_URL=f"redis://127.0.0.1:{port}")
    finished, after = stop_in_a_job(worker)
    assert (finished, redis("LLEN queue:default")) == (
        (True, ":0") if seconds < limit else (False, ":1")
    )
    assert finished or after >= limit
    assert row(worker).is_queue_worker
    assert row(worker).needs == limit
