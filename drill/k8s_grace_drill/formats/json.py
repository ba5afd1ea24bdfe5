"""The verdict as JSON. Its fields are public: add to them, and never change one."""

from dataclasses import asdict
from math import isfinite

import orjson

from ..causes import offsets
from ..diagnosis import Blame
from ..latency import Latency
from ..pods import Life
from ..tally import Tally
from ..verdict import Verdict

VERSION = 1


def render(verdict: Verdict) -> str:
    observed, delay = verdict.observed, verdict.delay
    zero = observed.restarted
    document = {
        "version": VERSION,
        "result": verdict.result,
        "event": observed.plan.event,
        "workload": observed.workload,
        "namespace": observed.namespace,
        "context": observed.context,
        "replicas": observed.replicas,
        "node": observed.disruption.node,
        "scaled_to": observed.disruption.scaled_to,
        "restored": observed.disruption.restored,
        "restarted_at": observed.date.isoformat(timespec="milliseconds"),
        "method": observed.plan.method,
        "rate": observed.plan.rate,
        "rate_held": verdict.rate_held,
        "sent": observed.sent,
        "failed": observed.failed,
        "available_seconds": _since(zero, observed.available),
        "rollout_seconds": _since(zero, observed.finished),
        "delay": delay
        and {"measured_seconds": delay.measured, "suggested_seconds": delay.suggested},
        "causes": [asdict(cause) for cause in verdict.causes],
        "young_seconds": observed.plan.young,
        "max_slowdown": observed.plan.max_slowdown,
        "latency": [_latency(latency, verdict) for latency in verdict.latencies],
        "doubts": verdict.doubts,
        "notes": verdict.notes,
        "lanes": [_stream(tally) for tally in observed.tallies],
        "pods": [_pod(life, zero) for life in observed.lives],
        "failures": [_failure(blame, zero) for blame in verdict.blames],
    }
    return orjson.dumps(document, option=orjson.OPT_INDENT_2).decode()


def _since(zero: float, moment: float | None) -> float | None:
    return round(moment - zero, 3) if moment is not None and isfinite(moment) else None


def _stream(tally: Tally) -> dict[str, object]:
    return {
        "url": tally.stream.label,
        "connection": tally.stream.connection,
        "protocol": tally.stream.protocol,
        "sent": tally.sent,
        "failed": len(tally.failures),
        "kinds": tally.kinds,
        "unsent": tally.unsent.total(),
        "silent_closes": tally.silent_closes.total(),
        "resent": tally.resent,
        "close_codes": {str(code): count for code, count in tally.closes.most_common()},
        "p50_ms": tally.latency(0.5),
        "p99_ms": tally.latency(0.99),
    }


def _latency(latency: Latency, verdict: Verdict) -> dict[str, object]:
    phases = {"before": latency.before, "young": latency.young, "warm": latency.warm}
    said = next((x for x in verdict.slow_starts if x.url == latency.url), None)
    return {
        "url": latency.url,
        **{
            name: {"requests": len(phase), "p50_ms": phase.p50, "p99_ms": phase.p99}
            for name, phase in phases.items()
        },
        "slowdown": latency.slowdown and latency.slowdown.times,
        "slow_start": said is not None,
        "what": said and said.what,
        "fix": said and said.fix,
    }


def _pod(life: Life, zero: float) -> dict[str, object]:
    events = ("created", "ready", "deleted", "exited", "gone")
    return {
        "name": life.name,
        "old": life.old,
        "spared": life.spared,
        "node": life.node or None,
        **{event: _since(zero, getattr(life, event)) for event in events},
        "sigkilled": life.killed,
        "wait_seconds": life.setup.wait,
        "grace_seconds": life.setup.grace,
    }


def _failure(blame: Blame, zero: float) -> dict[str, object]:
    failure = blame.failure
    return {
        "url": failure.stream.label,
        "connection": failure.stream.connection,
        "kind": failure.kind,
        "sent": _since(zero, failure.sent),
        "ended": _since(zero, failure.ended),
        "cause": blame.cause,
        "pod": blame.pod and blame.pod.name,
        "since": {event: round(offset, 3) for event, offset in offsets(blame).items()},
    }
