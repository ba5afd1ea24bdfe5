"""Writing for a terminal: colour, progress and remarks."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TextIO, TypeVar

from k8s_grace_engine.base.wording import printable

COLOR = ("auto", "always", "never")
_T = TypeVar("_T")
_PATIENCE_SECONDS = 0.7
_CODES = {"error": "1;31", "warning": "1;33", "note": "1;36", "bold": "1", "dim": "2", "ok": "32"}


class Paint:
    def __init__(self, stream: TextIO, when: str) -> None:
        self._on = when == "always" or (
            when == "auto"
            and stream.isatty()
            and not os.environ.get("NO_COLOR")
            and os.environ.get("TERM") != "dumb"
        )

    def __call__(self, style: str, text: str) -> str:
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if self._on and text else text


def say(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)


def with_progress(items: Iterable[_T], total: int, unit: str, scale: int = 1) -> Iterator[_T]:
    """Shows a bar once a run on a terminal turns out to be long.

    Each item stands for `scale`, where other processes have as many again.
    """
    rest = iter(items)
    if not sys.stderr.isatty():
        yield from rest
        return
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for done, item in enumerate(rest, 1):
        yield item
        if time.monotonic() > deadline:
            from tqdm import tqdm  # slow to import, so short runs never do

            yield from tqdm(
                rest,
                total=total,
                initial=done,
                unit=f" {unit}",
                unit_scale=scale > 1 and scale,
                leave=False,
            )
