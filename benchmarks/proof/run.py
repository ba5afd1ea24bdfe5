"""Roll a real service on a real one-node cluster, and count. See docs/proof.md.

Exits 1 if a claim does not hold. Needs root, and the machine to itself.
"""

import argparse
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))

import agent_arms
import dubbo_arms
import eureka_arms
import ingress_arms
import late_arms
import nginx_arms
import payment_arms
import protocol_arms
import pytest
import stage
import warm_up_arms
from outcome import AGENT_ARMS, Outcome, Size, broken_claims, subject_of, tables
from payment_arms import WITHOUT_WEBHOOK

from support.cluster import Cluster, install, load_agents_image, whole_cluster
from support.programs import need

# In the order in which they run, each with the module that stages it and its number of rollouts.
# The webhook is installed once, after the second.
ARMS = {
    "abrupt": (payment_arms, 1),
    "nothing": (payment_arms, 1),
    "webhook": (payment_arms, 1),
    "drain": (payment_arms, 3),
    "self-draining": (payment_arms, 1),
    "node-sleep": (agent_arms, 1),
    "node": (agent_arms, 3),
    "gunicorn-sleep": (agent_arms, 1),
    "gunicorn": (agent_arms, 3),
    "spring-sleep": (agent_arms, 1),
    "spring": (agent_arms, 3),
    "eureka-sleep": (eureka_arms, 1),
    "eureka": (eureka_arms, 3),
    "grpc-java-sleep": (protocol_arms, 1),
    "grpc-java": (protocol_arms, 3),
    "grpc-js-sleep": (protocol_arms, 1),
    "grpc-js": (protocol_arms, 3),
    "grpcio-sleep": (protocol_arms, 1),
    "grpcio": (protocol_arms, 3),
    "websockets-sleep": (protocol_arms, 1),
    "websockets": (protocol_arms, 3),
    "dubbo-sleep": (dubbo_arms, 1),
    "dubbo": (dubbo_arms, 3),
    "late-routes-sleep": (late_arms, 1),
    "late-routes": (late_arms, 3),
    "traefik-nothing": (ingress_arms, 1),
    "traefik": (ingress_arms, 3),
    "warm-up-cold": (warm_up_arms, 1),
    "warm-up": (warm_up_arms, 3),
    "nginx-hook": (nginx_arms, 1),
    "nginx": (nginx_arms, 3),
}
SHORT_ARMS = ("nothing", "drain", "spring-sleep", "spring")
SHORT_SIZE = Size(replicas=2, rate=100)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--short", action="store_true", help=f"for CI: {', '.join(SHORT_ARMS)}; once, and smaller")
    add("--arm", action="append", choices=ARMS, help="run only this; may be repeated")
    add("--runs", type=int, choices=range(1, 21), metavar="N", help="rollouts for each arm")
    add("--rate", type=float, help="the drill's requests a second, over all paths")
    add("--out", type=Path, help="directory for the reports (a new temporary one)")
    return parser.parse_args()


def find_programs(arm: str) -> None:
    """Refuse now what would otherwise fail minutes into the run."""
    ARMS[arm][0].find_programs(arm)
    if arm not in WITHOUT_WEBHOOK:
        need("helm")


def install_webhook(cluster: Cluster, chosen: list[str]) -> None:
    needs_agents = any(subject_of(arm) in AGENT_ARMS for arm in chosen)
    install(cluster, *load_agents_image(cluster, "auto") if needs_agents else ())


def rollouts(
    cluster: Cluster, chosen: list[str], flags: argparse.Namespace, out: Path
) -> Iterator[Outcome]:
    first_hooked = next((arm for arm in chosen if arm not in WITHOUT_WEBHOOK), None)
    for module, arms in groupby(chosen, lambda arm: ARMS[arm][0]):
        size = module.SIZE
        if module is not nginx_arms:
            size = SHORT_SIZE if flags.short else size
            size = size._replace(rate=flags.rate or size.rate)
        with module.staged(cluster):
            for arm in arms:
                print(f"=== {arm}", file=sys.stderr, flush=True)
                if arm == first_hooked:
                    install_webhook(cluster, chosen)
                module.deploy(cluster, arm, size)
                for run in range(flags.runs or (1 if flags.short else ARMS[arm][1])):
                    yield module.roll(cluster, arm, size, out / f"{arm}-{run + 1}.html")


def main() -> int:
    flags = parse()
    if any(name.startswith("E2E_") for name in os.environ):
        sys.exit("the proof runs only on its own disposable cluster: unset the E2E_ variables")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the cluster goes down
    out = (flags.out or Path(tempfile.mkdtemp(prefix="k8s-grace-proof-"))).absolute()
    out.mkdir(parents=True, exist_ok=True)
    chosen = [arm for arm in ARMS if arm in (flags.arm or (SHORT_ARMS if flags.short else ARMS))]
    outcomes: list[Outcome] = []
    try:
        for arm in chosen:
            find_programs(arm)
        with whole_cluster() as cluster:
            for outcome in rollouts(cluster, chosen, flags, out):
                outcomes.append(outcome)
                print(*tables([outcome]), file=sys.stderr, flush=True)
    except (pytest.skip.Exception, pytest.fail.Exception) as missing:
        sys.exit(str(missing))
    finally:
        print("", *tables(outcomes), f"On {stage.hardware()}. Reports are in {out}", sep="\n\n")
    arms = {outcome.arm for outcome in outcomes}
    if "drain" in arms and "nothing" not in arms:
        print("The rollout's time was not checked, since that takes the arm nothing.")
    faults = list(broken_claims(outcomes))
    print("\n".join(f"FAILED {fault}" for fault in faults) or "Every claim holds.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
