"""--with-repository: a few files get the findings that a run on the whole tree would give them."""

import pytest

from support.lint import PORTLESS, SERVICE, UNSAFE, lint

FLAG = "--with-repository"
MISSING = ["missing-prestop"]
CHART = {"chart/Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n"}
OWNER = "  ownerReferences: [{kind: Deployment, name: web, controller: true}]\n"


@pytest.mark.parametrize(
    ("others", "rules"),
    [
        ({"net/service.yaml": SERVICE}, MISSING),
        ({"service.yaml": SERVICE.encode("utf-16")}, MISSING),
        ({"service.yaml": SERVICE, "b.yaml": UNSAFE, "c.yaml": SERVICE + "x: ["}, MISSING),
        ({"service.yaml": SERVICE, ".gitignore": "service.yaml"}, []),
        ({"service.yaml": SERVICE, "k8s-grace.toml": 'exclude = ["service.yaml"]'}, []),
        ({"chart/templates/service.yaml": SERVICE, **CHART}, []),
        ({"k/service.yaml": SERVICE, "k/kustomization.yaml": "resources: [service.yaml]"}, MISSING),
    ],
)
def test_the_same_services_count_as_in_a_whole_run(project, helm, kustomize, others, rules):
    project.write({"app/a.yaml": PORTLESS, **others})
    whole = [item for item in project.report().json["findings"] if item["file"] == "app/a.yaml"]
    run = project.report(FLAG, "app/a.yaml")
    assert (run.rules, run.json["findings"], run.json["unreadable"]) == (rules, whole, [])
    assert run.json["summary"]["files"] == 1
    assert lint("--format", "json", FLAG, "a.yaml", cwd=project.root / "app").rules == rules


def test_without_the_flag_only_what_is_named_counts(project):
    assert project.write({"a.yaml": PORTLESS, "b.yaml": SERVICE}).report("a.yaml").rules == []


def test_an_owner_in_another_file_counts(project):
    owned = UNSAFE.replace("Deployment", "ReplicaSet").replace("spec:\n", OWNER + "spec:\n", 1)
    project.write({"a.yaml": owned, "b.yaml": UNSAFE})
    assert (project.report("a.yaml").rules, project.report(FLAG, "a.yaml").rules) == (MISSING, [])


def test_the_resources_of_an_overlay_that_cannot_be_built_count(project):
    project.write({"a.yaml": PORTLESS, "b.yaml": SERVICE})
    project.write({"kustomization.yaml": "resources: [a.yaml, b.yaml]"})
    run = project.report(FLAG, "a.yaml", env={"PATH": "/nonexistent"})
    assert run.rules == MISSING


def test_only_the_files_that_are_given_are_fixed(project, kustomize):
    files = {"a.yaml": PORTLESS, "b.yaml": f"{UNSAFE}---\n{SERVICE}", "k/web.yaml": UNSAFE}
    project.write(files | {"k/kustomization.yaml": "resources: [web.yaml]"})
    run = project.lint(FLAG, "--fix", "a.yaml", "k/kustomization.yaml")
    assert [name for name, text in files.items() if project.read(name) != text] == ["a.yaml"]
    assert "k/web.yaml: Deployment web is not fixed, because its file was not among" in run.err
    assert project.lint(FLAG, "--fix", "./k/web.yaml").status == 0


def test_workers_give_the_report_that_one_process_gives(project):
    """Each workload's Service and owner are in the next file, which another process reads."""
    owned = UNSAFE.replace("Deployment", "ReplicaSet").replace("spec:\n", OWNER + "spec:\n", 1)
    for n in range(30):
        parts = enumerate([PORTLESS, SERVICE, owned, UNSAFE])
        project.write({f"{n}-{at}.yaml": text.replace("web", f"web{n}") for at, text in parts})
    shared = project.lint()
    assert shared.out.endswith("60 errors in 60 workloads from 120 files; 60 fixable with --fix.\n")
    assert project.lint("--timeline").out.endswith(shared.out)  # which takes no workers
