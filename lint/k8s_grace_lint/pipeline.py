"""One run, from top to bottom: find, render, parse, relate, check, suppress, report, fix, print.

Each stage takes data and the policy, and gives data. None knows the stages after it.
"""

import sys
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from .check import check_sets
from .diagnostics import merged, report_of, with_nothing_fixable, with_refusal
from .files import read_bytes
from .formats import write_report
from .inputs import find_inputs
from .model.objects import Manifest, ObjectSet, Renders
from .model.report import Report
from .model.results import Result
from .model.source import File
from .parallel import in_two_phases, processes_for
from .parsing import parse_files
from .policy import Policy
from .relating import (
    Context,
    Summary,
    context_of,
    deployers_in,
    in_whole_repository,
    relate,
    releases_elsewhere,
    summarise,
    with_doubts,
)
from .rendering import render_charts, render_overlays
from .suppress import suppress, wanted_for_fix
from .terminal import with_progress

if TYPE_CHECKING:
    from .fixing import Edited
    from .suppress.baseline import Baseline


class _Share(NamedTuple):
    """One process's part of the work."""

    files: Iterable[File]
    rendered: list[ObjectSet]


class _Parsed(NamedTuple):
    manifests: list[Manifest]
    rendered: list[ObjectSet]


class _Outcome(NamedTuple):
    report: Report
    results: list[Result]  # only if they were to be kept
    context: Context = Context([], (), ())  # the same
    found: Collection[str] = ()  # the files at or under the paths that were given
    renderable: Sequence[str] = ()  # those paths under which a chart or an overlay was found


def lint(policy: Policy) -> int:
    """The exit status. Raises SettingError."""
    baseline = None
    if policy.baseline:
        from .suppress.baseline import read_baseline

        baseline = read_baseline(policy.baseline)
    stdin = read_bytes(sys.stdin.buffer) if policy.reads_stdin else None

    renders = Renders({}, {})
    outcome = _examine(policy, stdin, renders, keep_results=bool(policy.fix) or policy.timeline)

    edited: list[Edited] = []
    if policy.fix:
        edited, stdin = _fix(outcome, policy, baseline, stdin, renders)
        if edited:  # report what is left, at the lines where it now stands
            del outcome  # or both readings of every file would be held at once
            outcome = _examine(policy, stdin, renders, keep_results=policy.timeline)

    report = outcome.report
    if policy.fix == "write":  # it has done what it can
        report = with_nothing_fixable(report)
    if policy.new_baseline:
        from .suppress.baseline import accept_all

        report = accept_all(report, policy.new_baseline, policy.paths)
    elif baseline:
        report = baseline.excusing(report, policy)
    if edited:
        from .fixing import say_what_was_fixed

        say_what_was_fixed(edited, report, policy.quiet)
    report = with_refusal(report, policy, outcome.renderable)

    write_report(report, outcome.results, policy)
    return report.exit_status(policy.fail_on)


def _examine(policy: Policy, stdin: bytes | None, renders: Renders, keep_results: bool) -> _Outcome:
    inputs = find_inputs(policy, stdin)
    rendered = render_overlays(inputs, policy, renders)

    # Results point into their files' text, so a run that needs them keeps to one process.
    files = rendered.plain
    count = 1 if keep_results else processes_for(len(files))
    shares = [
        _Share(with_progress(files[::count], len(files) // count, "files", count), rendered.sets),
        *(_Share(files[first::count], []) for first in range(1, count)),
    ]

    def between(summaries: list[Summary]) -> Context:
        elsewhere = releases_elsewhere(summaries, inputs, policy, renders)
        has_releases = any(elsewhere) or bool(inputs.helmfiles)
        context = context_of(summaries, rendered, has_releases, policy, renders)
        deployers = deployers_in(summaries, rendered.sets)
        # These join the first share, which stays in this process.
        rendered.sets.extend(
            render_charts(inputs, deployers, context.neighbours, elsewhere, policy, renders)
        )
        return context

    # A workload's Service may be in any file, so all are parsed before any is checked.
    outcomes = in_two_phases(
        shares,
        first=_parse,
        between=between,
        second=partial(_check, policy=policy, stdin=stdin, keep_results=keep_results),
    )
    report = merged([outcome.report for outcome in outcomes])
    return outcomes[0]._replace(report=report, found=inputs.files, renderable=inputs.renderable)


def _parse(share: _Share) -> tuple[_Parsed, Summary]:
    manifests = parse_files(share.files)
    return _Parsed(manifests, share.rendered), summarise(manifests)


def _check(
    parsed: _Parsed, context: Context, policy: Policy, stdin: bytes | None, keep_results: bool
) -> _Outcome:
    plain = with_doubts(relate(parsed.manifests, context), context)
    checked = check_sets(plain, [with_doubts(x, context) for x in parsed.rendered], policy)
    checked = suppress(checked, policy, stdin)
    report = report_of(checked, policy)
    return _Outcome(report, checked.results, context) if keep_results else _Outcome(report, [])


def _fix(
    outcome: _Outcome,
    policy: Policy,
    baseline: "Baseline | None",
    stdin: bytes | None,
    renders: Renders,
) -> tuple[list["Edited"], bytes | None]:
    """The workloads that were edited, and standard input as it now is."""
    from .fixing import apply_fixes, edited_in, plan_fixes, show_diff, show_fixed  # slow to load

    wider = in_whole_repository(outcome.results, outcome.context, outcome.found, policy, renders)
    wanted = wanted_for_fix([*outcome.results, *wider], policy, baseline)
    fixes = plan_fixes(wanted, policy, editable=outcome.found if policy.with_repository else None)
    applied = apply_fixes(fixes, stdin, write=policy.fix == "write")
    if policy.fix == "diff":
        show_diff(applied)
        return [], stdin
    show_fixed(applied, stdin)
    if renders.overlays and applied.changes:
        from .rendering.edited import follow_edits

        fixed = ((built, fix.edits) for fix in applied.made for built in fix.builds)
        follow_edits(renders, applied.changes, fixed)
    return edited_in(applied), applied.stdin or stdin
