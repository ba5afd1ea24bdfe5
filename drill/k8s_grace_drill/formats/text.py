"""The verdict for a terminal, and the sentences and cells that the HTML report shares with it."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping

from k8s_grace_engine.base.wording import printable

from ..observation import Observation
from ..verdict import Verdict

COLUMNS = ("URL", "Connections", "Sent", "Failed", "p99 ms", "Kinds")
NUMERIC = (2, 3, 4)  # in both tables
_LATENCY_COLUMNS = ("URL", "Latency", "Answered", "p50 ms", "p99 ms")
_WIDTH = 100
_NAMED_PODS = 8


def counted(kinds: Mapping[str, int]) -> str:
    return ", ".join(f"{kind} x{count:,}" for kind, count in kinds.items())


def rows(observed: Observation) -> list[tuple[str, ...]]:
    return [
        (
            tally.stream.label,
            tally.stream.connection,
            f"{tally.sent:,}",
            f"{len(tally.failures):,}",
            _number(tally.latency(0.99)),
            counted(tally.kinds),
        )
        for tally in observed.tallies
    ]


def latency_table(verdict: Verdict) -> list[tuple[str, ...]]:
    """With its heading. It is empty under --young 0."""
    plan = verdict.observed.plan
    names = f"before the {plan.event_name}", f"young (first {plan.young:g} s)", "warm"
    cells = [
        (latency.url, name, *map(_number, (len(phase), phase.p50, phase.p99)))
        for latency in verdict.latencies
        for name, phase in zip(names, (latency.before, latency.young, latency.warm), strict=True)
    ]
    return [_LATENCY_COLUMNS, *cells] if plan.young else []


def _number(value: int | None) -> str:
    return "-" if value is None else f"{value:,}"


def facts(verdict: Verdict) -> Iterator[tuple[str, str]]:
    observed, plan = verdict.observed, verdict.observed.plan
    yield (
        "workload",
        f"{observed.workload} in namespace {observed.namespace}, context {observed.context}",
    )
    held = "held" if verdict.rate_held else "NOT held"
    each = " to each URL" if len(plan.labels) > 1 else ""
    yield "load", f"{plan.requests}, {plan.rate:g} requests/s{each} ({held}), no retries"
    yield _event(observed)
    killed = [f"{life.name} ({', '.join(life.killed)})" for life in observed.lives if life.killed]
    more = f" and {len(killed) - _NAMED_PODS} more" if len(killed) > _NAMED_PODS else ""
    yield "SIGKILL", ", ".join(killed[:_NAMED_PODS]) + more if killed else "none seen"
    if any(stream.protocol == "websocket" for stream in plan.streams):
        yield "sockets", _endings(observed)
    if delay := verdict.delay:
        lag = f"routes outlived a Pod's deletion by {delay.measured:.1f} s"
        yield "delay", f"{lag}; use {delay.suggested} s or more"


def _endings(observed: Observation) -> str:
    codes = sum((tally.closes for tally in observed.tallies), Counter[int]())
    cut = codes.pop(1006, 0)
    told = f" ({counted({str(code): count for code, count in codes.most_common()})})" * bool(codes)
    return f"{codes.total():,} told with a close frame{told}, {cut:,} cut with none (1006)"


def _event(observed: Observation) -> tuple[str, str]:
    disruption, count = observed.disruption, len(observed.old)
    label, what = "rollout", f"{count} Pod{'s' * (count != 1)} replaced"
    if disruption.node:
        label, what = (
            "eviction",
            f"{count} of {observed.replicas} Pods, on {disruption.node}, replaced",
        )
    elif disruption.scaled_to:
        label, what = (
            "scaling",
            f"from {observed.replicas} replicas to {disruption.scaled_to} and back",
        )
    if observed.finished is None:
        return label, "not finished" + "; the replica count is restored" * bool(disruption.restored)
    return label, f"{what} in {observed.finished - observed.restarted:.1f} s"


def render(verdict: Verdict) -> str:
    lines = [verdict.headline, ""]
    for name, text in facts(verdict):
        lines += _wrapped(f"  {name:<9} ", text)
    lines += ["", *_table([COLUMNS, *rows(verdict.observed)])]
    if latencies := latency_table(verdict):
        lines += ["", *_table(latencies)]
    for cause in verdict.causes:
        lines += ["", f"likely cause[{cause.name}] {counted(cause.kinds)}"]
        lines += _wrapped("  ", cause.what)
        lines += _wrapped("  when: ", cause.when)
        lines += _wrapped("  help: ", cause.fix)
    for slow in verdict.slow_starts:
        lines += ["", printable(f"slow start: {slow.times:g} times slower at {slow.url}")]
        lines += _wrapped("  ", slow.what)
        lines += _wrapped("  help: ", slow.fix)
    for name, texts in ("doubt: ", verdict.doubts), ("note: ", verdict.notes):
        for text in texts:
            lines += ["", *_wrapped(name, text)]
    return "\n".join(lines)


def _wrapped(prefix: str, text: str) -> list[str]:
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _table(table: list[tuple[str, ...]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = [
            cell.rjust(widths[index]) if index in NUMERIC else cell.ljust(widths[index])
            for index, cell in enumerate(row)
        ]
        yield printable("  " + "  ".join(cells).rstrip())
