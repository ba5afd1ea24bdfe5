"""What each agent costs an app, and the size of their image. Exits with 1 past a limit."""

import argparse
import sys
from importlib import import_module
from typing import NamedTuple

from measuring import Costs

from support.agents import image_files

RUNTIMES = ("java", "node", "python")


class Row(NamedTuple):
    subject: str
    measure: str
    value: float
    limit: float
    within: bool


def cost_rows(runtime: str, costs: Costs) -> list[Row]:
    base_ms = costs["start_base_ms"]
    start_limit = max(100, 0.03 * base_ms) if runtime == "java" else 30
    limited = [
        ("Added µs a request", costs["request_us"], 1),
        ("Added system calls a request", costs["syscalls_per_request"], 0),
        (f"Added ms to a start of {base_ms:,.0f}", costs["start_ms"], start_limit),
        ("Added MB of memory", costs["memory_mb"], 10),
    ]
    if "grpc_percent" in costs:
        limited.append(("Added % of a gRPC call's CPU time", costs["grpc_percent"], 1))
    return [Row(runtime, name, value, limit, value <= limit) for name, value, limit in limited]


def image_row(architecture: str) -> Row:
    files = image_files(*RUNTIMES, architecture=architecture)
    size = sum(path.stat().st_size for path in files.values()) / 1e6
    return Row("image", f"MB on {architecture}, not compressed", size, 10, size < 10)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", nargs="*", help=f"of {', '.join(RUNTIMES)}; all by default")
    runtimes = parser.parse_args().runtime or RUNTIMES
    if unknown := set(runtimes).difference(RUNTIMES):
        parser.error(f"there is no agent for {', '.join(sorted(unknown))}")

    rows = [image_row("amd64"), image_row("arm64")]
    added = import_module("loader_cost").added_ms()
    rows.append(Row("loader", "Added ms to another program's start", added, 0.5, added <= 0.5))
    for runtime in runtimes:
        print(f"Measuring {runtime}", file=sys.stderr)
        rows += cost_rows(runtime, import_module(f"{runtime}_cost").measure())

    print("| Agent | Measure | Figure | Limit | |\n|---|---|--:|--:|---|")
    for subject, measure, value, limit, within in rows:
        verdict = "ok" if within else "PAST THE LIMIT"
        print(f"| {subject} | {measure} | {value:z.2f} | {limit:g} | {verdict} |")
    return 0 if all(row.within for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
