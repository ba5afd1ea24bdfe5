"""Signalling a real server while it works, and asking the table about the same command."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from drain.processes import fetch
from k8s_grace_engine.servers import read_shutdown

BRIEF = 0.7  # seconds of work that is meant to finish
ENDLESS = 25  # and of work that is meant to be cut


class Outcome(NamedTuple):
    finished: bool
    after: float  # seconds from the signal


def stop_during(server, seconds, number=signal.SIGTERM, pid=None, meanwhile=None):
    server.wait_status(200, "/0")
    with ThreadPoolExecutor() as pool:
        request = pool.submit(fetch, server.port, f"/{seconds}")
        server.wait_until((server.directory / "began").exists, "the request had begun")
        signalled = time.monotonic()
        os.kill(pid() if pid else server.pid, number)
        if meanwhile:
            meanwhile()
        return Outcome(request.result() == (200, "done"), time.monotonic() - signalled)


def row(server, image="", **env):
    """What the table makes of the command that a server was started with."""
    return read_shutdown(image, server.popen.args, (), env)
