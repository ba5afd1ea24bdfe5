"""Hands the command line to the part that it names."""

import argparse
import sys
from os.path import basename
from pkgutil import resolve_name

from .parts import PARTS

SHELLS = ("bash", "zsh", "fish", "powershell")


def main() -> int | None:
    # Every parser names itself after sys.argv[0], so help and errors show what was typed.
    sys.argv[0] = "kubectl grace" if "kubectl" in basename(sys.argv[0]) else "k8s-grace"
    if len(sys.argv) > 1 and (part := PARTS.get(sys.argv[1])):
        sys.argv[:2] = [" ".join(sys.argv[:2])]
        status: int | None = resolve_name(part.main)()
        return status
    command = parser({})
    flags = command.parse_args()
    if flags.command == "completion":
        from .completion import script

        sys.argv[0] = "k8s-grace"  # the one command that the script completes
        print(script(parser(_parsers_of_parts()), flags.shell))
    else:
        command.print_help()
    return 0


def parser(parts: dict[str, argparse.ArgumentParser]) -> argparse.ArgumentParser:
    """A subcommand has flags only if its own parser is among `parts`."""
    from importlib.metadata import version

    top = argparse.ArgumentParser(
        description="Ends 502s in Kubernetes rolling updates.",
        epilog="Each command has its own --help.",
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"k8s-grace {version('k8s-grace')}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")
    for name, part in PARTS.items():
        parents = [parts[name]] if name in parts else []
        commands.add_parser(name, help=part.summary, parents=parents, add_help=False)
    completion = commands.add_parser(
        "completion",
        help="print a script that completes commands and flags in your shell",
        epilog='In ~/.bashrc, write: eval "$(k8s-grace completion bash)"',
    )
    completion.add_argument("shell", choices=SHELLS)
    return top


def _parsers_of_parts() -> dict[str, argparse.ArgumentParser]:
    return {name: resolve_name(part.parser)() for name, part in PARTS.items()}
