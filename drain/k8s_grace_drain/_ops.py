"""What `k8s-grace-ops up` and `down` do to an app, and to its process."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import TypeVar

import httpx2

from ._process import birth

T = TypeVar("T")


class Failed(Exception):
    """Trying again cannot help."""


class NotYet(Exception):
    """Trying again may help."""


def up(client: httpx2.Client, options: argparse.Namespace) -> None:
    def attempt() -> None:
        _order(client, "on")
        if (status := _get(client, "check").status_code) != 200:
            raise NotYet(f"check answered {status}")

    _retry(attempt, options)
    say("up")


def down(client: httpx2.Client, options: argparse.Namespace) -> None:
    def attempt() -> int:
        _order(client, "down")
        if (status := _get(client, "check").status_code) == 200:
            raise NotYet("check still answers 200")
        return status

    def confirm() -> None:
        # Any other answer is from a new run that a supervisor has started.
        if _check(client) == while_down:
            raise NotYet(
                f"process {options.pid} has ended, but the app still answers: "
                "was that a wrapper's PID, or are workers left behind?"
            )

    born = birth(options.pid) if options.pid else None
    if options.pid and born is None and _check(client) is None:
        say(f"process {options.pid} has ended already")
        return
    if options.pid and born is None:
        raise Failed(f"there is no process {options.pid}, yet the app answers: is the PID stale?")
    if options.pid:
        _signal(options.pid, 0)  # Better refused now than with the instance out of service.
    while_down = _retry(attempt, options)
    say(f"down; waiting {options.wait:g} s for callers to notice")
    time.sleep(options.wait)
    if options.pid:
        _stop(options.pid, born, options.kill_after)
        _retry(confirm, options)


def _signal(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        pass
    except PermissionError:
        raise Failed(f"not allowed to signal process {pid}") from None


def _stop(pid: int, born: str | None, kill_after: float) -> None:
    for number, patience in ((signal.SIGTERM, kill_after), (signal.SIGKILL, 5)):
        if birth(pid) != born:  # Ended, and the PID may be someone else's by now.
            return
        say(f"sending {number.name} to {pid}")
        _signal(pid, number)
        deadline = time.monotonic() + patience
        while birth(pid) == born and time.monotonic() < deadline:
            time.sleep(0.05)
    if birth(pid) == born:
        raise Failed(f"process {pid} outlived SIGKILL")


def _retry(attempt: Callable[[], T], options: argparse.Namespace) -> T:
    number = 0
    while True:
        number += 1
        try:
            return attempt()
        except NotYet as reason:
            if number == options.tries:
                raise Failed(f"not {options.command} after try {number}: {reason}") from None
            say(f"try {number} of {options.tries}: {reason}")
        time.sleep(options.interval)


def _order(client: httpx2.Client, route: str) -> None:
    response = _get(client, route)
    status, report = response.status_code, _report(response)
    # An app may answer an order with the check's own code, which url_code then repeats.
    if response.is_success or (report.get("url_code") == str(status) and status in (404, 599)):
        return
    if status in (401, 403):
        raise Failed(f"{route} answered {status}: set K8S_GRACE_TOKEN to the app's token")
    if status == 404:
        raise Failed(f"{route} answered 404: the URL is wrong, or the app has no token set")
    detail = f" ({report['error']!r})" if "error" in report else ""
    raise NotYet(f"{route} answered {status}{detail}")


def _report(response: httpx2.Response) -> dict[str, object]:
    try:
        content = response.json()
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def _get(client: httpx2.Client, route: str) -> httpx2.Response:
    try:
        return client.get(route)
    except httpx2.RequestError as error:
        raise NotYet(f"no answer from {route}: {error}") from None


def _check(client: httpx2.Client) -> int | None:
    try:
        return _get(client, "check").status_code
    except NotYet:
        return None


def say(text: str) -> None:
    print(f"{os.path.basename(sys.argv[0])}: {text}", file=sys.stderr)
