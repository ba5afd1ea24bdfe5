"""The ways in which users get the project, each from a repository of the files as they are now."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml

from support import ROOT
from support.lint import PORTLESS, SAFE, SERVICE, UNSAFE
from support.manifests import pod, review_of
from support.programs import need, ours
from support.webhook import webhook

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
VERSION = PROJECT["version"]
# Much is imported late, so a run alone would not show a missing dependency.
IMPORT_ALL = """
import pkgutil, sys
for module in pkgutil.walk_packages(__import__(sys.argv[1]).__path__, sys.argv[1] + "."):
    __import__(module.name)
"""
IDENTITY = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
CLEAN = {
    name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTHON"))
}


def call(*command, cwd=None, status=0, env=CLEAN):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def commit_all(directory):
    call("git", "init", "--quiet", cwd=directory)
    call("git", "add", ".", cwd=directory)
    call("git", *IDENTITY, "commit", "--quiet", "--message", "All", cwd=directory)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    copy = tmp_path_factory.mktemp("repository")
    unneeded = ".git .venv __pycache__ .*_cache node_modules target tests docs"
    leave_out = shutil.ignore_patterns(*unneeded.split())
    shutil.copytree(ROOT, copy, ignore=leave_out, dirs_exist_ok=True)
    commit_all(copy)
    return copy


def install(repository, part, way, directory, *flags):
    """Into a new environment that holds nothing else, not even pip. Gives its bin directory."""
    requirement = f"git+{repository.as_uri()}" + (f"#subdirectory={part}" if part else "")
    if way == "wheel":  # by way of an sdist, which has nothing of the folders above
        call(sys.executable, "-m", "build", "--outdir", directory, repository / part)
        (requirement,) = directory.glob("*.whl")
    programs = directory / "venv/bin"
    call(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    call(*pip, "install", *flags, "--constraint", ROOT / "constraints.txt", requirement)
    return programs


def megabytes(programs):
    return sum(path.lstat().st_size for path in (programs.parent / "lib").rglob("*")) / 1e6


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_linter_installs_alone(way, repository, tmp_path):
    programs = install(repository, "lint", way, tmp_path)
    lint = programs / "k8s-grace-lint"
    assert call(lint, "--version") == f"k8s-grace-lint {VERSION}\n"
    (tmp_path / "a.yaml").write_text(UNSAFE)
    assert VERSION in call(lint, "--format=sarif", cwd=tmp_path, status=1)
    call(lint, "--fix", cwd=tmp_path)
    assert (tmp_path / "a.yaml").read_text() == SAFE
    call(programs / "python", "-c", IMPORT_ALL, "k8s_grace_lint", cwd=tmp_path)
    call(programs / "python", "-c", IMPORT_ALL, "k8s_grace_engine", cwd=tmp_path)
    assert megabytes(programs) < 20


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_drain_installs_alone(way, repository, tmp_path):
    programs = install(repository, "drain", way, tmp_path)
    assert call(programs / "k8s-grace-ops", "--version") == f"k8s-grace-ops {VERSION}\n"
    call(programs / "python", "-c", "from k8s_grace_drain import *", cwd=tmp_path)
    assert megabytes(programs) < 6


@pytest.mark.parametrize("part", ["lint", "drain"])
def test_a_light_install_asks_for_nothing_that_the_whole_does_not(part):
    light = tomllib.loads((ROOT / part / "pyproject.toml").read_text())["project"]
    without_extras = {re.sub(r"\[.*\]", "", needed) for needed in PROJECT["dependencies"]}
    assert set(light["dependencies"]) <= without_extras
    assert light["scripts"].items() <= PROJECT["scripts"].items()
    assert light["requires-python"] == PROJECT["requires-python"]


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_runs_the_linter_and_the_webhook(way, repository, tmp_path, monkeypatch):
    programs = install(repository, "", way, tmp_path, "--no-compile")
    assert call(programs / "kubectl-grace", "--version") == f"k8s-grace {VERSION}\n"
    (tmp_path / "a.yaml").write_text(UNSAFE)
    assert "missing-prestop" in call(programs / "k8s-grace-lint", "a.yaml", cwd=tmp_path, status=1)
    for command in ("k8s-grace-ops", "k8s-grace-drill"):
        assert command in call(programs / command, "--help")
    monkeypatch.setattr("support.webhook.ours", lambda command: programs / command)
    with webhook(tmp_path) as served:
        assert served.http.post("/mutate", json=review_of(pod())).json()["response"]["patch"]


@pytest.fixture(scope="module")
def pre_commit(repository, tmp_path_factory):
    """The command that runs both hooks. They are installed once."""
    home = tmp_path_factory.mktemp("pre-commit")
    revision = call("git", "rev-parse", "HEAD", cwd=repository).strip()
    hooks = [{"id": "k8s-grace-lint"}, {"id": "k8s-grace-fix"}]
    config = {"repos": [{"repo": str(repository), "rev": revision, "hooks": hooks}]}
    (home / "config.yaml").write_text(yaml.safe_dump(config))
    pip = [f"PIP_CONSTRAINT={ROOT / 'constraints.txt'}", "PIP_NO_COMPILE=0"]
    program = ["env", f"PRE_COMMIT_HOME={home}", *pip, ours("pre-commit")]
    return [*program, "run", "--verbose", "--config", home / "config.yaml"]


def test_the_hooks_run_under_the_real_pre_commit(pre_commit, tmp_path):
    files = {"a.yaml": UNSAFE, "tsconfig.json": "// not YAML\n{a: [}", "_helpers.tpl": "{{ end }}"}
    files["b.yaml"] = UNSAFE.split("          readinessProbe")[0]
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    commit_all(tmp_path)
    said = call(*pre_commit, "--all-files", cwd=tmp_path, status=1)
    assert "files were modified by this hook" in said
    assert "b.yaml:14:11: error[missing-readiness-probe]" in said
    assert "b.yaml:15:11: error[missing-readiness-probe]" in said  # after the fix
    assert "unreadable" not in said
    assert (tmp_path / "a.yaml").read_text() == SAFE


def test_the_hooks_see_a_service_that_pre_commit_gives_to_another_run(pre_commit, tmp_path):
    count, long = 400, "x" * 200
    for n in range(count):
        (tmp_path / f"{long}-workload-{n}.yaml").write_text(PORTLESS.replace("web", f"web{n}"))
        (tmp_path / f"{long}-service-{n}.yaml").write_text(SERVICE.replace("web", f"web{n}"))
    commit_all(tmp_path)
    said = call(*pre_commit, "--all-files", cwd=tmp_path, status=1)
    assert len(re.findall(r"^\d+ errors in \d+ workloads", said, re.MULTILINE)) > 1  # it was split
    assert said.count("error[missing-prestop]") == count
    assert len(call("git", "diff", "--name-only", cwd=tmp_path).split()) == count

    call("git", "restore", ".", cwd=tmp_path)
    one = f"{long}-workload-0.yaml"
    said = call(*pre_commit, "--files", one, cwd=tmp_path, status=1)
    assert said.count("error[missing-prestop]") == 1
    assert call("git", "diff", "--name-only", cwd=tmp_path).split() == [one]


def test_actionlint_accepts_our_workflows_the_action_and_its_example(tmp_path):
    shutil.copytree(ROOT / ".github", tmp_path / ".github")
    shutil.copy(ROOT / "action.yml", tmp_path)
    example = (ROOT / "examples/ci/github.yml").read_text().replace("OWNER/k8s-grace@main", "./")
    workflow = tmp_path / ".github/workflows/lint.yml"
    workflow.write_text(example)
    commit_all(tmp_path)
    call(need("actionlint"), cwd=tmp_path)
    workflow.write_text(example.replace("fail-on:", "fail-at:"))
    assert "fail-at" in call(need("actionlint"), cwd=tmp_path, status=1)


def test_the_actions_script_annotates_and_takes_its_inputs_as_text(tmp_path):
    (tmp_path / "k8s-grace").symlink_to(sys.prefix)
    (tmp_path / "$(touch x) a.yaml").write_text(UNSAFE)
    inputs = {"PATHS": "$(touch x) a.yaml\n", "FAIL_ON": "error", "SARIF_FILE": "out.sarif"}
    env = {**CLEAN, "RUNNER_TEMP": str(tmp_path), **{f"INPUT_{k}": v for k, v in inputs.items()}}
    script = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]["run"]
    said = call("bash", "-eo", "pipefail", "-c", script, cwd=tmp_path, status=1, env=env)
    assert said.startswith("::error file=$(touch x) a.yaml,line=14")
    assert '"ruleId": "missing-prestop"' in (tmp_path / "out.sarif").read_text()
    (tmp_path / "empty").mkdir()
    for strict, status in ("false", 0), ("true", 1), ("yes", 2):
        given = env | {"INPUT_PATHS": "empty", "INPUT_STRICT": strict}
        call("bash", "-eo", "pipefail", "-c", script, cwd=tmp_path, status=status, env=given)


def test_the_demo_shows_a_finding_and_the_patched_pod():
    said = call(sys.executable, ROOT / "examples/demo.py")
    assert "error[missing-prestop]" in said
    assert "+   terminationGracePeriodSeconds: 55" in said
