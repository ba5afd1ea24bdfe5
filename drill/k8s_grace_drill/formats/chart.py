"""Requests and Pod lifetimes on one time axis, as SVG."""

from collections import Counter
from collections.abc import Iterator
from html import escape
from math import ceil, floor, inf

from k8s_grace_engine.base.wording import printable

from ..observation import Observation
from ..pods import Life
from ..tally import TICKS, Tally, tick
from .text import counted

_WIDTH, _LEFT, _RIGHT = 1000, 220, 10
_STREAM, _POD, _GAP = 40, 13, 8
_MAX_BARS = 200
_LABEL_LENGTH = 32
LEGEND = {
    "ok": "answered",
    "bad": "failed",
    "unsent": "not sent",
    "starting": "Pod starting",
    "ready": "ready",
    "waiting": "deleted, still serving",
    "stopping": "stopping",
    "killed": "SIGKILL",
}


def text(value: str) -> str:
    return escape(printable(value))


def chart(observed: Observation) -> str:
    axis, event = _Axis(observed), observed.plan.event_name
    parts: list[str] = []
    y = 22
    for tally in observed.tallies:
        parts += _stream(axis, tally, y)
        y += _STREAM + _GAP
    old = sorted(observed.old, key=lambda life: inf if life.deleted is None else life.deleted)
    for lives in old, [life for life in observed.lives if life.spared], observed.new:
        y += _GAP // 2
        for life in lives:
            parts += _pod(axis, life, y)
            y += _POD
    return "\n".join(
        [
            f'<svg viewBox="0 0 {_WIDTH} {y + 24}" role="img" aria-label="Timeline">',
            *axis.grid(y + 4),
            *parts,
            f'<path class="restart" d="M{axis.x(observed.restarted):.1f} 4V{y + 4}"/>',
            f'<text x="{axis.x(observed.restarted) + 4:.1f}" y="13">{event}</text>',
            "</svg>",
        ]
    )


class _Axis:
    def __init__(self, observed: Observation) -> None:
        self.start, self.zero = observed.began, observed.restarted
        self.end = max(observed.ended, observed.began + 1)
        # Ticks to a bar: enough for a few requests, so that a steady load looks steady.
        fewest = 4 * TICKS / observed.plan.streams[0].rate
        self.bar = ceil(max((self.end - self.start) * TICKS / _MAX_BARS, fewest))

    def x(self, moment: float) -> float:
        share = (moment - self.start) / (self.end - self.start)
        return round(_LEFT + min(max(share, 0), 1) * (_WIDTH - _LEFT - _RIGHT), 1)

    def box(self, style: str, start: float, end: float, y: float, height: float, title: str) -> str:
        left, width = self.x(start), self.x(end) - self.x(start)
        if width <= 0 or height <= 0:
            return ""
        place = f'x="{left:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
        return f'<rect class="{style}" {place}><title>{text(title)}</title></rect>'

    def grid(self, bottom: int) -> Iterator[str]:
        steps = (1, 2, 5, 10, 20, 30, 60, 120, 300)
        step = next((x for x in steps if (self.end - self.start) / x <= 14), 600)
        first, last = ceil((self.start - self.zero) / step), floor((self.end - self.zero) / step)
        for seconds in range(first * step, last * step + 1, step):
            x = f"{self.x(self.zero + seconds):.1f}"
            yield f'<path class="grid" d="M{x} 18V{bottom}"/>'
            yield f'<text x="{x}" y="{bottom + 14}" text-anchor="middle">{seconds} s</text>'


def _label(value: str, y: int, style: str = "") -> str:
    short = value if len(value) <= _LABEL_LENGTH else "..." + value[3 - _LABEL_LENGTH :]
    place = f'x="{_LEFT - 8}" y="{y}" text-anchor="end"'
    return f'<text class="{style}" {place}><title>{text(value)}</title>{text(short)}</text>'


def _stream(axis: _Axis, tally: Tally, y: int) -> Iterator[str]:
    yield _label(tally.stream.label, y + 17, "strong")
    yield _label(f"{tally.stream.connection}: {len(tally.failures):,} failed", y + 32)
    answered, unsent = Counter[int](), Counter[int]()
    for bars, ticks in (answered, tally.answered), (unsent, tally.unsent):
        for moment, count in ticks.items():
            bars[moment // axis.bar] += count
    failed: dict[int, Counter[str]] = {}
    for failure in tally.failures:
        failed.setdefault(tick(failure.sent) // axis.bar, Counter())[failure.kind] += 1
    for bar in sorted(answered.keys() | unsent.keys() | failed.keys()):
        kinds = failed.get(bar, Counter())
        start, end = bar * axis.bar / TICKS, (bar + 1) * axis.bar / TICKS
        counts = {"answered": answered[bar], **kinds, "not sent": unsent[bar]}
        title = f"{start - axis.zero:+z.1f} s: {counted({k: n for k, n in counts.items() if n})}"
        scale = _STREAM / sum(counts.values())
        # One failure in a thousand must still be seen.
        bad = max(kinds.total() * scale, 6) if kinds else 0
        missing = min(unsent[bar] * scale, _STREAM - bad)
        yield axis.box("unsent", start, end, y, missing, title)
        yield axis.box("ok", start, end, y + missing, _STREAM - missing - bad, title)
        yield axis.box("bad", start, end, y + _STREAM - bad, bad, title)


def _pod(axis: _Axis, life: Life, y: int) -> Iterator[str]:
    yield _label(f"{life.name} {'stays' if life.spared else 'old' if life.old else 'new'}", y + 9)
    deleted = inf if life.deleted is None else life.deleted
    ready = min(inf if life.ready is None else life.ready, deleted)
    edges = [-inf if life.created is None else life.created, ready, deleted, life.stops_serving]
    styles = ("starting", "ready", "waiting", "stopping")
    for style, start, end in zip(styles, edges, [*edges[1:], life.ended], strict=True):
        yield axis.box(style, start, end, y, _POD - 3, f"{life.name}: {LEGEND[style]}")
    if life.killed:
        x = f"{axis.x(life.ended):.1f}"
        yield f'<circle class="killed" cx="{x}" cy="{y + 5}" r="5"><title>SIGKILL</title></circle>'
