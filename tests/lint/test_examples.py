import re

from support import ROOT
from support.lint import UNSAFE, lint


def test_the_recipes_and_the_payment_service_have_no_findings():
    report = lint("--format", "json", "examples/recipes", "examples/payments", cwd=ROOT).json
    assert report["findings"] == report["unreadable"] == []
    assert report["summary"]["workloads"] >= 6


def test_the_configuration_in_the_manual_is_accepted(project):
    toml = re.search(
        r"```toml\n(select.*?)```", (ROOT / "docs/configuration.md").read_text(), re.DOTALL
    )
    single = UNSAFE.replace("replicas: 2", "replicas: 1")
    assert project.write({"k8s-grace.toml": toml[1], "a.yaml": single}).report().rules == [
        "single-replica"
    ]
