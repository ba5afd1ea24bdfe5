"""The commands of docs/getting-started.md, run as they stand, and the output that it shows."""

import re
import shlex
from pathlib import Path

import pytest

from support import ROOT, manifests, stock
from support.cluster import load_agents_image, load_webhook_image, uninstall, wait_until_called
from support.programs import need, ours, wait_for

pytestmark = pytest.mark.cluster

PAGE = (ROOT / "docs/getting-started.md").read_text()
REGISTRY, SITE = "registry.example.com", "https://staging.example.com"


def steps():
    """Each block of commands, with the output that the page shows before the next."""
    found = []
    for language, text in re.findall(r"^```(sh|text)\n(.*?)^```", PAGE, re.M | re.S):
        if language == "sh":
            found.append((text, ""))
        else:
            found[-1] = found[-1][0], text
    return found


def lacking(sample, output, exact):
    """The first line of the sample that the output does not have in its turn. `...` is any text."""
    real = (" ".join(line.split()) for line in output.splitlines())
    for line in filter(str.strip, sample.splitlines()):
        parts = re.split(r"(\.\.\.|\d+(?:[.,]\d+)*)", " ".join(line.split()))
        pattern = "".join(
            ".*" if x == "..." else r"[\d.,]+" if x[:1].isdigit() and not exact else re.escape(x)
            for x in parts
        )
        if not any(re.fullmatch(pattern, candidate) for candidate in real):
            return line
    return None


@pytest.fixture
def shop(cluster):
    """What the reader begins with. Gives the address of the Service."""
    cluster.kubectl("create", "namespace", "shop")
    try:
        cluster.kubectl("-n", "shop", "wait", "--for=create", "serviceaccount/default")
        web = manifests.deployment()
        web["spec"]["template"]["spec"] = stock.pod_spec(stock.express(cluster))
        cluster.apply(web, "shop")
        cluster.apply(manifests.service(), "shop")
        budget = "poddisruptionbudget", "web", "--selector=app=web", "--max-unavailable=1"
        cluster.kubectl("-n", "shop", "create", *budget)
        cluster.kubectl("-n", "shop", "rollout", "status", "deployment/web", "--timeout=120s")
        yield cluster.get("-n", "shop", "service/web")["spec"]["clusterIP"]
    finally:
        uninstall(cluster)
        cluster.kubectl("delete", "namespace", "shop", "--wait=false")


def test_the_page_leads_from_nothing_to_a_drill_that_passes(cluster, shop):
    def has_the_setting():
        made = cluster.http.post("/api/v1/namespaces/shop/pods?dryRun=All", json=manifests.pod())
        return "initContainers" in made.json()["spec"]

    load_webhook_image(cluster)
    _, agents_tag = load_agents_image(cluster, "node")
    old_pods = [x["metadata"]["name"] for x in cluster.get("pods", "-n", "shop")["items"]]
    kubeconfig = cluster.scratch / "reader.kubeconfig"  # the page uses the current context
    kubeconfig.write_text(cluster.kubectl("config", "view", "--minify", "--flatten").stdout)
    kubeconfig.chmod(0o600)
    programs = f"{Path(ours('k8s-grace')).parent}:{Path(need('helm')).parent}"
    shell = f"cd {shlex.quote(str(ROOT))}; export KUBECONFIG={kubeconfig} PATH={programs}:$PATH\n"

    statuses, wrong = [], []
    for commands, sample in steps():
        if commands.startswith(("docker ", "python3 -m venv ")):  # loaded and installed already
            continue
        script = commands.replace(REGISTRY, "localhost").replace(SITE, f"http://{shop}")
        script = script.replace("helm install", f"helm install --set {agents_tag}")
        is_status = commands.startswith("k8s-grace status")
        done = cluster.run("bash", "-ec", shell + script, check=not is_status)
        print(f"$ {commands}{done.stdout}")
        statuses += [done.returncode] * is_status
        if line := lacking(sample, done.stdout, exact=is_status):
            wrong.append(line)

        # A reader takes a moment to type the next command, and has 30 s for the old Pods to go.
        if commands.startswith("helm install"):
            wait_until_called(cluster)
            wait_for(lambda: "with 2 ready" in status_of(cluster), "both replicas")
        elif commands.startswith("kubectl annotate"):
            wait_for(has_the_setting, "the webhook to hear of the annotation")
        elif commands.startswith("kubectl rollout restart"):
            hurry = "--now", "--wait=false", "--ignore-not-found"
            cluster.kubectl("-n", "shop", "delete", "pods", *old_pods, *hurry)

    assert statuses == [1, 0] and done.stdout.startswith("PASSED: 0 of")
    assert not wrong, "the page shows lines that were not printed"


def status_of(cluster):
    place = "--context", cluster.context, "-n", "shop"
    return cluster.run(ours("k8s-grace"), "status", *place, check=False).stdout
