"""Each file under tests/cases says in its first line what is right."""

import pytest

from support import ROOT
from support.lint import lint

CASES = ROOT / "tests/cases"
EXPECTED = {
    "bare-equals": ["24:9 error missing-prestop web"],
    "cronjob": [],
    "deregister-without-wait": [],
    "empty-documents": [],
    "exec-sleep-distroless": ["25:15 warning prestop-needs-binary web"],
    "grace-on-container": [
        "21:9 error invalid-field web",
        "25:15 error prestop-exceeds-grace web",
    ],
    "init-container": [],
    "native-sleep-over-grace": ["23:21 error prestop-exceeds-grace web"],
    "no-prestop": ["15:9 error missing-prestop web"],
    "no-readiness": ["16:9 error missing-readiness-probe web"],
    "not-kubernetes": [],
    "sidecar-exits-first": ["25:9 warning sidecar-stops-first db-proxy"],
    "sleep-over-default-grace": ["24:15 error prestop-exceeds-grace web"],
    "two-handlers": ["25:13 error broken-prestop web"],
    "unbounded-loop": ["25:15 warning unbounded-prestop web"],
    "worker-no-service": [
        "15:9 warning missing-prestop worker",
        "15:9 warning missing-readiness-probe worker",
    ],
}


def report(name):
    return lint("--format", "json", CASES / f"{name}.yaml")


@pytest.mark.parametrize("name", EXPECTED)
def test_case(name):
    run = report(name)
    found = [
        "{line}:{column} {severity} {rule} {container}".format(**f) for f in run.json["findings"]
    ]
    assert found == EXPECTED[name]
    assert run.status == any("error" in line for line in found)
    assert run.json["summary"]["skipped"] == (name == "not-kubernetes")
    assert run.err == ""


@pytest.mark.parametrize(
    ("name", "field", "words"),
    [
        ("exec-sleep-distroless", "help", "sleep: {seconds: 10}"),
        ("grace-on-container", "message", "default grace period of 30 s"),
        ("native-sleep-over-grace", "message", "the API server refuses"),
        (
            "sleep-over-default-grace",
            "message",
            "waits 60 s against the default grace period of 30",
        ),
    ],
)
def test_what_the_finding_says(name, field, words):
    assert words in report(name).json["findings"][-1][field]


def test_every_case_is_tested_here_or_against_the_webhook():
    elsewhere = (ROOT / "tests/webhook/test_mutation.py").read_text()
    untested = [
        p.stem for p in CASES.glob("*.*") if p.stem not in EXPECTED and p.stem not in elsewhere
    ]
    assert untested == []
