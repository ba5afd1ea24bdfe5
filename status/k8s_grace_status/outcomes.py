"""How a Pod stopped, as far as the API shows it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from k8s_grace_engine.base.fields import Object, dig_text
from k8s_grace_engine.base.settings import NONE
from k8s_grace_engine.reading.statuses import CLOCK_SLACK, Exit, HookReport, timestamp
from k8s_grace_engine.rules.findings import in_seconds

from .pods import LivePod

# The worst first. One that was killed has lost requests for certain, whatever else went wrong.
OUTCOMES = KILLED, HOOK_FAILED, DRAIN_RAN_OUT, ERROR, NO_AGENT, UNKNOWN, CLEAN = (
    "killed",
    "hook-failed",
    "drain-ran-out",
    "error",
    "no-agent",
    "unknown",
    "clean",
)
_NODE_IS_GONE, _ENDED_BY_KUBELET = "DeletionByPodGC", "TerminationByKubelet"
_ASKED_TO_STOP = (0, 128 + 15, 128 + 2)  # a JVM or a shell reports SIGTERM, or SIGINT, this way


class Stop(NamedTuple):
    pod: LivePod  # as it was last seen
    began: float | None  # when it was deleted, if that was seen
    grace: int = 0  # that the deletion allowed
    out_of_sight: bool = False  # it went during a break in the watch


class HookFailure(NamedTuple):
    """A FailedPreStopHook event."""

    pod_uid: str
    container: str
    at: float


class Outcome(NamedTuple):
    name: str
    seconds: int | None
    message: str


def read_hook_failure(event: Object) -> HookFailure:
    path = dig_text(event, "involvedObject", "fieldPath")  # spec.containers{NAME}
    times = (("series", "lastObservedTime"), ("lastTimestamp",), ("eventTime",))
    at = next(filter(None, (timestamp(event, *x) for x in times)), None)
    return HookFailure(
        dig_text(event, "involvedObject", "uid"),
        path.partition("{")[2].rstrip("}"),
        at or timestamp(event, "metadata", "creationTimestamp") or 0,
    )


def outcome_of(stop: Stop, failures: Iterable[HookFailure] | None) -> Outcome:
    """`failures` are this Pod's, or None if Events cannot be seen."""
    ends = [x.at for x in stop.pod.exits if x.at]
    timed = stop.began and ends and len(ends) == len(stop.pod.exits)
    seconds = round(max(ends) - stop.began) if timed and stop.began else None
    if seconds is not None:
        seconds = max(seconds, 0) if seconds >= -CLOCK_SLACK else None

    facts = [*_hook_failures(stop, failures or ()), *_exits(stop, failures is not None)]
    facts += _agents(stop)
    facts.sort(key=lambda fact: OUTCOMES.index(fact[0]))
    if facts and facts[0][0] not in (UNKNOWN, CLEAN):
        facts = [fact for fact in facts if fact[0] != UNKNOWN]
    messages = list(dict.fromkeys(message for _, message in facts))
    if stop.pod.status_reason:
        messages.append(f"Kubernetes ended it: {stop.pod.status_reason}")
    return Outcome(facts[0][0] if facts else CLEAN, seconds, "; ".join(messages))


def _hook_failures(stop: Stop, failures: Iterable[HookFailure]) -> Iterator[tuple[str, str]]:
    """A hook also runs before each restart for a failed probe, and those do not count."""
    pod = stop.pod
    began = stop.began
    if began is None:
        ends = [x.at for x in pod.exits if x.at] or [pod.deletion.deadline if pod.deletion else 0]
        began = max(ends) - (pod.workload.pod.grace or 0)
    for failure in failures:
        if failure.at >= began - CLOCK_SLACK:
            whose = f"the preStop hook of {failure.container}" if failure.container else "a hook"
            yield HOOK_FAILED, f"{whose} failed"


