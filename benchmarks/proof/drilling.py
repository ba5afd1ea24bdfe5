"""One rollout by the drill, as an Outcome."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from outcome import Outcome

from support.cluster import Cluster
from support.programs import ours


def drill(
    cluster: Cluster,
    arm: str,
    deployment: str,
    urls: Mapping[str, str],
    rate: float,
    report: Path,
    hooked: bool = True,
    flags: Sequence[str] = (),
) -> Outcome:
    """`urls` are by the name of their path, and share the rate."""
    command = [ours("k8s-grace"), "drill", f"deployment/{deployment}", "--context", cluster.context]
    command += [f"--url={url}" for url in urls.values()]
    if all(url.startswith("http") for url in urls.values()):
        command += ["--header=Content-Type: application/json", '--data={"cents": 500}']
    command += [
        f"--rate={rate / len(urls)}",
        "--max-time=400",
        "--yes",
        "--young=0",  # only the arms of a warm start ask for that time
        "--json",
        f"--report={report}",
    ]
    with cluster.start(*command, *flags, stdout=subprocess.PIPE) as process:
        output = process.communicate()[0]
    if not output:
        raise SystemExit(f"{arm}: the drill did not run")
    report.with_suffix(".json").write_bytes(output)
    verdict = json.loads(output)

    doubts = verdict["doubts"]
    if any(cause["name"] == "overload" for cause in verdict["causes"]):
        doubts.append(f"the Pods were overloaded at {rate:g} requests/s: lower --rate")
    if any(bool(pod["wait_seconds"]) != hooked for pod in verdict["pods"]):
        doubts.append("the Pods' hooks are not those of this arm")
    paths = {urlsplit(url).hostname: name for name, url in urls.items()}
    failures = {
        f"{paths[urlsplit(lane['url']).hostname]}, {lane['connection']}": lane["kinds"]
        for lane in verdict["lanes"]
    }
    return Outcome(
        arm,
        verdict["sent"],
        failures,
        rate,
        verdict["rollout_seconds"] or 0,
        doubts=tuple(doubts),
        silent_closes=sum(lane["silent_closes"] for lane in verdict["lanes"]),
        killed=sum(bool(pod["sigkilled"]) for pod in verdict["pods"]),
        told=sum(lane["close_codes"].get("1012", 0) for lane in verdict["lanes"]) or None,
    )
