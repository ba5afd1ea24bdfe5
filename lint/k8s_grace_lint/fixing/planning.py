"""Which edits to make, in which files."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from k8s_grace_engine.base.fields import Path
from k8s_grace_engine.model.workload import Workload
from k8s_grace_engine.planning.edits import Edit

from ..mending import mending_of
from ..model.objects import LocatedWorkload
from ..model.origins import by_origin
from ..model.report import title
from ..model.results import Result
from ..model.source import STDIN, Source
from ..policy import Policy


class Fix(NamedTuple):
    """For one workload, as it stands in a file."""

    source: Source
    start: int
    builds: list[LocatedWorkload]  # the workload as each overlay builds it
    workload: Workload
    edits: list[Edit]
    obstacle: str = ""
    besides: Sequence[str] = ()
    left: Sequence[str] = ()

    @property
    def subject(self) -> str:
        name = title(self.workload.kind, self.workload.namespace, self.workload.name)
        return f"{self.source.name}: {name}"

    def instructions(self, why: str) -> list[str]:
        return [
            f"{self.subject} is not fixed, because {why}. Set:",
            *(f"  {_dotted(path)}: {json.dumps(value)}" for path, value in self.edits),
            *(f"  and {advice}" for advice in self.besides),
        ]


def plan_fixes(
    results: list[Result], policy: Policy, editable: Collection[str] | None
) -> list[Fix]:
    """With `editable`, other files are left, such as the base of a patch that was named."""
    fixes = []
    for builds in by_origin(results):
        if not any(finding.fixable for build in builds for finding in build.findings):
            continue
        source, _, entry, _ = builds[0].located.origin
        built = [build.located for build in builds if build.located.trace]
        fix = Fix(source, entry.start if entry else 0, built, *mending_of(builds, policy))
        if not (
            fix.obstacle or editable is None or source.name in editable or source.name == STDIN
        ):
            fix = fix._replace(obstacle="its file was not among those given")
        if fix.edits:
            fixes.append(fix)
    return fixes


def _dotted(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]
