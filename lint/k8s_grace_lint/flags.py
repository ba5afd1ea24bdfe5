"""The command line of k8s-grace-lint."""

import argparse
from functools import partial

from k8s_grace_engine.base import config

from .formats import FORMATS
from .policy import FAIL_ON
from .terminal import COLOR


def parser() -> argparse.ArgumentParser:
    command = argparse.ArgumentParser(
        usage="%(prog)s [OPTION]... [PATH | -]...",
        description="Find the Kubernetes workloads that drop requests in a rolling update.",
        epilog="Exit status: 0 clean, 1 findings at or above --fail-on or something that could "
        "not be checked, 2 bad usage or a manifest that cannot be read.",
        allow_abbrev=False,
        # Left to find the width itself, argparse imports shutil and three compressors.
        formatter_class=partial(argparse.HelpFormatter, width=100, max_help_position=32),
    )
    add = command.add_argument
    add(
        "paths",
        nargs="*",
        default=["."],
        metavar="PATH",
        help="files, directories, charts or kustomizations; - for standard input (default: .)",
    )
    add("--fix", action="store_true", help="edit the files; on standard input, be a filter")
    add("--diff", action="store_true", help="print what --fix would change")
    add("--explain", metavar="RULE", help="say what a rule finds, and why")
    add("--list-rules", action="store_true", help="list the rules")
    add("--version", action="store_true", help="print the version")

    add = command.add_argument_group("what to read").add_argument
    add("--exclude", action="append", metavar="PATTERN", help="skip these, as in .gitignore")
    add("--values", action="append", metavar="FILE", help="a values file for helm")
    add("--set", action="append", metavar="KEY=VALUE", help="a value for helm")
    add("--offline", action="store_true", help="let neither helm nor kustomize use the network")
    add(
        "--with-repository",
        action="store_true",
        help="when you name only some files, also read the rest of the repository for their "
        "Services, routes and releases, but report on the named files alone",
    )
    add(
        "--as-found",
        action="store_true",
        help="treat the named files as if a directory walk had found them, for tools such as "
        "pre-commit that name every changed file",
    )

    add = command.add_argument_group("what fails the run").add_argument
    add(
        "--select",
        action="append",
        metavar="RULE",
        help="run only these; also default or all",
    )
    add("--ignore", action="append", metavar="RULE", help="do not run these")
    add("--fail-on", choices=FAIL_ON, metavar="LEVEL", help=f"{', '.join(FAIL_ON)} (error)")
    add("--strict", action="store_true", default=None, help="fail if anything is unchecked")
    add("--baseline", metavar="FILE", help="report only the findings that are not in FILE")
    add("--write-baseline", metavar="FILE", help="accept today's findings into FILE")
    add(
        "--assume-webhook",
        action="store_true",
        default=None,
        help="your cluster runs the k8s-grace webhook, so do not report the missing hooks and "
        "short grace periods that it mends as each Pod is created",
    )

    add = command.add_argument_group("what to print").add_argument
    add("--format", choices=FORMATS, default="text", metavar="FORMAT", help=", ".join(FORMATS))
    add("-o", "--output", metavar="FILE", help="write the report to FILE")
    add("-q", "--quiet", action="store_true", help="print only findings, and why the run fails")
    add("--statistics", action="store_true", help="count the findings of each rule instead")
    add("--timeline", action="store_true", help="draw each workload's shutdown")
    add("--color", choices=COLOR, default="auto", metavar="WHEN", help=f"{', '.join(COLOR)} (auto)")
    config.add_flags(command)
    return command


def parse_flags(argv: list[str] | None) -> argparse.Namespace:
    command = parser()
    flags = command.parse_intermixed_args(argv)
    if flags.fix and flags.diff:
        command.error("--fix and --diff do not go together")
    if flags.timeline and flags.format != "text":
        command.error("--timeline goes with --format text")
    if flags.statistics and flags.format not in ("text", "concise"):
        command.error("--statistics goes with --format text or concise")
    return flags
