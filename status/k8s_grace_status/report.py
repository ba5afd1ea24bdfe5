"""The summary as a table, or as JSON."""

import sys
from collections import defaultdict
from collections.abc import Iterator

import orjson

from k8s_grace_engine.base.settings import AUTO, NONE
from k8s_grace_engine.base.wording import counted, printable

from .installation import Installation, in_brief
from .view import Scope, View
from .workloads import Agent, Entry, Row, Summary

_COLUMNS = ("NAMESPACE", "WORKLOAD", "PROTECTED", "WAIT", "GRACE", "AGENT", "TO DO")
_NAMES_IN_TABLE = 10


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def heading(view: View) -> list[str]:
    lines = []
    for installation in view.installations:
        lines += [f"Webhook:   {_webhook(installation)}"]
        lines += [f"Settings:  {_settings(view, installation)}"]
    unseen = defaultdict(list)
    for table in view.tables():
        if table.error:
            unseen[in_brief(table.error)].append(table.selection.plural)
    return lines + [f"Not seen:  {', '.join(sorted(x))} ({why})" for why, x in unseen.items()]


def _webhook(installation: Installation) -> str:
    registration, ready = installation.registration, installation.ready
    if installation.hidden == "forbidden":
        return "unknown: you may not list mutatingwebhookconfigurations"
    if installation.hidden:
        return f"unknown: {installation.hidden}"
    if not registration:
        return "not registered, so new Pods get no hook"
    if not registration.service:
        state = "by URL, so it has no endpoints to look at"
    elif ready is None:
        state = "but its endpoints could not be read"
    elif ready:
        state = f"with {counted(ready, 'ready endpoint')}"
    else:
        state = "but has no ready endpoints, so new Pods get no hook"
    audit = "; it is auditing, and changes nothing" * installation.audit
    return f"{registration.name} is registered, {state}{audit}"


def _settings(view: View, installation: Installation) -> str:
    settings = view.settings(installation)
    origin = "the defaults"
    if installation.origin:
        origin = f"the installed webhook's ({installation.origin})"
    if view.overrides:
        origin = f"the flags {', '.join(f'--{name}' for name in view.overrides)}, else {origin}"
    values = f"delay {settings.delay}s, drain {settings.drain}s, margin {settings.margin}s"
    agent = f", agent {settings.agent}" * (settings.agent != NONE)
    problem = f"; {installation.problem}" if installation.problem else ""
    return f"{values}, min-delay {settings.min_delay}s{agent}: {origin}{problem}"


def table(summary: Summary, scope: Scope) -> list[str]:
    cells = [_COLUMNS, *(line for row in summary.rows for line in _lines(row))]
    widths = [max(len(line[at]) for line in cells) for at in range(len(_COLUMNS) - 1)]
    lines = ["  ".join(map(str.ljust, line, [*widths, 0])).rstrip() for line in cells]
    lines = [*lines, ""] if summary.rows else []
    if quiet := summary.without_traffic:
        verb = "takes" if len(quiet) == 1 else "take"
        pods = counted(sum(quiet.values()), "Pod")
        lines.append(f"{counted(len(quiet), 'workload')} ({pods}) {verb} no traffic.")
    if summary.rows:
        lines.append(_totals(summary.rows))
    return lines or [f"No Pod is running in {scope}."]


def _lines(row: Row) -> Iterator[tuple[str, ...]]:
    texts = []
    for entry in row.entries:
        texts.append(entry.message)
        if entry.pods and row.name.kind != "Pod":
            more = len(entry.pods) - _NAMES_IN_TABLE
            names = ", ".join(entry.pods[:_NAMES_IN_TABLE])
            texts.append(f"  {names}" + f" and {more:,} more (see --json)" * (more > 0))
    cells: tuple[str, ...] = (
        row.name.namespace,
        row.name.title,
        f"{row.protected}/{row.pods}",
        "?" if row.wait is None else f"{row.wait:.15g}s",
        f"{row.grace}s",
        ",".join(map(_agent, row.agents)) or "-",
    )
    for text in texts or [""]:
        yield *cells, text
        cells = ("",) * len(cells)


def _agent(agent: Agent) -> str:
    return "?" if agent.runtime == AUTO else agent.runtime + "(aside)" * agent.stood_aside


def _totals(rows: list[Row]) -> str:
    protected, opted_out = sum(x.protected for x in rows), sum(x.opted_out for x in rows)
    parts = [f"{protected:,} protected", f"{sum(x.unprotected for x in rows):,} not protected"]
    accepted = sum(x.accepted for x in rows)
    parts += [f"{accepted:,} accepted"] * bool(accepted)
    parts += [f"{opted_out:,} opted out"] * bool(opted_out)
    return f"Pods that take traffic: {', '.join(parts)}."


def as_json(summary: Summary) -> str:
    workloads = [
        {
            **row.name._asdict(),
            "pods": row.pods,
            "protected": row.protected,
            "accepted": row.accepted,
            "wait": row.wait if row.wait is None or row.wait % 1 else int(min(row.wait, 2**62)),
            "grace": row.grace,
            "agent": ",".join(sorted({x.runtime for x in row.agents} - {AUTO})) or None,
            "reasons": [{"reason": x.reason, "message": _with_names(x)} for x in row.entries],
        }
        for row in summary.rows
    ]
    return orjson.dumps({"version": 1, "workloads": workloads}, option=orjson.OPT_INDENT_2).decode()


def _with_names(entry: Entry) -> str:
    return f"{entry.message}. Pods: {', '.join(entry.pods)}" if entry.pods else entry.message
