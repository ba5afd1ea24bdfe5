"""Which edits to make, in which files."""

import json
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from k8s_grace_engine.checking import mend
from k8s_grace_engine.edits import Edit
from k8s_grace_engine.fields import Path
from k8s_grace_engine.findings import Finding
from k8s_grace_engine.workload import Workload

from ..check import Linter, Verdict
from ..model.origins import obstacle_to_fixing
from ..model.report import Diagnostic, title
from ..parsing.source import STDIN, Source
from ..report import by_home


class Fix(NamedTuple):
    """For one workload, as it stands in a file."""

    source: Source
    start: int
    workload: Workload
    edits: list[Edit]
    obstacle: str = ""

    def instructions(self, why: str) -> list[str]:
        name = title(self.workload.kind, self.workload.namespace, self.workload.name)
        lines = [f"{self.source.name}: {name} is not fixed, because {why}. Set:"]
        lines += [f"  {_dotted(path)}: {json.dumps(value)}" for path, value in self.edits]
        return lines


def plan_fixes(
    linter: Linter,
    verdicts: list[Verdict],
    excused: Callable[[Diagnostic], bool],
    editable: Collection[str] | None,
) -> list[Fix]:
    """With `editable`, other files are left, such as the base of a patch that was named."""
    fixes = []
    for builds in by_home(verdicts):
        fix = _fix(linter, builds, excused)
        name = fix.source.name
        if not (fix.obstacle or editable is None or name in editable or name == STDIN):
            fix = fix._replace(obstacle="its file was not among those given")
        if fix.edits:
            fixes.append(fix)
    return fixes


def _fix(linter: Linter, builds: list[Verdict], excused: Callable[[Diagnostic], bool]) -> Fix:
    home = builds[0].item.site(())
    written = home.entry.workload if home.entry else builds[0].item.workload
    edits: dict[Path, object] = {}
    for build in builds:
        for path, value in _edits(linter, build, written, excused):
            old = edits.get(path, value)
            edits[path] = (
                max(old, value) if isinstance(old, int) and isinstance(value, int) else old
            )
    obstacle = obstacle_to_fixing([build.item for build in builds])
    start = home.entry.start if home.entry else 0
    return Fix(home.source, start, written, [Edit(*edit) for edit in edits.items()], obstacle)


def _edits(
    linter: Linter, build: Verdict, written: Workload, excused: Callable[[Diagnostic], bool]
) -> Iterable[Edit]:
    """The engine's edits to what was built, at the paths of what is written."""
    homes = {container.name: container.path for container in written.pod.containers}

    def is_muted(finding: Finding) -> bool:
        diagnostic = linter.diagnose(build.item, finding._replace(severity="note"))
        return diagnostic is None or excused(diagnostic) or finding.container not in homes

    wanted = [finding for finding, diagnostic in build.findings if not excused(diagnostic)]
    names = {container.path: container.name for container in build.subject.pod.containers}
    for path, value in mend(build.subject, wanted, is_muted):
        moved = build.item.trace and path[:-2] in names
        yield Edit((*homes[names[path[:-2]]], *path[-2:]) if moved else path, value)


def _dotted(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]
