"""What an entry of a baseline excuses, and the baselines that earlier releases wrote."""

import json
import shutil

import pytest

from support import ROOT
from support.lint import CHART, SAFE, UNSAFE
from support.scenes import other, text

STORED = ROOT / "tests/cases/baselines"
KNOWN = "--baseline", "known.json"
TREE = {
    "base/kustomization.yaml": "resources: [web.yaml]\n",
    "base/web.yaml": UNSAFE,
    "dev/kustomization.yaml": "resources: [../base]\nnamespace: dev\n",
    "prod/kustomization.yaml": "resources: [../base]\nnamespace: prod\n",
}


def application(name):
    source = {"repoURL": "shop", "path": "chart", "helm": {"releaseName": "web"}}
    return other("argoproj.io/v1alpha1", "Application", name, source=source)


def causes(run):
    return [cause["name"] for finding in run.json["findings"] for cause in finding["rests_on"]]


def entries(project):
    return json.loads(project.read("known.json"))["findings"]


def test_an_entry_excuses_only_its_own_overlay(project, kustomize):
    project.write(TREE).lint("--write-baseline", "known.json", "dev")
    assert causes(project.report(*KNOWN)) == ["prod"]
    for path in "dev", "base":
        run = project.report(*KNOWN, path)
        assert (run.status, run.json["stale_baseline"]) == (0, [])
    assert project.lint(*KNOWN, "--diff", "dev").out == ""

    project.lint("--write-baseline", "known.json", "prod")
    assert [entry["deployed_from"] for entry in entries(project)] == ["dev", "prod"]
    assert project.lint(*KNOWN, "--as-found", "--with-repository", "base/web.yaml").status == 0
    run = project.write({"base/web.yaml": SAFE}).report(*KNOWN, "prod")
    assert [entry["deployed_from"] for entry in run.json["stale_baseline"]] == ["prod"]


def test_an_entry_excuses_one_copy_of_a_base_that_an_overlay_holds_twice(project, kustomize):
    project.write(TREE | {"kustomization.yaml": "resources: [dev]"})
    project.write({"prod/kustomization.yaml": "resources: []"}).lint("--write-baseline=known.json")
    project.write(TREE | {"kustomization.yaml": "resources: [dev, prod]"})
    assert [x["namespace"] for x in project.report(*KNOWN).json["findings"]] == ["prod"]
    project.lint("--write-baseline=known.json")
    assert project.lint(*KNOWN).status == 0


def test_an_entry_excuses_only_its_own_release(project, helm):
    project.write(CHART | {"apps.yaml": text(application("dev"))})
    project.lint("--write-baseline", "known.json")
    assert project.lint(*KNOWN).status == project.lint(*KNOWN, "chart").status == 0
    project.write({"apps.yaml": text(application("prod"), application("dev"))})
    assert causes(project.report(*KNOWN)) == ["prod"]


def test_a_baseline_accepts_an_overlay_that_does_not_build(project, kustomize):
    project.write({"k/kustomization.yaml": "resources: [gone.yaml]", "a.yaml": SAFE})
    assert project.lint().status == 1
    project.lint("--write-baseline", "known.json")
    assert project.lint(*KNOWN).status == 0


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "version-2"])
def test_a_stored_baseline_excuses_all_that_it_was_written_for(project, helm, kustomize, release):
    """Each was written for this tree."""
    apps = text(application("dev"), application("prod"))
    project.write(TREE | CHART | {"apps.yaml": apps, "plain.yaml": UNSAFE})
    shutil.copy(STORED / f"{release}.json", project.root / "known.json")
    run = project.report(*KNOWN)
    assert (run.status, run.rules, run.json["stale_baseline"]) == (0, [], [])
    assert ("To narrow it" in run.err) == (release != "version-2")

    project.lint("--write-baseline", "known.json", "plain.yaml")
    assert project.lint(*KNOWN).status == 0
    project.lint("--write-baseline", "known.json")
    assert project.read("known.json") == (STORED / "version-2.json").read_text()


def test_a_later_version_asks_for_an_upgrade(project):
    project.write({"known.json": '{"version": 3}'.encode("utf-16")})
    assert "upgrade k8s-grace" in project.lint(*KNOWN).err
