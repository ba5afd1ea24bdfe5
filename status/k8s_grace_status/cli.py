"""The `k8s-grace status` command."""

import argparse
import asyncio
import os
import sys

from k8s_grace_engine.base.settings import SPELLINGS, SettingError, Settings, changed
from k8s_grace_engine.base.wording import printable
from k8s_grace_kube.access import Access
from k8s_grace_kube.clients import json_client
from k8s_grace_kube.errors import ClusterError
from k8s_grace_kube.kubeconfig import from_kubeconfig

from . import report
from .flags import parser
from .view import Scope, View, read_once
from .workloads import summarize

_UNREADABLE = 2
_API_SECONDS = 60  # the API server's own limit for a request


def main(argv: list[str] | None = None) -> int:
    command = parser()
    flags = command.parse_args(argv)
    if flags.metrics_port is not None and not flags.watch:
        command.error("--metrics-port needs --watch")
    if flags.metrics_host is not None and flags.metrics_port is None:
        command.error("--metrics-host needs --metrics-port")
    try:
        overrides = _overrides(flags)
        access = from_kubeconfig(flags.kubeconfig, flags.context, flags.namespace)
        scope = Scope("" if flags.all_namespaces else access.namespace, flags.selector)
        return asyncio.run(
            (_watch if flags.watch else _show)(flags, access, View(scope, overrides))
        )
    except (ClusterError, SettingError) as error:
        report.say(f"k8s-grace status: {error}")
        return _UNREADABLE
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        _close_output()
        return 0


def _overrides(flags: argparse.Namespace) -> dict[str, str]:
    given = {name: value for name in SPELLINGS if (value := getattr(flags, name)) is not None}
    for name, value in given.items():
        changed(Settings(), name, value, f"--{name}")  # to refuse it before any request
    return given


async def _show(flags: argparse.Namespace, access: Access, view: View) -> int:
    async with json_client(access, _API_SECONDS) as http:
        await read_once(http, view)
    summary = summarize(view)
    heading = report.heading(view)
    try:
        if flags.json:
            for line in heading:
                report.say(line)
            print(report.as_json(summary), flush=True)
        else:
            lines = [*heading, "", *report.table(summary, view.scope)]
            print("\n".join(map(printable, lines)), flush=True)
    except BrokenPipeError:  # the status must not depend on how much `head` reads
        _close_output()
    return 1 if any(row.unprotected for row in summary.rows) else 0


async def _watch(flags: argparse.Namespace, access: Access, view: View) -> int:
    from .metrics import serve
    from .watch import Watcher

    metrics = None
    if flags.metrics_port is not None:
        metrics = serve(flags.metrics_host or "127.0.0.1", flags.metrics_port)
    async with json_client(access, _API_SECONDS) as http:
        await Watcher(http, view, metrics, flags.json).run()
    return 0


def _close_output() -> None:
    """Or Python complains of the pipe once more as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
