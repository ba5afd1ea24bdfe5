"""The k8s-grace-certs command."""

import argparse
from importlib.metadata import version
from pathlib import Path

from .files import CA, CERTIFICATE, KEY, issue_into


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(description="Webhook certificates.")
    top.add_argument("--version", action="version", version=f"%(prog)s {version('k8s-grace')}")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    issue = commands.add_parser("issue", help=f"write {CA}, {CERTIFICATE} and {KEY}")
    issue.add_argument("--dir", type=Path, required=True, help="where to write them")
    issue.add_argument(
        "--name",
        required=True,
        nargs="+",
        action="extend",
        metavar="HOST_OR_IP",
        help="what clients call the webhook; for a Service, NAME.NAMESPACE.svc",
    )
    return top


def main(argv: list[str] | None = None) -> None:
    command = parser()
    flags = command.parse_args(argv)
    try:
        issue_into(flags.dir, flags.name)
    except (ValueError, OSError) as error:
        command.exit(2, f"{command.prog}: {error}\n")
    print(f"wrote {CA}, {CERTIFICATE} and {KEY} to {flags.dir}")
