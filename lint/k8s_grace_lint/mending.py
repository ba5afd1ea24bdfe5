"""What --fix would write into one object, which every build of it then gets, and whether it may."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from k8s_grace_engine.checking import check, remedy, side_effects
from k8s_grace_engine.model.workload import Workload
from k8s_grace_engine.planning.budget import Budget, Sleep
from k8s_grace_engine.planning.edits import Edit, edits_for
from k8s_grace_engine.protection import protection_of
from k8s_grace_engine.reading.known_kinds import lacks_image
from k8s_grace_engine.rules.findings import Finding
from k8s_grace_engine.traffic import injection_choice

from .model.generated import not_ours
from .model.report import fails
from .model.results import Result
from .policy import Policy


class Mending(NamedTuple):
    written: Workload
    edits: list[Edit]
    obstacle: str = ""  # why they are not to be made
    besides: Sequence[str] = ()  # what it would take as well
    left: Sequence[str] = ()  # the rules under which it loses requests even with the edits


def mending_of(builds: Sequence[Result], policy: Policy) -> Mending:
    rules = policy.rules
    origin = builds[0].located.origin.entry
    written = origin.workload if origin else builds[0].located.workload
    budgets = [x for build in builds if (x := _remedy(build, build.findings, written))]
    if not budgets:
        return Mending(written, [], _obstacle(builds, {}))
    if any(budget.sleeps for budget in budgets):
        # A build that is not reported may need a longer wait.
        others = (build for build in builds if not build.reported)
        budgets += [x for b in others if (x := _remedy(b, list(check(b.subject, rules)), written))]

    sleeps: dict[str, int] = {}
    for container, seconds in (sleep for budget in budgets for sleep in budget.sleeps):
        sleeps[container.name] = max(sleeps.get(container.name, 0), seconds)
    grace = max(budget.grace or 0 for budget in budgets)
    due = [Sleep(x, sleeps[x.name]) for x in written.pod.containers if x.name in sleeps]
    edits = edits_for(
        written.pod, Budget(tuple(due), grace, ()), builds[0].subject.settings.native_sleep
    )
    if obstacle := _obstacle(builds, sleeps):
        return Mending(written, edits, obstacle)

    if harms := list(_harms(builds, sleeps, grace, rules)):
        return _withheld(written, edits, "that alone would give it", harms)
    left = [(build, _causes_left(build)) for build in builds]
    if hidden := [
        (_where(build), cause)
        for build, causes in left
        if _would_pass(build, causes, policy.fail_on)
        for cause in causes
    ]:
        return _withheld(written, edits, "it would then pass, and still lose requests to", hidden)
    return Mending(written, edits, left=list({x.rule: 0 for _, causes in left for x in causes}))


def _causes_left(build: Result) -> list[Finding]:
    """Those of the verdict that --fix cannot mend, and that nobody has accepted."""
    if not build.may_lose_more or (verdict := protection_of(build.subject)).state == "no-traffic":
        return []
    causes = {(x.rule, x.container) for x in verdict.causes}
    return [x for x in build.findings if not x.fixable and (x.rule, x.container) in causes]


def _would_pass(build: Result, left: list[Finding], fail_on: str) -> bool:
    """Whether the fix takes away the only findings about lost requests that fail the run."""
    mended = (x for x in build.findings if x.fixable)
    return any(fails(x.severity, fail_on) for x in mended) and not any(
        fails(x.severity, fail_on) for x in left
    )


def _withheld(
    written: Workload, edits: list[Edit], why: str, findings: list[tuple[str, Finding]]
) -> Mending:
    besides = [
        f"{where}for container {x.container}, {x.help}" if x.container else where + x.help
        for where, x in findings
    ]
    rules = " and ".join(dict.fromkeys(finding.rule for _, finding in findings))
    return Mending(written, edits, f"{why} {rules}", list(dict.fromkeys(besides)))


def _where(build: Result) -> str:
    return build.located.built_by and f"in {build.located.built_by}, "


def _remedy(build: Result, findings: list[Finding], written: Workload) -> Budget | None:
    names = {container.name for container in written.pod.containers}

    def is_muted(request: Finding) -> bool:
        return request in build.muted or request.container not in names

    return remedy(build.subject, findings, is_muted)


def _harms(
    builds: Sequence[Result], sleeps: Mapping[str, int], grace: int, rules: Collection[str]
) -> Iterator[tuple[str, Finding]]:
    for build in builds:
        muted = {(request.rule, request.container) for request in build.muted}
        for finding in side_effects(build.subject, sleeps, grace, rules):
            if (finding.rule, finding.container) not in muted:
                yield _where(build), finding


def _obstacle(builds: Sequence[Result], sleeps: Collection[str]) -> str:
    first = builds[0].located
    if (entry := first.origin.entry) is None:
        return "it is rendered from a template"
    if whose := not_ours(first.origin.source):
        return f"its file is {whose}, so the change belongs in a kustomize patch"
    if any(build.located.unsure for build in builds):
        return "a patch that could not be applied may change its hooks or its grace period"
    if first.trace and lacks_image(entry.workload.pod):
        return "it is put together from patches"
    if not all(_stops_alike(entry.workload, build.located.workload) for build in builds):
        return "an overlay changes its hooks or its grace period"
    for subject in (build.subject for build in builds if sleeps):
        if injection_choice(subject.workload) == "false":
            return "an overlay opts it out"
        if any(worker.name in sleeps for worker in subject.traffic.workers):
            return "an overlay makes it a queue worker, which must not sleep"
    return ""


def _stops_alike(written: Workload, built: Workload) -> bool:
    hooks = {container.name: container.hook for container in built.pod.containers}
    return written.pod.grace == built.pod.grace and all(
        hooks.get(container.name, container.hook) == container.hook
        for container in written.pod.containers
    )
