"""Nothing that may hold a workload passes in silence."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from support import ROOT
from support.lint import CHART, SAFE, SERVICE, UNSAFE
from support.manifests import container, deployment
from support.scenes import other, text

CASES = ROOT / "tests/cases/unchecked"
REMOTE = (CASES / "flux-remote-chart.yaml").read_text()
NO_PROGRAMS = {"PATH": "/nonexistent"}


@pytest.fixture
def case(project):
    def copy(name):
        if (CASES / name).is_dir():
            shutil.copytree(CASES / name, project.root, dirs_exist_ok=True)
            return project
        return project.write({"case.yaml": (CASES / f"{name}.yaml").read_text()})

    return copy


def test_a_remote_chart_is_listed_and_fails_only_a_strict_run(case):
    project = case("flux-remote-chart")
    run = project.report()
    reason = "its chart is in OCIRepository app-template, and not in this repository"
    entry = {"file": "case.yaml", "line": 2, "kind": "HelmRelease", "name": "web", "reason": reason}
    entry |= {"help": None, "fails": False}
    assert (run.status, run.json["unchecked"], run.rules) == (0, [entry], [])
    text = project.write({"web.yaml": SAFE}).lint().out
    assert "No findings" not in text and "1 not checked" in text.splitlines()[-1]
    assert f"case.yaml:2: not checked: HelmRelease web: {reason}" in text
    assert project.lint("--strict").status == 1
    assert project.write({"k8s-grace.toml": "strict = true"}).lint("--as-found").status == 0
    assert project.lint("--as-found", "--strict").status == 1
    assert project.lint("--select", "missing-prestop").status == 1
    assert project.lint("web.yaml").status == 0


def test_strict_wants_a_workload_unless_the_files_were_only_found(case):
    project = case("operator-resource").write({"service.yaml": SERVICE})
    run = project.lint("--strict")
    assert run.status == 1 and "no workload was found" in run.out
    assert "1 kind with no Pod spec passed over (Alertmanager)" in run.out
    assert project.report().json["summary"]["passed_over"] == {"Alertmanager": 1}
    assert project.lint("--strict", "--as-found", "service.yaml").status == 0


def test_a_placeholder_hides_only_its_own_document(case):
    project = case("placeholder-in-a-neighbour")
    run = project.report("--strict")
    assert (run.rules, run.json["unchecked"]) == (
        ["missing-prestop", "missing-readiness-probe"],
        [],
    )
    assert project.report("--fix").rules == ["missing-readiness-probe"]
    assert project.read("case.yaml").endswith("  token: {{TOKEN}}\n")


def test_another_environments_autoscaler_does_not_count(case):
    project = case("two-environments")
    assert project.report().rules == project.report("prod").rules == ["unsafe-rollout"]


def test_each_finding_points_into_its_own_document(case, helm):
    found = case("two-workloads-in-a-template").report().json["findings"]
    assert [(item["name"], item["line"]) for item in found] == [("web", 13), ("cache", 29)]


def test_an_argo_applications_values_count(case, helm):
    [finding] = case("argo-local-chart").report().json["findings"]
    assert finding["rule"] == "prestop-exceeds-grace"
    assert finding["help"].endswith("(in the chart's values: grace)")
    assert finding["rests_on"] == [
        {"kind": "Application", "name": "web", "file": "app.yaml", "line": 2}
    ]


def test_the_configuration_gives_kustomize_the_flag_that_the_message_names(case, kustomize):
    project = case("load-restrictor")
    run = project.report("prod")
    assert [item["kind"] for item in run.json["unchecked"]] == ["Kustomization"]
    setting = run.json["findings"][0]["help"].partition("set ")[2]
    run = project.write({"k8s-grace.toml": setting}).report("prod", "--strict")
    assert (run.places, run.json["unchecked"]) == (["web.yaml:12 missing-prestop"], [])


TEMPLATED = UNSAFE.replace("name: web", "name: {{ .Name }}", 1)
CUSTOM = "apiVersion: example.com/v1\nkind: Shop\nmetadata:\n  name: {{ .Name }}\n"


@pytest.mark.parametrize(
    ("name", "text", "listed", "checked"),
    [
        ("a.yaml", f"{SAFE}---\n{TEMPLATED}---\n{TEMPLATED}", [27, 47], 1),
        ("a.yaml", f"{TEMPLATED}---\n{SAFE}", [2], 1),
        ("a.yaml", f"{SERVICE}{{{{- if .On }}}}\n---\n{SAFE}---\n{{{{- end }}}}\n", [], 1),
        ("a.yaml", f"{SAFE}---\n{{{{ include 'more' }}}}\n", [25], 1),
        ("a.yaml", CUSTOM, [], 0),
        ("a.yaml", CUSTOM + "spec:\n  {{ toYaml .Spec }}\n", [2], 0),
        (
            "a.yaml",
            SAFE.replace("1.0\n", "1.0\n            {{ .More }}\n") + "---\n" + CUSTOM,
            [2],
            0,
        ),
        ("a.yaml.j2", SAFE, [2], 0),
        ("a.yaml.j2", SERVICE, [], 0),
        ("values.yaml.gotmpl", "a: {{ b }}", [], 0),
    ],
)
def test_a_template_is_listed_if_it_may_make_a_workload(project, name, text, listed, checked):
    run = project.write({name: text}).report()
    assert [item["line"] for item in run.json["unchecked"]] == listed
    assert (run.status, run.json["summary"]["workloads"]) == (0, checked)


@pytest.mark.parametrize(
    ("name", "program"), [("two-workloads-in-a-template", "helm"), ("load-restrictor", "kustomize")]
)
def test_a_missing_program_fails_the_run_until_that_is_accepted(case, name, program):
    project = case(name).write({"safe.yaml": SAFE})
    only = "--select=short-drain", "--ignore=unrendered-template"
    run = project.lint(*only, "--quiet", env=NO_PROGRAMS)
    assert run.status == 1 and f"The run fails: {program} is not installed" in run.out
    assert f"help: put {program}" in run.out
    project.write({"k8s-grace.toml": 'allow-unchecked = ["x", "prod"]'})
    assert project.lint(*only, "--fail-on=note", "--strict", env=NO_PROGRAMS).status == 0


NEEDY = CHART | {"chart/templates/db.yaml": '{{ required "db.host is needed" .Values.db }}'}
REMOTE_BASE = {"k/kustomization.yaml": "resources: ['https://example.com/web.yaml']"}
NOT_RENDERED = {
    # What each fails by itself, and the name that accepts it.
    "db.host is needed": (NEEDY, False, "shop"),
    "example.com/web.yaml": (REMOTE_BASE, False, "k"),
    "loading KV pairs": (
        {"k/kustomization.yaml": "secretGenerator: [{name: a, envs: [.env]}]"},
        False,
        "k",
    ),
    "parse error at": (CHART | {"chart/templates/db.yaml": "{{ if }}"}, True, "shop"),
    "gone.yaml": ({"k/kustomization.yaml": "resources: [gone.yaml]"}, True, "k/*"),
    "db.host is": (
        NEEDY | {"helmfile.yaml": "releases: [{name: shop, chart: ./chart}]"},
        True,
        "shop",
    ),
}


@pytest.mark.parametrize("cause", NOT_RENDERED)
def test_only_what_is_broken_in_this_repository_fails_without_strict(
    project, helm, kustomize, cause
):
    files, fails, name = NOT_RENDERED[cause]
    run = project.write(files | {"safe.yaml": SAFE}).report("--offline", "--fail-on=note")
    assert run.status == fails
    assert all(cause in item["reason"] and item["help"] for item in run.json["unchecked"])
    assert [finding["severity"] for finding in run.json["findings"]] == ["error"] * fails
    project.write({"k8s-grace.toml": f'allow-unchecked = ["{name}"]'})
    run = project.report("--offline", "--fail-on=note", "--strict")
    assert run.status == 0 and run.json["unchecked"]


def test_a_walk_that_finds_charts_and_checks_no_workload_fails_but_a_commit_passes(project, helm):
    run = project.write(NEEDY).lint()
    assert run.status == 1 and "The run fails: no workload was checked" in run.out
    project.write({"k8s-grace.toml": 'strict = true\nfail-on = "note"'})
    assert project.lint("--as-found", "--with-repository", "chart/values.yaml").status == 0
    assert project.write({"k8s-grace.toml": 'allow-unchecked = ["shop"]'}).lint().status == 0


@pytest.mark.parametrize("strict", [False, True])
def test_every_format_shows_it(project, strict):
    def printed(form):
        return project.write({"a.yaml": REMOTE}).lint("--format", form, *["--strict"] * strict).out

    assert printed("github").startswith(f"::{'error' if strict else 'notice'} file=a.yaml,line=2")
    assert json.loads(printed("gitlab"))[0]["severity"] == ("major" if strict else "info")
    [invocation] = json.loads(printed("sarif"))["runs"][0]["invocations"]
    assert "not checked" in invocation["toolExecutionNotifications"][0]["message"]["text"]
    suites = ElementTree.fromstring(printed("junit")).attrib
    assert (suites["failures"], suites["skipped"]) == (("1", "0") if strict else ("0", "1"))


@pytest.mark.parametrize(
    "setting",
    [
        'helm-flags = ["--post-renderer=./run"]',
        'helm-flags = ["--include-crds --post-renderer ./run"]',
        'helm-flags = ["--set"]',
        'kustomize-flags = ["--enable-alpha-plugins", "--enable-exec"]',
        'kustomize-flags = ["--enable-helm", "--helm-command", "./run"]',
    ],
)
def test_a_flag_that_could_run_a_program_is_refused(project, setting):
    run = project.write({"k8s-grace.toml": setting}).lint()
    assert run.status == 2 and setting.split()[0] in run.err


def flux_kustomization(source="flux-system", **spec):
    reference = {"kind": "GitRepository", "name": source}
    return text(
        other("kustomize.toolkit.fluxcd.io/v1", "Kustomization", sourceRef=reference, **spec)
    )


OF_VALUES = {
    "target": {"kind": "HelmRelease"},
    "patch": "- {op: add, path: /spec/values, value: 0}",
}
OUT_OF_SIGHT = {
    "nothing shows that": {"a.yaml": flux_kustomization("payments", path="./")},
    "without its patches": {"a.yaml": flux_kustomization(path="./", patches=[OF_VALUES])},
    "only partly checked": {"a.yaml": text(deployment(container(image=None)))},
    "Jsonnet": {"main.jsonnet": "{ kind: 'Deployment' }", "board.jsonnet": "{ a: 'deployment' }"},
    "turn no workload on": {
        "chart/Chart.yaml": CHART["chart/Chart.yaml"],
        "chart/templates/a.yaml": f"{{{{ if .Values.on }}}}\n{SAFE}{{{{ end }}}}",
    },
}


@pytest.mark.parametrize("reason", OUT_OF_SIGHT)
def test_strict_does_not_pass_what_is_out_of_sight(project, helm, reason):
    run = project.write({"safe.yaml": SAFE} | OUT_OF_SIGHT[reason]).report("--strict")
    (item,) = run.json["unchecked"]
    assert run.status == 1 and reason in item["reason"]


@pytest.mark.parametrize(("allowed", "status"), [("w*", 0), ("a.yaml", 0), ("redis", 1)])
def test_what_may_stay_unchecked_is_still_listed(project, allowed, status):
    files = {"safe.yaml": SAFE, "k8s-grace.toml": f'allow-unchecked = ["{allowed}"]'}
    run = project.write(files | OUT_OF_SIGHT["nothing shows that"]).report("--strict")
    assert (run.status, len(run.json["unchecked"])) == (status, 1)
