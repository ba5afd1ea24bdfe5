"""Running helm and kustomize, several at a time."""

import os
import re
import subprocess
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..files import decoded
from ..model.objects import Manifest
from ..parallel import usable_cores
from ..parsing.manifests import read_data

_TIMEOUT_SECONDS = 120
# No port has this number, so a download through this proxy fails before it opens a socket.
_NO_PROXY = "127.0.0.1:99999"
_OFFLINE = {
    **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), _NO_PROXY),
    **dict.fromkeys(("NO_PROXY", "no_proxy"), ""),
    "GIT_ALLOW_PROTOCOL": "file",
    "K8S_GRACE_OFFLINE": "1",  # for the helm that kustomize runs
}


class Job(NamedTuple):
    command: list[str]
    name: str  # to give its output
    advice: str  # if it fails
    offline: bool


class NotRendered(NamedTuple):
    cause: str
    advice: str
    ran: bool = True  # False: the machine is at fault, and not the repository


_Running = tuple[Job, "subprocess.Popen[bytes] | NotRendered"]


@contextmanager
def rendering(jobs: Iterable[Job]) -> Iterator[Iterator[Manifest | NotRendered]]:
    """What each prints, in order. The next run while one is read, and none outlives this."""
    running: deque[_Running] = deque()

    def outputs() -> Iterator[Manifest | NotRendered]:
        for job in jobs:
            running.append((job, _start(job)))
            if len(running) > usable_cores():
                yield _finish(running)
        while running:
            yield _finish(running)

    try:
        yield outputs()
    finally:
        for _, process in running:
            if not isinstance(process, NotRendered):
                with process:
                    process.kill()


def _start(job: Job) -> "subprocess.Popen[bytes] | NotRendered":
    program, pipe = job.command[0], subprocess.PIPE
    try:
        # A pipe, not a file: helm exits with 0 when a full disk has cut its output short.
        env = os.environ | _OFFLINE if job.offline else None
        return subprocess.Popen(
            job.command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=env
        )
    except FileNotFoundError:
        return NotRendered(f"{program} is not installed", f"put {program} on PATH", ran=False)
    except (OSError, ValueError) as error:
        return NotRendered(f"{program} cannot run: {error}", job.advice, ran=False)


def _finish(running: deque[_Running]) -> Manifest | NotRendered:
    job, process = running[0]
    outcome = process if isinstance(process, NotRendered) else _output(job, process)
    running.popleft()  # only now, so that a signal meanwhile still ends it
    return outcome


def _output(job: Job, process: "subprocess.Popen[bytes]") -> Manifest | NotRendered:
    program = job.command[0]
    try:
        output, complaint = process.communicate(timeout=_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        with process:
            process.kill()
        return NotRendered(f"{program} took over {_TIMEOUT_SECONDS} s", job.advice)
    if process.returncode < 0:
        cause = f"{program} was ended by signal {-process.returncode}"
        return NotRendered(cause, "see whether it ran out of memory", ran=False)
    if process.returncode:
        return NotRendered(f"{program} failed: {_gist(decoded(complaint))}", job.advice)
    return read_data(job.name, output)


def write_scratch(directory: str, name: str, text: str) -> str:
    path = os.path.join(directory, name)
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w", encoding="utf-8", errors="replace") as file:
            file.write(text)
    except OSError as error:  # a failed write does not say where
        raise OSError(error.errno, error.strerror, os.path.dirname(directory)) from None
    return path


def _gist(complaint: str) -> str:
    """Both programs wrap errors layer upon layer, with the cause at the end."""
    cause = re.split(r"(?m)^[Ee]rror: |recursed accumulation of path '[^']*': ", complaint)[-1]
    message = " ".join(cause.partition("Use --debug")[0].split())
    return message if len(message) <= 500 else f"{message[:120]} ... {message[-375:]}"
