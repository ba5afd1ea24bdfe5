"""The k8s-grace-drill command."""

import argparse
import asyncio
import os
import re
import signal
import sys
from contextlib import closing, suppress
from pathlib import Path

from k8s_grace_engine.base.wording import printable
from k8s_grace_kube.errors import ClusterError
from k8s_grace_kube.kubeconfig import from_kubeconfig

from .cluster import Cluster
from .drill import Drill
from .errors import DrillError
from .events import EVENTS, Event
from .flags import parser, plan_of
from .formats import html, json, text
from .load import MAX_IN_FLIGHT
from .observation import Observation
from .plan import Plan
from .progress import Progress
from .verdict import EXIT_STATUS, conclude, least_rate
from .workload import parse_target

_NOT_STARTED = 2


def main(argv: list[str] | None = None) -> int:
    command = parser()
    flags, extra = command.parse_known_args(argv)
    try:
        _refuse_extra(extra)
        plan = plan_of(flags)
        if flags.report:
            _check_writable(flags.report)
        observed = _run(flags, plan)
    except (DrillError, ClusterError, KeyboardInterrupt) as error:
        _say(f"{command.prog}: {str(error) or 'interrupted'}")
        _say(f"Nothing was {EVENTS[flags.event].participle}.")
        return _NOT_STARTED

    verdict = conclude(observed)
    status = EXIT_STATUS[verdict.result]
    if flags.report:
        try:
            flags.report.write_text(html.render(verdict), encoding="utf-8")
        except OSError as error:
            _say(f"{command.prog}: cannot write {flags.report}: {error.strerror}")
            status = status or EXIT_STATUS["inconclusive"]
    _say("")
    report = (json if flags.json else text).render(verdict)
    try:
        print(report, flush=True)
    except BrokenPipeError:  # Ctrl-C has also ended the tee or jq after us
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        print(report, file=sys.stderr)
    return status


def _say(line: str, end: str = "\n") -> None:
    with suppress(OSError):  # the terminal may be gone, and the report is still to be written
        print(printable(line), end=end, file=sys.stderr, flush=True)


def _refuse_extra(arguments: list[str]) -> None:
    # argparse would echo them all, and a header that lost its quotes is among them.
    options = [match[0] for x in arguments if (match := re.match(r"--[a-z-]+|-[A-Za-z]", x))]
    if options:
        raise DrillError(f"unknown option {options[0]}; see --help")
    if arguments:
        raise DrillError("too many arguments: name one workload, and put each header in quotes")


def _check_writable(path: Path) -> None:
    """Now, rather than after the event."""
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise DrillError(f"cannot write the report to {path}")


def _run(flags: argparse.Namespace, plan: Plan) -> Observation:
    target = parse_target(flags.target)
    if flags.namespace and not re.fullmatch(r"[a-z0-9-]{1,63}", flags.namespace):
        raise DrillError("--namespace must be lower-case letters, digits and hyphens")
    cluster = Cluster(from_kubeconfig(flags.kubeconfig, flags.context, flags.namespace), *target)
    with _runner() as runner:
        try:
            event = runner.run(_inspect(cluster, plan))
            _announce(event, plan)
            if not flags.yes:
                _ask()
            with closing(Progress()) as progress:
                return runner.run(_drill(event, plan, progress))
        finally:
            runner.run(cluster.close())


def _runner() -> asyncio.Runner:
    if sys.platform == "win32":
        return asyncio.Runner()
    import resource

    import uvloop

    # The usual 1,024 files are fewer than the requests that a dead route can hold up.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * MAX_IN_FLIGHT if hard == resource.RLIM_INFINITY else min(2 * MAX_IN_FLIGHT, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return asyncio.Runner(loop_factory=uvloop.new_event_loop)


async def _inspect(cluster: Cluster, plan: Plan) -> Event:
    await cluster.refresh()
    event = EVENTS[plan.event](cluster)
    if refusal := event.refusal():
        raise DrillError(refusal)
    await event.check()
    return event


def _announce(event: Event, plan: Plan) -> None:
    access, workload = event.cluster.access, event.cluster.workload
    _say(f"This will {event.intent}")
    _say(f"  in namespace {access.namespace}, context {access.context} ({access.server}),")
    _say(f"  and for up to {plan.max_time:g} s send {plan.rate:g} real {plan.requests} requests/s")
    for label in plan.labels:
        _say(f"  to {label}")
    if plan.rate < (needed := least_rate(workload.replicas)):
        _say(f"Below --rate {needed} it can find failures, but cannot pass.")
    for caution in event.cautions:
        _say(caution)


def _ask() -> None:
    if not sys.stdin or not sys.stdin.isatty():
        raise DrillError("there is no terminal on which to ask: give --yes")
    _say("Go ahead? [y/N] ", end="")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise DrillError("you did not say yes")


async def _drill(event: Event, plan: Plan, progress: Progress) -> Observation:
    drill, loop = Drill(event, plan, progress), asyncio.get_running_loop()

    def interrupt(*_: object) -> None:
        if not loop.is_closed():  # by then we are writing the verdict, and go on with it
            loop.call_soon_threadsafe(drill.interrupt)

    for number in signal.SIGINT, signal.SIGTERM:  # a cancelled pipeline sends the second
        signal.signal(number, interrupt)
    # A closed terminal must not leave a workload scaled down. Under nohup the drill goes on.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, interrupt)
    return await drill.run()
