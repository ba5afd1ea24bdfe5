"""One pass over everything that was gathered, shared out among the cores when that pays."""

from collections.abc import Generator, Iterable
from functools import partial
from typing import Any, NamedTuple

from k8s_grace_engine.inventory import Neighbour

from .check import Linter, Verdict
from .gathering import Gathered
from .model.objects import unit_of
from .model.report import Report, merged
from .parsing.manifests import read_data, read_file
from .parsing.source import STDIN
from .progress import with_progress
from .relating.owners import Kin, kin_of, repeats
from .report import report_of

# Below this, a process costs more than it saves.
_FILES_PER_PROCESS = 50


class Outcome(NamedTuple):
    report: Report
    verdicts: list[Verdict]  # only if asked for


class _Told(NamedTuple):
    """What a workload in one file may depend on in another."""

    neighbours: dict[int, list[Neighbour]]  # by file, so that their order owes nothing to chance
    family: list[Kin]


def run_over(gathered: Gathered, stdin: bytes | None, linter: Linter, verdicts: bool) -> Outcome:
    files = list(gathered.plain.items())
    count = 1
    if len(files) >= 2 * _FILES_PER_PROCESS and not verdicts:
        from .parallel import in_step, shared_queue, usable_cores

        count = min(usable_cores(), len(files) // _FILES_PER_PROCESS)

    def share(queue: Iterable[int], number: int) -> Generator[Any, list[_Told], None]:
        first = number == 0
        if first:
            queue = with_progress(queue, len(files) // count, "files", count)
        manifests = {n: read_file(*files[n]) for n in queue}
        if first and stdin is not None:
            manifests[len(files)] = read_data(STDIN, stdin)
        plain = unit_of(list(manifests.values()), gathered.unsure)

        own = {n: manifest.neighbours for n, manifest in manifests.items() if manifest.neighbours}
        told = yield _Told(own, [kin_of(item.workload) for item in plain.items])

        family = [kin for part in told for kin in part.family]
        by_file = sorted(pair for part in told for pair in part.neighbours.items())
        neighbours = [neighbour for _, in_file in by_file for neighbour in in_file]
        if gathered.elsewhere and plain.items:  # a change to other files need not wait for it
            elsewhere = gathered.elsewhere(any(item.workload.owner for item in plain.items))
            neighbours += elsewhere.neighbours
            family += elsewhere.family
        repeated = repeats(family)
        plain = plain._replace(
            items=[item for item in plain.items if kin_of(item.workload) not in repeated],
            neighbours=neighbours,
        )
        units = [plain, *gathered.rendered] if first else [plain]
        found = linter.verdicts(units)
        report = report_of(linter, units, found)._replace(
            files=len(manifests) + first * gathered.rendered_files,
            skipped=sum(not manifest.is_kubernetes for manifest in manifests.values()),
        )
        yield Outcome(report, found if verdicts else [])

    if count > 1:
        with shared_queue(len(files)) as queue:
            outcomes = in_step(partial(share, queue), count)
        return Outcome(merged([outcome.report for outcome in outcomes]), [])
    only = share(range(len(files)), 0)
    outcome: Outcome = only.send([next(only)])
    return outcome._replace(report=merged([outcome.report]))
