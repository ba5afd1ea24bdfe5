"""The command line of `k8s-grace status`."""

import argparse
import re
from importlib.metadata import version

from k8s_grace_engine.base.settings import SPELLINGS

_EPILOG = """exit status: 0 every Pod that takes traffic is protected, accepted or opted out; 1 some
are not; 2 the cluster cannot be read. --watch runs until interrupted, and then exits with 0"""


def parser() -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(
        description="Show which running Pods can stop without losing requests. Changes nothing.",
        epilog=_EPILOG,
        allow_abbrev=False,
    )
    add = found.add_argument
    add("--json", action="store_true", help="print JSON; with --watch, one object a line")
    add("-w", "--watch", action="store_true", help="print a line for each Pod that stops")
    add("--metrics-port", type=_port, metavar="PORT", help="with --watch, serve /metrics here")
    add("--metrics-host", metavar="HOST", help="on this address, or * for all (127.0.0.1)")
    add("--version", action="version", version=f"%(prog)s {version('k8s-grace')}")

    add = found.add_argument_group("the cluster, as in kubectl").add_argument
    add("--kubeconfig", metavar="FILE")
    add("--context")
    add("-n", "--namespace", type=_namespace)
    add("-A", "--all-namespaces", action="store_true")
    add("-l", "--selector", default="", help="of Pods' labels, such as app=web")

    add = found.add_argument_group("settings (each replaces the installed webhook's)").add_argument
    for name, spelling in SPELLINGS.items():
        add(f"--{name}", dest=name, metavar=spelling.metavar, help=spelling.meaning)
    return found


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) <= 65535):
        raise argparse.ArgumentTypeError("must be a number up to 65535")
    return int(text)


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9-]{0,63}", text):
        raise argparse.ArgumentTypeError("must be lower-case letters, digits and hyphens")
    return text
