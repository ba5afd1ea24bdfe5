"""What a rule reports."""

from typing import Literal, NamedTuple

from ..base.fields import Path
from ..hooks.abilities import agent_can
from ..inventory import Reference
from ..model.workload import GRACE, Container
from ..planning.assessment import Assessment
from ..traffic.request_ports import is_bystander

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
HAS_A_GAP = "it is down between its Pods whatever it does"
NO_PEER = "no other replica could take its callers"


class Pointer(NamedTuple):
    """A field, and what it has to do with a finding. An absent field means its nearest parent."""

    path: Path
    label: str


class Finding(NamedTuple):
    message: str  # what happens to a request
    at: Pointer
    help: str  # what to write instead
    container: str | None = None
    related: Pointer | None = None
    fixable: bool = False
    needs_grace: int = 0  # a fix must give at least this much
    severity: Severity | None = None  # None: the rule's own
    rule: str = ""
    rests_on: tuple[Reference, ...] = ()  # other objects that show it, the most telling first
    mend_at: Path = ()  # the field to write, if it is not the one that it points at
    # A finding of this rule says all that is worth saying, so the linter prints only that one.
    told_by: str = ""
    # The last three matter only under a rule that loses requests.
    harmless: bool = False  # no request depends on this container, so it is only a risk
    unsure: bool = False  # it may not hold: what decides is out of sight
    excuse: str = ""  # why it is accepted, and so not reported


def unless_an_agent(finding: Finding, mends: bool | None) -> tuple[Finding, ...]:
    """For a finding that an agent may mend. `mends` is what `agent_can` answers."""
    if mends is not None:
        return () if mends else (finding,)
    doubt = finding._replace(
        message=f"unless its image has a runtime whose agent mends this, {finding.message}",
        help="run k8s-grace status, which reads the runtime from the running Pod",
        severity="note",
        unsure=True,
    )
    return (doubt,)


def agent_drains(app: Container) -> bool | None:
    """A server that we know is drained only by the agent that its row in the table names."""
    server = app.shutdown.server
    return agent_can(
        app.hook, lambda runtime, can: can.drains and (not server or server.agent == runtime)
    )


def may_stop_early(subject: Assessment, container: Container) -> bool:
    """Whether no request is lost if its hook fails. A native sidecar outlives the app anyway."""
    if container in subject.traffic.companions:
        return is_bystander(container)
    return container not in subject.traffic.apps


def by_traffic(subject: Assessment) -> Severity | None:
    """A fault that only matters under traffic is a warning unless traffic is sure."""
    return None if subject.traffic.level == "sure" else "warning"


def as_a_note(finding: Finding, doubt: str) -> Finding:
    """With a doubt, a note that names it. For the verdict it is a cause all the same."""
    if not doubt:
        return finding
    return finding._replace(message=f"{finding.message} (only a note: {doubt})", severity="note")


def callers(subject: Assessment) -> tuple[Reference, ...]:
    """The Service that best shows that it takes requests, and any route to that."""
    services = subject.traffic.services
    return min(services, key=lambda x: (x.headless, not x.route)).references if services else ()


def scaled_by(subject: Assessment) -> tuple[Reference, ...]:
    autoscaler = subject.inventory.autoscaler(subject.workload)
    return (autoscaler.reference,) if autoscaler else ()


def grace_pointer(subject: Assessment, label: str) -> Pointer | None:
    return Pointer(subject.pod.grace_path, label) if subject.pod.grace_is_set else None


def grace_phrase(subject: Assessment) -> str:
    default = "" if subject.pod.grace_is_set else "default "
    return f"the {default}grace period of {subject.pod.grace} s"


def raise_grace(subject: Assessment, seconds: int) -> str:
    verb = "raise" if subject.pod.grace_is_set else "set"
    return f"{verb} {GRACE} to {max(seconds, subject.budget.grace or 0)}"


def in_seconds(seconds: float) -> str:
    return f"{seconds:.15g} s"
