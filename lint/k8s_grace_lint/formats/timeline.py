"""A picture of each workload's shutdown."""

from collections.abc import Iterator
from typing import NamedTuple, TextIO

from k8s_grace_engine.base.wording import printable
from k8s_grace_engine.model.workload import Container
from k8s_grace_engine.planning.assessment import Assessment
from k8s_grace_engine.planning.budget import serving_time
from k8s_grace_engine.rules.findings import in_seconds

from ..model.report import title
from ..model.results import Result
from ..terminal import Paint

_WIDTH = 40
_LEGEND = "= hook   ? hook, perhaps   T SIGTERM   ~ still serving   - drain   K SIGKILL\n\n"
# However late its SIGTERM, the kubelet gives a container this long before SIGKILL.
_LAST_CHANCE = 2


class _Life(NamedTuple):
    """Seconds after the Pod's deletion."""

    hook_certain: float
    hook_possible: float
    sigterm: float
    serving_until: float
    sigkill: float


def write_timelines(results: list[Result], stream: TextIO, paint: Paint) -> None:
    shown = [(result.file, result.subject) for result in results if result.reported]
    for file, subject in shown:
        workload = subject.workload
        name = printable(title(workload.kind, workload.namespace, workload.name))
        grace = "unknown" if subject.pod.grace is None else in_seconds(subject.pod.grace)
        stream.write(f"{paint('bold', name)} ({printable(file)}), grace {grace}\n")
        stream.writelines(f"  {line}\n" for line in _picture(subject, paint))
        stream.write("\n")
    if shown:
        stream.write(paint("dim", _LEGEND))


def _picture(subject: Assessment, paint: Paint) -> Iterator[str]:
    pod = subject.pod
    if pod.grace is None or not pod.containers:
        return
    lives = [(item, _life(subject, item, pod.grace, 0)) for item in pod.containers]
    # A native sidecar is signalled once the others have exited: at the earliest, then.
    others = max(life.serving_until for _, life in lives)
    lives += [(item, _life(subject, item, pod.grace, others)) for item in pod.sidecars]
    end = max(life.sigkill for _, life in lives)
    names = [printable(container.name)[:30] for container, _ in lives]
    width = max(map(len, names))
    for name, (container, life) in zip(names, lives, strict=True):
        yield f"{name:<{width}}  {_bar(life, end, paint)}  {_words(container, life)}"
    yield paint("dim", f"{'':<{width}}  0{in_seconds(end):>{_WIDTH}}")


def _life(subject: Assessment, container: Container, grace: int, not_before: float) -> _Life:
    hook = container.hook
    certain = min(grace if hook.endless else hook.min_seconds, grace) if hook else 0
    possible = min(grace if hook.max_seconds is None else hook.max_seconds, grace) if hook else 0
    sigterm = min(max(possible if hook and hook.max_seconds else certain, not_before), grace)
    sigkill = max(grace, sigterm + _LAST_CHANCE)
    serving = sigterm
    if container in subject.traffic.apps:
        serving = min(serving_time(container, subject.pod, subject.settings, sigterm), sigkill)
    return _Life(certain, possible, sigterm, serving, sigkill)


def _bar(life: _Life, end: float, paint: Paint) -> str:
    def cell(seconds: float) -> int:
        return round(seconds / end * _WIDTH)

    cells = ["-" if index >= cell(life.sigterm) else " " for index in range(cell(life.sigkill) + 1)]
    for mark, first, last in (
        ("~", life.sigterm, life.serving_until),
        ("?", 0, life.hook_possible),
        ("=", 0, life.hook_certain),
    ):
        cells[cell(first) : cell(last)] = mark * (cell(last) - cell(first))
    cells[min(cell(life.sigterm), len(cells) - 2)], cells[-1] = "T", "K"
    styles = {"=": "ok", "~": "ok", "?": "warning", "T": "bold", "K": "error", "-": "dim"}
    return "".join(
        paint(styles[mark], mark) if mark in styles else mark
        for mark in "".join(cells).ljust(_WIDTH + 1)
    )


def _words(container: Container, life: _Life) -> str:
    hook = container.hook
    parts = ["no hook"]
    if hook and hook.kind == "fixed" and hook.min_seconds == hook.max_seconds:
        parts = [f"hook {in_seconds(hook.min_seconds)}"]
    elif hook:
        parts = [f"{hook.kind} hook"]
    exact = life.sigterm == life.hook_certain == life.hook_possible
    later = life.hook_possible > life.sigterm or life.sigterm > life.hook_possible
    when = "at" if exact else "from" if later else "by"
    parts.append(f"SIGTERM {when} {in_seconds(life.sigterm)}")
    if life.serving_until > life.sigterm:
        parts.append(f"serves until {in_seconds(life.serving_until)}")
    parts.append(f"{'at most ' * later}{in_seconds(life.sigkill - life.serving_until)} to drain")
    return ", ".join(parts)
