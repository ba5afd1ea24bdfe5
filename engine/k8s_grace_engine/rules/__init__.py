"""The rules. Each is a module with a `check`, and a docstring that is its manual page.

The docstring has a summary line, then the headings Why, Bad and Good. An example is merged over
a small safe Deployment (see tests/support/manifests.py), and the tests run both.
"""

from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import NamedTuple

from ..planning.assessment import Assessment
from ..traffic.overlap import leaves_a_gap, recreates
from . import (
    blocking_disruption_budget,
    broken_prestop,
    cuts_requests,
    invalid_field,
    mesh_proxy_stops_first,
    missing_agent,
    missing_disruption_budget,
    missing_prestop,
    missing_readiness_probe,
    prestop_exceeds_grace,
    prestop_needs_binary,
    publishes_not_ready,
    readiness_equals_liveness,
    shell_swallows_sigterm,
    short_drain,
    short_prestop,
    sidecar_stops_first,
    single_replica,
    stays_in_registry,
    stop_before_wait,
    unbounded_prestop,
    unrendered_template,
    unsafe_rollout,
    wait_unknown,
)
from .findings import NO_PEER, Finding, Severity


class Rule(NamedTuple):
    name: str
    severity: Severity
    needs_traffic: bool
    loses_requests: bool  # when a Pod stops. The verdict is derived from the rules that do
    fixable: bool
    manual: str
    check: Callable[[Assessment], Iterable[Finding]]

    @property
    def summary(self) -> str:
        return self.manual.partition("\n")[0]


def _rule(
    module: ModuleType, severity: Severity, traffic: bool, loses: bool, fixable: bool = False
) -> Rule:
    name = module.__name__.rpartition(".")[2].replace("_", "-")
    manual = (module.__doc__ or "").strip()
    return Rule(name, severity, traffic, loses, fixable, manual, module.check)


def _needs_a_peer(rule: Rule) -> Rule:
    """For a rule about handing callers from one Pod to another, which takes two at one time."""

    def check(subject: Assessment) -> Iterator[Finding]:
        for finding in rule.check(subject):
            if leaves_a_gap(subject.workload, subject.inventory):
                finding = finding._replace(excuse=finding.excuse or NO_PEER)
            elif recreates(subject.workload) and (finding.severity or rule.severity) != "error":
                finding = finding._replace(told_by="unsafe-rollout")
            yield finding

    return rule._replace(check=check)


def _invalid_fields(subject: Assessment) -> Iterable[Finding]:
    """An annotation may name any rule, so this one needs the list that it is in."""
    return invalid_field.check(subject, RULES)


RULES: dict[str, Rule] = {
    rule.name: rule
    for rule in (
        _needs_a_peer(_rule(missing_prestop, "error", traffic=True, loses=True, fixable=True)),
        _rule(prestop_exceeds_grace, "error", traffic=False, loses=True, fixable=True),
        _needs_a_peer(_rule(missing_readiness_probe, "error", traffic=True, loses=False)),
        _rule(broken_prestop, "error", traffic=False, loses=True),
        _needs_a_peer(_rule(stays_in_registry, "error", traffic=True, loses=True)),
        _rule(invalid_field, "error", traffic=False, loses=False)._replace(check=_invalid_fields),
        _rule(short_drain, "warning", traffic=False, loses=True, fixable=True),
        _needs_a_peer(_rule(short_prestop, "warning", traffic=True, loses=True)),
        _rule(unbounded_prestop, "warning", traffic=False, loses=False),
        _needs_a_peer(_rule(stop_before_wait, "warning", traffic=True, loses=True)),
        _rule(prestop_needs_binary, "warning", traffic=False, loses=True),
        _rule(sidecar_stops_first, "warning", traffic=True, loses=True, fixable=True),
        _rule(mesh_proxy_stops_first, "warning", traffic=True, loses=True),
        _rule(shell_swallows_sigterm, "warning", traffic=False, loses=True),
        _rule(cuts_requests, "warning", traffic=True, loses=True),
        _rule(unsafe_rollout, "warning", traffic=True, loses=False),
        _rule(missing_agent, "warning", traffic=False, loses=False),
        _rule(unrendered_template, "warning", traffic=False, loses=False),
        _needs_a_peer(_rule(wait_unknown, "note", traffic=True, loses=True)),
        _rule(single_replica, "note", traffic=True, loses=False),
        _rule(missing_disruption_budget, "note", traffic=True, loses=False),
        _rule(blocking_disruption_budget, "note", traffic=False, loses=False),
        _rule(readiness_equals_liveness, "note", traffic=True, loses=False),
        _rule(publishes_not_ready, "note", traffic=True, loses=False),
    )
}
DEFAULT_RULES = frozenset(name for name, rule in RULES.items() if rule.severity != "note")
