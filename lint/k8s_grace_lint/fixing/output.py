"""What --diff and --fix print, before the report."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from k8s_grace_engine.base.wording import counted
from k8s_grace_engine.rules import RULES

from ..files import MAX_FILE_BYTES
from ..model.report import Report
from ..terminal import say
from .applying import Applied


def show_diff(applied: Applied) -> None:
    for note in applied.notes:
        say(*note)
    for change in applied.changes.values():
        sys.stdout.buffer.writelines(change.diff())


def show_fixed(applied: Applied, stdin: bytes | None) -> None:
    """`stdin` is as it was read. Past the limit of size, that is only its beginning."""
    for note in applied.notes:
        say(*note)
    if stdin is not None and len(stdin) <= MAX_FILE_BYTES:
        sys.stdout.buffer.write(applied.stdin or stdin)


class Edited(NamedTuple):
    """A workload that --fix has edited, without its text, which the next reading replaces."""

    subject: str
    key: tuple[str, str, str]  # its kind, namespace and name, as they are written
    file: str
    overlays: set[str]
    left: Sequence[str]


def edited_in(applied: Applied) -> list[Edited]:
    return [
        Edited(
            fix.subject,
            (fix.workload.kind, fix.workload.namespace, fix.workload.name),
            fix.source.name,
            {built.built_by for built in fix.builds},
            fix.left,
        )
        for fix in applied.made
    ]


def say_what_was_fixed(edited: list[Edited], afterwards: Report, quiet: bool) -> None:
    """It is fixed only if the next reading agrees, since an overlay may undo an edit."""
    undone = defaultdict(list)
    for item in afterwards.diagnostics:
        if RULES[item.rule].fixable and RULES[item.rule].loses_requests and item.overlay:
            undone[item.kind, *(item.written or ())].append(item)
    fixed = []
    for subject, key, file, overlays, left in edited:
        again = (item.rule for item in undone.get(key, ()) if item.overlay in overlays)
        if rules := " and ".join(dict.fromkeys([*left, *again])):
            say(f"{subject} was edited, but still loses requests to {rules}.")
        else:
            fixed.append(file)
    if fixed and not quiet:
        say(f"Fixed {counted(len(fixed), 'workload')} in {counted(len(set(fixed)), 'file')}.")
