"""What --diff and --fix print, before the report."""

import sys

from k8s_grace_engine.base.wording import counted

from ..files import MAX_FILE_BYTES
from ..terminal import say
from .applying import Applied


def show_diff(applied: Applied) -> None:
    for note in applied.notes:
        say(*note)
    for change in applied.changes.values():
        sys.stdout.buffer.writelines(change.diff())


def show_fixed(applied: Applied, stdin: bytes | None, quiet: bool) -> None:
    """`stdin` is as it was read. Past the limit of size, that is only its beginning."""
    for note in applied.notes:
        say(*note)
    if stdin is not None and len(stdin) <= MAX_FILE_BYTES:
        sys.stdout.buffer.write(applied.stdin or stdin)
    if applied.made and not quiet:
        files = counted(len(applied.changes), "file")
        say(f"Fixed {counted(len(applied.made), 'workload')} in {files}.")
