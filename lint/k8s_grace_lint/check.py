"""Check: run the engine's rules on each workload, among the other objects of its set."""

import os
from collections.abc import Iterator

from k8s_grace_engine.checking import check, examine
from k8s_grace_engine.inventory import Inventory

from .model.objects import ObjectSet
from .model.results import Checked, Result
from .policy import Policy


def check_sets(plain: ObjectSet, rendered: list[ObjectSet], policy: Policy) -> Checked:
    sets, shared = [plain, *rendered], Inventory(plain.neighbours)
    results = list(_results(plain, shared, shared, policy))
    for objects in rendered:
        results += _results(objects, Inventory(objects.neighbours, rendered=True), shared, policy)
    return Checked(
        results=results,
        problems=[problem for objects in sets for problem in objects.problems],
        unchecked=[item for objects in sets for item in objects.unchecked],
        passed_over=[kind for objects in sets for kind in objects.passed_over],
        files=sum(objects.files for objects in sets),
        skipped=sum(objects.skipped for objects in sets),
        fixtures=sum(objects.fixtures for objects in sets),
    )


def _results(
    objects: ObjectSet, own: Inventory, shared: Inventory, policy: Policy
) -> Iterator[Result]:
    for located in objects.workloads:
        file = located.source_of().name
        settings = policy.settings_for((file, located.built_by), located.workload)
        near = located.inventory(own, shared)
        subject = examine(located.workload, settings, near, policy.assume_webhook)
        reported = not located.trace or (
            (objects.only is None or os.path.realpath(file) in objects.only)
            and not (policy.excluded and policy.excluded(file))
        )
        findings = list(check(subject, policy.rules)) if reported else []
        yield Result(located, file, subject, findings, reported)