def _exits(stop: Stop, sees_events: bool) -> Iterator[tuple[str, str]]:
    spec = stop.pod.workload.pod
    hooks = {item.name: item.hook for item in (*spec.containers, *spec.sidecars)}
    for end in stop.pod.exits or [Exit("", None)]:
        name, hook = end.container, hooks.get(end.container)
        took = end.at - stop.began if end.at and stop.began else None
        if end.code is None and stop.pod.disruption == _NODE_IS_GONE:
            yield KILLED, f"it went with its node, {stop.pod.node}"
        elif end.code is None:
            yield UNKNOWN, _why_no_exit(stop, end)
        elif took is not None and took < -CLOCK_SLACK:
            yield UNKNOWN, f"{name} had ended before the Pod was deleted"
        elif end.reason == "OOMKilled":
            yield ERROR, f"{name} ran out of memory"
        elif took is not None and end.ran_out_of_grace(took, stop.grace):
            yield KILLED, _out_of_time(stop, end)
        elif end.got_sigkill:
            yield _early_sigkill(stop, name, took)
        elif end.code not in _ASKED_TO_STOP:
            yield ERROR, f"{name} exited with {end.code}"
        elif hook and took is not None and took + CLOCK_SLACK >= stop.grace < hook.min_seconds:
            yield HOOK_FAILED, f"the grace period ended during the preStop hook of {name}"
        elif hook and took is not None and took + CLOCK_SLACK < min(hook.min_seconds, stop.grace):
            # The kubelet drops Events when there are many, and a dying namespace takes none.
            wait = in_seconds(hook.min_seconds)
            yield UNKNOWN, f"{name} ended before its hook's wait of {wait} was over"
        elif hook and not (sees_events or end.report or (hook.only_sleeps and took is not None)):
            yield UNKNOWN, f"only Events would show whether the hook of {name} failed"


def _agents(stop: Stop) -> Iterator[tuple[str, str]]:
    hooks = {item.name: item.hook for item in stop.pod.workload.pod.containers}
    for end in stop.pod.exits:
        name, hook = end.container, hooks.get(end.container)
        if not (hook and hook.agent):
            continue
        found = stop.pod.inspections.get(name)
        took = end.at - stop.began if end.at and stop.began else 0
        if end.report:
            yield _reported(name, end.report)
        elif found and found.stood_aside:
            yield (
                NO_AGENT,
                _joined(
                    f"the {found.runtime} agent of {name} stood aside", found.reason, found.mend
                ),
            )
        elif found and found.runtime == NONE:
            continue
        elif took >= hook.min_seconds + hook.agent.drain:
            yield UNKNOWN, f"{name} outlasted its delay and drain, and its hook left no word of why"
        elif found and end.code is not None:  # the hooks of release 0.2.0 never left one
            yield CLEAN, f"the hook of {name} left no report of whether its agent answered"


def _reported(name: str, report: HookReport) -> tuple[str, str]:
    agent, waited = f"the {report.runtime} agent of {name}", in_seconds(report.waited)
    if report.runtime == NONE:
        return CLEAN, f"{name} ran no runtime that has an agent, and its hook waited {waited}"
    if report.agent != "answered":
        what = "stood aside" if report.agent == "aside" else "did not answer"
        return NO_AGENT, _joined(f"{agent} {what}", report.reason, report.mend)
    more = ""
    if report.last_request is not None:
        more += f"; the last request came after {in_seconds(report.last_request)}"
    if report.uncounted:
        more += f"; work on port {report.uncounted} was not counted"
    if report.in_flight:
        return DRAIN_RAN_OUT, f"{agent} still had {report.in_flight} in flight after {waited}{more}"
    return CLEAN, f"{agent} answered, and its hook waited {waited}{more}"


def _joined(*parts: str) -> str:
    return ": ".join(filter(None, parts))


def _why_no_exit(stop: Stop, end: Exit) -> str:
    if end.reason:
        return f"the kubelet lost track of {end.container}"
    if stop.out_of_sight:
        return "it went during a break in the watch"
    return "it was removed before its containers were seen to end"


def _out_of_time(stop: Stop, end: Exit) -> str:
    if end.time_allowed < stop.grace:
        return f"{end.container} was killed when the time that it had after SIGTERM ran out"
    return f"{end.container} got SIGKILL at the end of its grace period of {stop.grace} s"


def _early_sigkill(stop: Stop, name: str, took: float | None) -> tuple[str, str]:
    # A node that shuts down or runs short sets its own deadline, and deletes no Pod.
    if stop.pod.disruption == _ENDED_BY_KUBELET or stop.pod.status_reason:
        return KILLED, f"{name} got SIGKILL from the kubelet"
    if took is None:
        return UNKNOWN, f"{name} got SIGKILL, and the start of its grace period was not seen"
    return ERROR, f"{name} got SIGKILL before the end of its grace period"
