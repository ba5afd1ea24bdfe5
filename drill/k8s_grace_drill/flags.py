"""The command line, and the plan that it stands for."""

import argparse
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from . import plan
from .errors import DrillError
from .protocols import check, default_method
from .trust import Trust

_EPILOG = """exit status: 0 no request failed; 1 some did, or --max-slowdown was exceeded; 2 no Pod
was stopped (bad usage, an unhealthy URL, or you said no); 3 none failed, but the drill proves
nothing, and says why"""


def _number(least: float, most: float, timed: bool = True) -> Callable[[str], float]:
    def parse(text: str) -> float:
        text = text.strip()
        unit = {"s": 1, "m": 60}.get(text[-1:]) if timed else None
        try:
            value = float(text[:-1]) * unit if unit else float(text)
            if least <= value <= most:
                return value
        except ValueError:
            pass
        what = "seconds (10, 10s or 1.5m)" if timed else "a number"
        raise argparse.ArgumentTypeError(f"must be {what}, from {least:g} to {most:g}")

    return parse


def parser() -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(
        usage="%(prog)s KIND/NAME --url URL [options]",
        description="Stop a workload's Pods under load, count the requests that fail, and say why.",
        epilog=_EPILOG,
        allow_abbrev=False,
    )
    add = found.add_argument
    add("target", metavar="KIND/NAME", help="a deployment, statefulset, daemonset or Argo rollout")
    add(
        "--event",
        choices=plan.EVENT_NAMES,
        default="restart",
        help="restart it, evict its Pods on one node, or halve its replicas for a time (restart)",
    )
    add("-y", "--yes", action="store_true", help="go ahead without asking")
    add("--strict", action="store_true", help="exit 3 for a near miss, such as a Pod with no hook")
    add(
        "--max-slowdown",
        type=_number(2, 10_000, timed=False),
        metavar="N",
        help="exit 1 if requests are over N times slower while new Pods are young",
    )
    add("--json", action="store_true", help="print the verdict as JSON")
    add("--report", type=Path, metavar="FILE.html", help="also write it as a page, with a timeline")
    add("--version", action="version", version=f"%(prog)s {version('k8s-grace')}")

    add = found.add_argument_group("the request").add_argument
    add(
        "--url",
        action="append",
        required=True,
        help="leads to the workload, by http(s), h2c, h2, grpc(s) or ws(s); may be repeated",
    )
    add("--indirect", action="store_true", help="a URL is the Service of Pods that call these")
    add("-X", "--method", help="GET, or POST if there is --data")
    add("-H", "--header", action="append", default=[], help="'Name: value', or @FILE of such lines")
    add("-d", "--data", help="the body or message, or @FILE")
    add("--expect", default="2xx", metavar="STATUSES", help="those that count as success (2xx)")
    add("--cacert", metavar="FILE", help="trust this authority for a URL with TLS")
    add("--insecure", action="store_true", help="do not check the URL's certificate")

    add = found.add_argument_group("the load").add_argument
    rate = _number(1, plan.MAX_RATE, timed=False)
    add("--rate", type=rate, default=50.0, metavar="N", help="requests a second to each URL (50)")
    kinds = ("both", "new", "kept-alive")
    add("--connections", choices=kinds, default="both", help="both: half the rate on each kind")
    for flag, least, most, meaning in (
        ("timeout", 0.1, 300, "for each request"),
        ("warm-up", 0.5, 300, "load before the event, which must not fail"),
        ("young", 0, 300, "a ready Pod's first seconds, whose latency is compared; 0 for none"),
        ("cool-down", 1, 300, "load after the last old Pod, young Pod and failure"),
        ("max-time", 1, plan.MAX_SECONDS, "stop the load then, whatever happens"),
    ):
        default = getattr(plan.Plan, flag.replace("-", "_"))
        seconds, text = _number(least, most), f"{meaning} ({default} s)"
        add(f"--{flag}", type=seconds, default=default, metavar="TIME", help=text)

    add = found.add_argument_group("the cluster, as in kubectl").add_argument
    add("--kubeconfig", metavar="FILE")
    add("--context")
    add("-n", "--namespace")
    return found


def plan_of(flags: argparse.Namespace) -> plan.Plan:
    if flags.max_time <= flags.warm_up + flags.cool_down:
        raise DrillError("--max-time must be longer than --warm-up and --cool-down together")
    if flags.max_slowdown and not flags.young:
        raise DrillError("--max-slowdown needs a --young above 0")
    both = flags.connections == "both"
    streams = plan.streams(
        flags.url, ("new", "kept-alive") if both else [flags.connections], flags.rate
    )
    body = None if flags.data is None else plan.body(flags.data)
    headers = plan.headers(flags.header, has_body=body is not None)
    authorized = any(name.lower() == "authorization" for name, _ in headers)
    if authorized and any(stream.url.raw_user or stream.url.raw_password for stream in streams):
        raise DrillError("give either an Authorization header or a user in the URL, not both")
    made = plan.Plan(
        streams,
        plan.method(flags.method or default_method(streams, body)),
        headers,
        body,
        plan.statuses(flags.expect),
        Trust(flags.cacert, flags.insecure),
        flags.timeout,
        flags.warm_up,
        flags.cool_down,
        flags.max_time,
        flags.indirect,
        flags.strict,
        flags.event,
        flags.young,
        flags.max_slowdown,
    )
    check(made)
    return made
