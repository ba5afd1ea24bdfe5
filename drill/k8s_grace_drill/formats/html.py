"""The verdict as one page, which runs no script and fetches nothing."""

from collections.abc import Iterable, Iterator

from ..verdict import Verdict
from .chart import LEGEND, chart, text
from .text import COLUMNS, NUMERIC, counted, facts, latency_table, rows

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff;
  max-width: 1000px; margin: 20px auto; padding: 0 20px }
h1 { font-size: 24px; margin: 0 0 8px } h2 { font-size: 16px; margin: 0 }
h1.passed { color: #14703c } h1.failed { color: #c21f2b } h1.inconclusive { color: #8a5a00 }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 14px; margin: 6px 0 }
dt, small, th { color: #586374 } dd { margin: 0; overflow-wrap: anywhere }
svg { width: 100%; display: block; margin-top: 8px }
svg text { font-size: 11px; fill: #586374 } svg .strong { font-size: 12px; fill: #1c2430 }
rect { shape-rendering: crispEdges } rect, circle { fill: var(--c) }
.grid { stroke: #dfe3e9 } .restart { stroke: #1c2430; stroke-dasharray: 3 3 }
.ok { --c: #cfe8d6 } .bad { --c: #d6222f } .unsent { --c: #8b6fc0 } .starting { --c: #c9d1dc }
.ready { --c: #4a86c5 } .waiting { --c: #f2c14e } .stopping { --c: #b4651d } .killed { --c: #000 }
.legend { display: flex; flex-wrap: wrap; gap: 0 16px; justify-content: end; font-size: 13px }
.legend i { display: inline-block; width: 11px; height: 11px; margin-right: 5px;
  background: var(--c) }
.legend .killed { border-radius: 50% }
section { border-left: 4px solid #d6222f; padding: 2px 12px; margin: 14px 0 }
section.doubt { border-color: #f2c14e } section.note { border-color: #c9d1dc }
table { border-collapse: collapse; margin: 14px 0 } .number { text-align: right }
th, td { text-align: left; padding: 3px 18px 3px 0; border-bottom: 1px solid #dfe3e9 }
"""


def render(verdict: Verdict) -> str:
    return "\n".join(_page(verdict)) + "\n"


def _page(verdict: Verdict) -> Iterator[str]:
    observed = verdict.observed
    yield '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    yield f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
    yield f"<title>{text(observed.workload)}: drill {verdict.result}</title>"
    yield f"<style>{_STYLE}</style>"
    yield f'<h1 class="{verdict.result}">{text(verdict.headline)}</h1>'
    yield _definitions(facts(verdict))
    yield from (f'<section class="doubt">{text(doubt)}</section>' for doubt in verdict.doubts)
    yield chart(observed)
    keys = [f'<span><i class="{style}"></i>{meaning}</span>' for style, meaning in LEGEND.items()]
    yield f'<div class="legend">{"".join(keys)}</div>'
    for cause in verdict.causes:
        title = f"Likely cause: {cause.name} <small>{text(counted(cause.kinds))}</small>"
        details = _definitions([("what", cause.what), ("when", cause.when), ("help", cause.fix)])
        yield f"<section><h2>{title}</h2>{details}</section>"
    for slow in verdict.slow_starts:
        title = f"Slow start: {slow.times:g} times slower <small>{text(slow.url)}</small>"
        details = _definitions([("what", slow.what), ("help", slow.fix)])
        style = "" if slow.past_limit else ' class="doubt"'
        yield f"<section{style}><h2>{title}</h2>{details}</section>"
    for heading, *cells in filter(None, ([COLUMNS, *rows(observed)], latency_table(verdict))):
        yield f"<table>{_row('th', heading)}{''.join(_row('td', row) for row in cells)}</table>"
    yield from (f'<section class="note">{text(note)}</section>' for note in verdict.notes)
    yield f"<small>k8s-grace-drill, {observed.date:%Y-%m-%d %H:%M:%S} UTC</small>\n</html>"


def _definitions(pairs: Iterable[tuple[str, str]]) -> str:
    return f"<dl>{''.join(f'<dt>{name}</dt><dd>{text(value)}</dd>' for name, value in pairs)}</dl>"


def _row(tag: str, cells: Iterable[str]) -> str:
    row = ""
    for index, cell in enumerate(cells):
        style = ' class="number"' if index in NUMERIC else ""
        row += f"<{tag}{style}>{text(cell)}</{tag}>"
    return f"<tr>{row}</tr>"
