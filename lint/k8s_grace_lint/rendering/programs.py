"""Running helm and kustomize."""

import re
import subprocess

from ..files import decoded
from ..model.objects import Manifest
from ..parsing.manifests import read_data

_TIMEOUT_SECONDS = 120


class NotRendered(Exception):
    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(cause)
        self.cause, self.advice = cause, advice


def render(command: list[str], name: str, advice: str) -> Manifest:
    """What `command` prints, read as a manifest called `name`."""
    program = command[0]
    try:
        # A pipe, not a file: helm exits with 0 when a full disk has cut its output short.
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS
        )
    except FileNotFoundError:
        raise NotRendered(f"{program} is not installed", f"put {program} on PATH") from None
    except OSError as error:
        raise NotRendered(f"{program} cannot run: {error.strerror}", advice) from None
    except subprocess.TimeoutExpired:
        raise NotRendered(f"{program} took over {_TIMEOUT_SECONDS} s", advice) from None
    if done.returncode < 0:
        cause = f"{program} was ended by signal {-done.returncode}"
        raise NotRendered(cause, "see whether it ran out of memory")
    if done.returncode:
        raise NotRendered(f"{program} failed: {_gist(decoded(done.stderr))}", advice)
    return read_data(name, done.stdout)


def _gist(complaint: str) -> str:
    """Both programs wrap errors layer upon layer, with the cause at the end."""
    cause = re.split(r"(?m)^[Ee]rror: |recursed accumulation of path '[^']*': ", complaint)[-1]
    message = " ".join(cause.partition("Use --debug")[0].split())
    return message if len(message) <= 500 else f"{message[:120]} ... {message[-375:]}"
