"""The k8s-grace-lint command."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from importlib import import_module
from typing import NoReturn, TextIO

from k8s_grace_engine import config
from k8s_grace_engine.settings import SettingError

from .check import Linter, Verdict
from .flags import parse_flags
from .gathering import gather
from .model.report import Diagnostic, Report
from .parsing.source import MAX_FILE_BYTES, STDIN, read_bytes
from .pipeline import run_over
from .policy import Policy, policy_from
from .terminal import counted, printable

_SIGNALLED = 128  # plus the signal's number, as a shell has it
_CLOSED_PIPE = _SIGNALLED + 13


class _Stopped(BaseException):
    """By the signal of this number."""


def run() -> NoReturn:
    # A run makes many objects and next to no cycles, so collecting is all cost. So is freeing
    # them one by one at the end.
    gc.disable()
    status = 2  # whatever goes wrong: Python's own 1 would read as "findings"
    try:
        _unwind_on_signals()
        sys.stdout, sys.stderr = _buffered(sys.stdout), _buffered(sys.stderr)
        outcome = main()
        sys.stdout.flush()
        sys.stderr.flush()
        status = outcome
    except BrokenPipeError:
        status = _CLOSED_PIPE
    except _Stopped as stop:
        status = _SIGNALLED + stop.args[0]
    except SystemExit as ending:  # argparse's
        sys.stdout.flush()
        status = 2 if ending.code else 0
    except OSError as error:  # such as a full disk under the report
        _say(f"k8s-grace-lint: {error}")
    except MemoryError:
        _say("k8s-grace-lint: out of memory")
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        with suppress(OSError):
            sys.stderr.flush()
        os._exit(status)


def _unwind_on_signals() -> None:
    """So that temporary files are removed, and helm and the workers are ended."""

    def stop(number: int, frame: object) -> NoReturn:
        raise _Stopped(number)

    for number in signal.Signals:
        wanted = number.name in ("SIGINT", "SIGTERM", "SIGHUP")
        if wanted and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)


def _buffered(stream: TextIO) -> TextIO:
    """Under PYTHONUNBUFFERED, Python takes a write that a full disk cut short for a whole one."""
    return open(
        stream.fileno(), "w", encoding=stream.encoding, errors="backslashreplace", closefd=False
    )


def main(argv: list[str] | None = None) -> int:
    flags = parse_flags(argv)
    try:
        if flags.version or flags.list_rules or flags.explain is not None:
            sys.stdout.write(_information(flags))
            return 0
        return _lint(flags, policy_from(config.load(flags), flags))
    except SettingError as error:
        _say(f"k8s-grace-lint: {error}")
        return 2


def _information(flags: argparse.Namespace) -> str:
    from importlib.metadata import version

    from .manual import explanation, rule_list

    if flags.version:
        return f"k8s-grace-lint {version('k8s-grace')}\n"
    return rule_list() if flags.list_rules else explanation(flags.explain)


def _lint(flags: argparse.Namespace, policy: Policy) -> int:
    for path in flags.values or ():
        if not os.path.exists(path):
            raise SettingError(f"--values {path}: no such file")
    baseline = None
    if policy.baseline and not flags.write_baseline:
        from .suppress.baseline import Baseline

        baseline = Baseline(policy.baseline)
    stdin = read_bytes(sys.stdin.buffer) if "-" in flags.paths else None

    linter = Linter(policy)
    fixing = flags.fix or flags.diff
    gathered = gather(flags, policy)
    report, verdicts = run_over(gathered, stdin, linter, fixing or flags.timeline)
    if fixing:
        excused = baseline.has if baseline else lambda diagnostic: False
        changed, stdin = _fix(flags, linter, verdicts, excused, gathered.editable, stdin)
        if changed:  # report what is left, at the lines where it now stands
            del gathered, report, verdicts  # or both readings of every file would be held at once
            linter = Linter(policy)
            report, verdicts = run_over(gather(flags, policy), stdin, linter, flags.timeline)
        if flags.fix:  # it has done what it can
            left = [item._replace(fixable=False) for item in report.diagnostics]
            report = report._replace(diagnostics=left)

    if flags.write_baseline:
        report = _accept(flags.write_baseline, report, flags.paths)
    elif baseline:
        new = baseline.new_among(report.diagnostics)
        report = report._replace(diagnostics=new, baselined=len(report.diagnostics) - len(new))
    # Where standard output carries a manifest or a diff, the report must stay out of it.
    stream = sys.stderr if flags.diff or (flags.fix and stdin is not None) else sys.stdout
    if flags.timeline:
        from .formats.timeline import write_timelines

        write_timelines(verdicts, stream)
    import_module(f".formats.{flags.format}", __package__).write(report, stream)
    stream.flush()
    return report.exit_status(policy.fail_on)


def _fix(
    flags: argparse.Namespace,
    linter: Linter,
    verdicts: list[Verdict],
    excused: Callable[[Diagnostic], bool],
    editable: Collection[str] | None,
    stdin: bytes | None,
) -> tuple[bool, bytes | None]:
    """Whether anything was changed, and standard input as it now is."""
    from .fixing.applying import apply_fixes
    from .fixing.planning import plan_fixes

    fixes = plan_fixes(linter, verdicts, excused, editable)
    fixed, changes, notes = apply_fixes(fixes, stdin, flags.fix)
    for note in notes:
        _say(*note)
    if flags.diff:
        for change in changes.values():
            sys.stdout.buffer.writelines(change.diff())
        return False, stdin
    if stdin is not None and len(stdin) <= MAX_FILE_BYTES:
        stdin = b"".join(changes[STDIN].content()) if STDIN in changes else stdin
        sys.stdout.buffer.write(stdin)
    if fixed:
        _say(f"Fixed {counted(fixed, 'workload')} in {counted(len(changes), 'file')}.")
    return bool(changes), stdin


def _accept(path: str, report: Report, checked: list[str]) -> Report:
    from .suppress.baseline import write_baseline

    try:
        write_baseline(path, report, checked)
    except OSError as error:
        raise SettingError(f"--write-baseline {path}: {error.strerror}") from None
    _say(f"Wrote {counted(len(report.diagnostics), 'finding')} to {path}.")
    return report._replace(diagnostics=[], baselined=len(report.diagnostics))


def _say(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)
