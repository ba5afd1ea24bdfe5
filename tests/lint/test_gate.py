"""Each case under tests/cases/gate says in a comment what is right."""

import shutil

import pytest

from support import ROOT
from support.lint import Project

pytestmark = pytest.mark.usefixtures("helm", "kustomize")
CASES = ROOT / "tests/cases/gate"
COMMIT = "--as-found", "--with-repository"
WEB = "charts/web/templates/web.yaml:14 missing-prestop"
# The case, the arguments, the exit status and the findings.
EXPECTED = [
    ("allow-unchecked-still-fails", [], 0, []),
    (
        "baseline-excuses-prod",
        ["--baseline=baseline.json"],
        1,
        ["base/web.yaml:15 missing-prestop"],
    ),
    (
        "chart-file-dependency",
        ["--offline", "--strict"],
        1,
        ["app/templates/web.yaml:14 missing-prestop"],
    ),
    (
        "chart-file-dependency",
        [*COMMIT, "common/templates/_name.tpl"],
        1,
        ["app/templates/web.yaml:14 missing-prestop"],
    ),
    ("dapr-stops-first", [], 0, ["case.yaml:24 mesh-proxy-stops-first"]),
    ("flux-load-restrictor", ["--strict"], 0, []),
    ("flux-load-restrictor", [*COMMIT, "--strict", "apps/web/web.yaml"], 0, []),
    ("hook-kubernetes-reference", [], 1, ["case.yaml:25 broken-prestop"]),
    ("only-replica-statefulset", ["--fix"], 0, ["case.yaml:7 unsafe-rollout"]),
    ("operator-recreate", [], 0, []),
    ("precommit-misses-release", [], 1, [WEB]),
    ("precommit-misses-release", [*COMMIT, "charts/web/values-prod.yaml"], 1, [WEB]),
    ("precommit-misses-release", [*COMMIT, "charts/web/templates/web.yaml"], 1, [WEB]),
    ("precommit-misses-release", [*COMMIT, "apps/templates/web.yaml"], 1, [WEB]),
    ("sidecar-waits-for-app", [], 0, []),
]


@pytest.fixture
def case(tmp_path):
    def copy(name):
        if (CASES / name).is_dir():
            shutil.copytree(CASES / name, tmp_path, dirs_exist_ok=True)
            return Project(tmp_path)
        return Project(tmp_path).write({"case.yaml": (CASES / f"{name}.yaml").read_text()})

    return copy


@pytest.mark.parametrize(("name", "arguments", "status", "places"), EXPECTED)
def test_case(case, name, arguments, status, places):
    run = case(name).report(*arguments)
    assert (run.status, run.places) == (status, places)
    assert run.json["workloads"]


def test_a_finding_points_at_its_own_containers_hook(case):
    project = case("chart-wrong-hook")
    [finding] = project.report().json["findings"]
    assert (finding["rule"], finding["line"]) == ("short-prestop", 30)
    assert finding["help"].endswith("(in the chart's values: delay)")
    assert project.report("--set=delay=10").rules == []


def test_a_fix_does_not_pass_a_registrys_client(case):
    run = case("registry-fix").report("--fix")
    [finding] = run.json["findings"]
    assert (run.status, finding["rule"]) == (1, "stays-in-registry")
    assert "k8s-grace/agent" in finding["help"]


def test_a_path_with_a_variable_is_called_that(case):
    [item] = case("flux-empty-source").report().json["unchecked"]
    assert item["reason"] == "its path ./apps/${CLUSTER} has a variable"


def test_a_generated_file_is_never_edited_and_counts_only_if_it_is_named(case):
    project = case("generated-do-not-edit")
    before = project.read("case.yaml")
    for arguments, severity in (
        (["."], "note"),
        ([*COMMIT, "case.yaml"], "note"),
        (["case.yaml"], "error"),
    ):
        [finding] = project.report(*arguments).json["findings"]
        assert (finding["severity"], finding["fixable"]) == (severity, False)
        assert "kustomize patch" in finding["help"]
        assert "kustomize patch" in project.lint("--fix", *arguments).err
        assert project.read("case.yaml") == before
