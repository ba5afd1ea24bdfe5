"""One rollout's figures, what is claimed of them, and the table."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

MAX_EXTRA_SECONDS = 40
NGINX_CONNECTIONS = 100
MIN_NGINX_RATE = 4750  # hey waits for each answer, so it falls a little short of 5,000
AGENT_ARMS = (
    *("node", "gunicorn", "spring", "eureka", "grpc-java", "grpc-js", "grpcio", "dubbo"),
    *("websockets", "late-routes", "traefik", "warm-up"),
)


class Size(NamedTuple):
    replicas: int
    rate: float  # requests a second, over all paths


class Latency(NamedTuple):
    """The 99th percentiles, in ms."""

    young: float  # in a new Pod's first 10 s
    warm: float  # before the rollout


def is_control(arm: str) -> bool:
    return arm.endswith(("-sleep", "-nothing", "-cold"))


def subject_of(arm: str) -> str:
    """The same for an arm and its control."""
    return arm.rpartition("-")[0] if is_control(arm) else arm


@dataclass(frozen=True)
class Outcome:
    arm: str
    sent: int
    failures: dict[str, dict[str, int]]  # by path, then kind
    rate: float  # requests a second, over all paths
    seconds: float  # from the restart until the last old Pod was gone
    dangling: int | None = None  # transactions begun and never committed
    doubts: tuple[str, ...] = ()
    silent_closes: int | None = None  # kept-alive connections closed with no Connection: close
    killed: int | None = None  # Pods that got SIGKILL
    told: int | None = None  # WebSockets that were closed with 1012
    latency: Latency | None = None

    @property
    def failed(self) -> int:
        return sum(sum(kinds.values()) for kinds in self.failures.values())


def broken_claims(outcomes: list[Outcome]) -> Iterator[str]:
    baseline = next((x.seconds for x in outcomes if x.arm == "nothing"), None)
    for outcome in outcomes:
        faults = [*outcome.doubts, *_faults(outcome), *_agent_faults(outcome)]
        if outcome.arm == "warm-up":
            faults += _warm_up_faults(outcome, outcomes)
        if outcome.arm == "drain" and baseline and outcome.seconds > baseline + MAX_EXTRA_SECONDS:
            faults.append(f"its rollout took over {MAX_EXTRA_SECONDS} s longer than with nothing")
        yield from (f"{outcome.arm}: {fault}" for fault in faults)


def _faults(outcome: Outcome) -> Iterator[str]:
    arm, failing = outcome.arm, [path for path, kinds in outcome.failures.items() if kinds]
    if arm in ("nothing", "abrupt") and "Proxy, new" not in failing:
        yield "no request failed through the late proxy, so the other arms prove nothing"
    if arm == "abrupt" and not outcome.dangling:
        yield "no transaction dangled, so a count of 0 elsewhere proves nothing"
    if arm == "webhook" and any(path.endswith(", new") for path in failing):
        yield "requests failed on new connections"
    if arm == "webhook" and "Proxy, kept-alive" in failing:
        yield "requests failed through the proxy"
    if arm in ("drain", "self-draining", "nginx") and failing:
        yield f"{outcome.failed} requests failed"
    if arm in ("webhook", "drain", "self-draining") and outcome.dangling:
        yield f"{outcome.dangling} transactions dangled"
    if arm == "nginx-hook" and outcome.failed > NGINX_CONNECTIONS:
        yield "more failed than one for each connection"
    if arm.startswith("nginx") and outcome.rate < MIN_NGINX_RATE:
        yield f"hey held only {outcome.rate:,.0f} requests/s"


def _warm_up_faults(outcome: Outcome, outcomes: list[Outcome]) -> Iterator[str]:
    assert outcome.latency
    young, warm = outcome.latency
    for cold in (x.latency for x in outcomes if x.arm == "warm-up-cold" and x.latency):
        if young > cold.young / 10:
            yield f"a new Pod's p99 of {young} ms is over a tenth of the control's {cold.young}"
    if young > 3 * warm:
        yield f"a new Pod's p99 of {young} ms is over three times the warm one's {warm}"


def _agent_faults(outcome: Outcome) -> Iterator[str]:
    if is_control(outcome.arm) and not (outcome.failed or outcome.silent_closes or outcome.latency):
        yield "the control lost nothing, so the agent's zero proves nothing"
    if outcome.arm == "websockets" and not outcome.told:
        yield "no client was told to come back"
    if outcome.arm in AGENT_ARMS:
        counts = {
            "requests failed": outcome.failed,
            "connections closed silently": outcome.silent_closes,
            "Pods were SIGKILLed": outcome.arm != "dubbo" and outcome.killed,  # its shell is
        }
        yield from (f"{count} {what}" for what, count in counts.items() if count)


def tables(outcomes: list[Outcome]) -> Iterator[str]:
    """Markdown: a table for each set of paths."""
    for paths in dict.fromkeys(tuple(outcome.failures) for outcome in outcomes):
        head = ["Arm", "Requests/s", "Sent", "Failed", *paths]
        head += ["Dangling", "Silent closes", "SIGKILLed", "Told", "p99: young, warm", "Rollout"]
        rows = [head, ["---"] * len(head)]
        rows += [_row(outcome) for outcome in outcomes if tuple(outcome.failures) == paths]
        yield "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _row(outcome: Outcome) -> list[str]:
    paths = [
        ", ".join(f"{kind} x{count:,}" for kind, count in kinds.items()) or "0"
        for kinds in outcome.failures.values()
    ]
    counts = outcome.dangling, outcome.silent_closes, outcome.killed, outcome.told
    others = ["-" if count is None else str(count) for count in counts]
    others.append("{} ms, {} ms".format(*outcome.latency) if outcome.latency else "-")
    figures = [f"{outcome.rate:,.0f}", f"{outcome.sent:,}", f"{outcome.failed:,}"]
    return [outcome.arm, *figures, *paths, *others, f"{outcome.seconds:.0f} s"]
