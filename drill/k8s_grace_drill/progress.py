"""Live progress on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from contextlib import suppress

from tqdm import tqdm

from .pods import Life
from .tally import Tally

_LOG_SECONDS = 5


class Progress:
    def __init__(self) -> None:
        self._began = self._logged = time.monotonic()
        self._phase = ""
        self._bar = tqdm(
            disable=None,  # off a terminal
            leave=False,
            dynamic_ncols=True,
            bar_format="{elapsed} {desc} |{bar:10}| {n}/{total} old Pods gone{postfix}",
            total=1,
            delay=0.1,  # until there is something to show
        )

    def show(self, phase: str, tallies: list[Tally], lives: list[Life]) -> None:
        now = time.monotonic()
        if self._bar.disable and phase == self._phase and now < self._logged + _LOG_SECONDS:
            return
        self._phase, self._logged = phase, now
        old = [life for life in lives if life.must_go]
        gone = sum(life.gone is not None for life in old)
        counts = f"{sum(x.sent for x in tallies):,} sent"
        counts += f", {sum(len(x.failures) for x in tallies):,} failed"
        if unsent := sum(x.unsent.total() for x in tallies):
            counts += f", {unsent:,} unsent"
        if self._bar.disable:
            line = f"{now - self._began:4.0f} s {phase}: {gone}/{len(old)} old Pods gone, {counts}"
            with suppress(OSError):  # Ctrl-C also ends a `| tee`, and a hang-up the terminal
                print(line, file=sys.stderr, flush=True)
            return
        self._bar.total = max(len(old), 1)
        self._bar.set_description_str(phase, refresh=False)
        self._bar.set_postfix_str(counts, refresh=False)
        self._bar.miniters = 0
        self._bar.update(gone - self._bar.n)

    def close(self) -> None:
        self._bar.close()
