"""k8s-grace-ops: bring an instance into service, or take it out, through its /ops/v1 routes."""

import argparse
import ssl
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path

import httpx2

from . import _ops, _settings


def main(arguments: Sequence[str] | None = None) -> int:
    command = parser()
    options = command.parse_args(arguments)
    try:
        client = _client(options.url, options.token_file)
        if options.command == "down":
            _default_to_the_apps_budget(options)
    except (OSError, ValueError, httpx2.InvalidURL) as error:
        command.error(str(error))
    try:
        with client:
            options.run(client, options)
    except _ops.Failed as error:
        _ops.say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _default_to_the_apps_budget(options: argparse.Namespace) -> None:
    options.wait = _settings.duration("delay", options.wait, _settings.DELAY)
    if options.kill_after is None:
        delay = _settings.duration("delay", None, _settings.DELAY)
        drain = _settings.duration("drain", None, _settings.DRAIN)
        options.kill_after = max(delay + drain + _settings.MARGIN, _settings.grace(None) or 0)


def _client(url: str, token_file: Path | None) -> httpx2.Client:
    base = httpx2.URL(url if "://" in url else f"http://{url}")
    if base.scheme not in ("http", "https") or not base.host or base.query:
        raise ValueError("URL must look like http://127.0.0.1:8000")
    prefix = base.path.partition("/ops/v1")[0].rstrip("/")
    token = _settings.ops_token(token_file.read_text("utf-8-sig") if token_file else None)
    return httpx2.Client(
        base_url=base.copy_with(path=f"{prefix}/ops/v1/"),
        headers={"Connection": "close"} | ({"Authorization": f"Bearer {token}"} if token else {}),
        timeout=10,
        verify=ssl.create_default_context(),
        trust_env=False,  # The call is for one instance, and the token is not for HTTP_PROXY.
    )


def _duration(text: str) -> float:
    try:
        return _settings.seconds(text, "it")
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _positive(text: str) -> int:
    # As a PID, 0 or less would signal a whole process group.
    if not (text.strip().isdecimal() and 0 < int(text) < 2**31):
        raise argparse.ArgumentTypeError(f"it must be a whole number above 0, not {text!r}")
    return int(text)


def _version() -> str:
    installed = [*distributions(name="k8s-grace-drain"), *distributions(name="k8s-grace")]
    return installed[0].version if installed else "unknown"


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        description="Bring an instance into service, or take it out, through its /ops/v1 routes.",
        epilog="Exit status: 0 done, 1 failed, 2 bad usage.",
    )
    top.add_argument("--version", action="version", version=f"%(prog)s {_version()}")
    commands = top.add_subparsers(dest="command", required=True)
    up = commands.add_parser("up", help="call on until check answers 200")
    down = commands.add_parser("down", help="call down until check does not, wait, stop the app")
    for command, run, tries, interval in ((up, _ops.up, 5, 10), (down, _ops.down, 10, 1)):
        command.set_defaults(run=run)
        command.add_argument("url", metavar="URL", help="the app, as in http://127.0.0.1:8000")
        command.add_argument(
            "--tries", type=_positive, default=tries, metavar="N", help="default: %(default)s"
        )
        command.add_argument(
            "--interval",
            type=_duration,
            default=interval,
            metavar="SECONDS",
            help="between tries (default: %(default)s)",
        )
        command.add_argument(
            "--token-file", type=Path, metavar="FILE", help="default: the token in K8S_GRACE_TOKEN"
        )
    down.add_argument(
        "--wait",
        type=_duration,
        metavar="SECONDS",
        help=f"for callers to notice (default: K8S_GRACE_DELAY, else {_settings.DELAY})",
    )
    down.add_argument("--pid", type=_positive, help="after the wait, send this process SIGTERM")
    down.add_argument(
        "--kill-after",
        type=_duration,
        metavar="SECONDS",
        help="from SIGTERM to SIGKILL (default: K8S_GRACE_DELAY + K8S_GRACE_DRAIN + 5, else 30)",
    )
    return top
