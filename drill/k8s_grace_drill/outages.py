"""Why an eviction, or Argo's restart, left too few Pods: one replica, no budget, or one node."""

from collections.abc import Iterator
from dataclasses import replace

from .causes import Cause, Delay, explain
from .diagnosis import EARLY, ROUTE_ARRIVES_WITHIN, ROUTE_KINDS, Blame, gaps
from .observation import Observation

_NO_POD, _OVERLOAD = "no-ready-pod", "overload"
_ONE_REPLICA, _NO_BUDGET, _ONE_NODE = "single-replica", "missing-disruption-budget", "single-node"
_ADD_BUDGET = "Add a PodDisruptionBudget with maxUnavailable: 1."
_SPREAD = "Spread the Pods with topologySpreadConstraints on kubernetes.io/hostname."


def with_outages(observed: Observation, blames: list[Blame]) -> list[Blame]:
    """The same failures. Where too many Pods went at once, the cause is what let them."""
    if observed.plan.event != "evict" and not observed.workload.startswith("rollout/"):
        return blames
    spans = list(gaps(observed.lives, lambda life: life.deleted))
    cause = _why_none_was_left(observed)
    stopped = {life.deleted: life for life in observed.lives}
    unbudgeted = _is_unbudgeted(observed) and len(observed.old) > 1

    def named(blame: Blame) -> Blame:
        if blame.cause == _OVERLOAD and unbudgeted:
            return replace(blame, cause=_NO_BUDGET)
        # A proxy drops a Pod at its deletion, however long it goes on serving, and may do so late.
        vague = blame.cause in ("unexplained", "early-readiness")
        for start, end in spans if vague and blame.failure.like in ROUTE_KINDS else ():
            if start - EARLY <= blame.failure.moment <= end + ROUTE_ARRIVES_WITHIN:
                return Blame(blame.failure, cause, stopped[start])
        return replace(blame, cause=cause) if blame.cause == _NO_POD else blame

    return [*map(named, blames)]


def explain_all(observed: Observation, blames: list[Blame], delay: Delay | None) -> list[Cause]:
    """`explain`, with the advice that fits the event."""
    words = _words(observed)
    causes = explain(observed, [x for x in blames if x.cause not in words], delay)
    for name, (what, fix) in words.items():
        if own := [replace(x, cause=_NO_POD) for x in blames if x.cause == name]:
            causes.append(replace(explain(observed, own, delay)[0], name=name, what=what, fix=fix))
    return sorted(causes, key=lambda cause: -cause.failures)


def risks(observed: Observation) -> Iterator[str]:
    """The near misses of an eviction in which nothing failed."""
    if observed.plan.event != "evict":
        return
    if observed.replicas == 1:
        yield "It has one replica, so a drain leaves no ready Pod until the next has started."
    elif _is_unbudgeted(observed):
        yield (
            "No PodDisruptionBudget covers the Pods, so nothing makes a drain wait for their "
            f"replacements. {_ADD_BUDGET}"
        )


def placement(observed: Observation) -> Iterator[str]:
    if observed.replicas > 1 and _is_on_one_node(observed):
        yield (
            f"Every Pod was on node {observed.disruption.node}. A budget paces a drain, but a node "
            f"that fails takes them all. {_SPREAD}"
        )


def _is_unbudgeted(observed: Observation) -> bool:
    """If we may not list budgets, no eviction was held back."""
    disruption = observed.disruption
    return observed.plan.event == "evict" and not (disruption.budgets or disruption.held)


def _is_on_one_node(observed: Observation) -> bool:
    return {life.node for life in observed.lives if life.old} == {observed.disruption.node}


def _why_none_was_left(observed: Observation) -> str:
    if observed.replicas == 1:
        return _ONE_REPLICA
    if _is_unbudgeted(observed):
        return _NO_BUDGET
    return _ONE_NODE if _is_on_one_node(observed) else _NO_POD


def _words(observed: Observation) -> dict[str, tuple[str, str]]:
    """By cause: what happened, and what to change."""
    disruption, count = observed.disruption, len(observed.old)
    if observed.plan.event == "scale-down":
        what = f"Requests ran out of time with {disruption.scaled_to} replicas: they were too few."
        fix = "If --rate is above your real traffic, lower it. If not, never scale so far down."
        return {_OVERLOAD: (what, fix)}
    alone = (
        "It has one replica, whose replacement is started only once it has been evicted.",
        f"Run at least 2 replicas. {_ADD_BUDGET}",
    )
    if observed.plan.event == "restart":
        what = "Argo restarts by evicting, with no surge, and for a time no Pod was serving."
        fix = f"Keep maxUnavailable below the number of replicas. {_ADD_BUDGET}"
        argo = observed.workload.startswith("rollout/")
        return {_ONE_REPLICA: alone, _NO_POD: (what, fix)} if argo else {}
    unseen = " (the drill may not list them, but none held an eviction back)"
    budget = f"PodDisruptionBudget {', '.join(disruption.budgets or ['of these Pods'])}"
    tighten = "Give the budget maxUnavailable: 1."
    return {
        _ONE_REPLICA: alone,
        _NO_BUDGET: (
            f"No PodDisruptionBudget covers the Pods{unseen * (disruption.budgets is None)}, so "
            f"{count} of {observed.replicas} were evicted at once, and too few were left.",
            _ADD_BUDGET,
        ),
        _ONE_NODE: (
            f"Every Pod was on node {disruption.node}, and {budget} let the last of them go "
            "before a new one could serve.",
            f"{_SPREAD} {tighten}",
        ),
        _NO_POD: (
            f"For a time no Pod was serving, though {budget} allowed the evictions.",
            f"{tighten} Check that the Pods on other nodes stay ready.",
        ),
    }
