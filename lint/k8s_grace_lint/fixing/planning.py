"""Which edits to make, in which files."""

import json
from collections.abc import Collection, Iterable
from typing import NamedTuple

from k8s_grace_engine.checking import mend
from k8s_grace_engine.edits import Edit
from k8s_grace_engine.fields import Path
from k8s_grace_engine.findings import Finding
from k8s_grace_engine.workload import Workload

from ..model.origins import by_origin, obstacle_to_fixing
from ..model.report import title
from ..model.results import Result
from ..model.source import STDIN, Source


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


def plan_fixes(results: list[Result], editable: Collection[str] | None) -> list[Fix]:
    """With `editable`, other files are left, such as the base of a patch that was named."""
    fixes = []
    for builds in by_origin(results):
        fix = _fix(builds)
        name = fix.source.name
        if not (fix.obstacle or editable is None or name in editable or name == STDIN):
            fix = fix._replace(obstacle="its file was not among those given")
        if fix.edits:
            fixes.append(fix)
    return fixes


def _fix(builds: list[Result]) -> Fix:
    origin = builds[0].located.origin
    written = origin.entry.workload if origin.entry else builds[0].located.workload
    edits: dict[Path, object] = {}
    for build in builds:
        for path, value in _edits(build, written):
            old = edits.get(path, value)
            edits[path] = (
                max(old, value) if isinstance(old, int) and isinstance(value, int) else old
            )
    obstacle = obstacle_to_fixing([build.located for build in builds])
    start = origin.entry.start if origin.entry else 0
    return Fix(origin.source, start, written, [Edit(*edit) for edit in edits.items()], obstacle)


def _edits(build: Result, written: Workload) -> Iterable[Edit]:
    """The engine's edits to what was built, at the paths of what is written."""
    paths = {container.name: container.path for container in written.pod.containers}

    def is_muted(finding: Finding) -> bool:
        return finding in build.muted or finding.container not in paths

    names = {container.path: container.name for container in build.subject.pod.containers}
    for path, value in mend(build.subject, build.findings, is_muted):
        moved = build.located.trace and path[:-2] in names
        yield Edit((*paths[names[path[:-2]]], *path[-2:]) if moved else path, value)


def _dotted(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]
