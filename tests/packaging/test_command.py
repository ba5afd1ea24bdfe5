"""The k8s-grace command, and the one version that everything follows."""

import os
import shlex
import subprocess
import sys
import tomllib

import pytest
import yaml

from k8s_grace.parts import PARTS
from support import ROOT
from support.apiserver import CURRENT, binaries
from support.lint import UNSAFE
from support.programs import need, ours

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
OLDER = ("lint", "webhook", "certs", "ops", "drill")


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.mark.parametrize("part", PARTS)
def test_usage_shows_the_name_that_was_typed_and_the_older_commands_work(part):
    typed = run(ours("k8s-grace"), part, "--help", check=True).stdout
    assert typed.startswith(f"usage: k8s-grace {part} ")
    if part in OLDER:
        older = ours(f"k8s-grace-{part}")
        refused = run(older, "--version=1")
        assert refused.returncode == 2 and refused.stderr.startswith(f"usage: k8s-grace-{part} ")
        assert run(older, "--version", check=True).stdout == f"k8s-grace-{part} {VERSION}\n"


def test_a_mistyped_part_is_refused_with_the_choices():
    done = run(ours("k8s-grace"), "lnit")
    assert done.returncode == 2 and all(name in done.stderr for name in PARTS)


def test_only_the_part_that_is_called_is_imported():
    done = run(sys.executable, "-X", "importtime", ours("k8s-grace"), "lint", "-", input=UNSAFE)
    packages = {line.split()[-1].split(".")[0] for line in done.stderr.splitlines()}
    assert done.returncode == 1
    assert {x[9:] for x in packages if x.startswith("k8s_grace")} == {"", "_lint", "_engine"}
    assert not packages & {"shtab", "httpx2", "fastapi", "cryptography"}


def test_kubectl_runs_it_as_a_plugin():
    env = {"PATH": os.path.dirname(ours("kubectl-grace")), "KUBECONFIG": os.devnull}
    done = run(binaries(CURRENT) / "kubectl", "grace", "lint", "-", input=UNSAFE, env=env)
    assert done.returncode == 1 and "missing-prestop" in done.stdout
    done = run(binaries(CURRENT) / "kubectl", "grace", "ops", "up", env=env)
    assert done.stderr.startswith("usage: kubectl grace ops up ")


@pytest.fixture(scope="module")
def bash_script():
    return run(ours("k8s-grace"), "completion", "bash", check=True).stdout


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("dr", ["drill"]),
        ("lint --form", ["--format"]),
        ("lint --format sa", ["sarif"]),
        ("lint --explain missing-pre", ["missing-prestop"]),
        ("lint --baseline acc", ["accepted.json"]),
        ("lint --fix acc", ["accepted.json"]),
        ("webhook serve --agent-i", ["--agent-image"]),
        ("ops down --kil", ["--kill-after"]),
    ],
)
def test_bash_completes_commands_flags_choices_and_files(bash_script, line, expected, tmp_path):
    (tmp_path / "accepted.json").touch()
    words = ["k8s-grace", *line.split()]
    press_tab = f"""
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        $(complete -p k8s-grace | grep -o '_shtab[a-z0-9_]*')
        echo "${{COMPREPLY[@]}}"
    """
    assert run("bash", input=bash_script + press_tab, cwd=tmp_path).stdout.split() == expected


def test_zsh_can_read_its_script():
    script = run(ours("k8s-grace"), "completion", "zsh", check=True).stdout
    assert "--fail-on" in script
    run(need("zsh"), "-n", input=script, check=True)


def test_the_manuals_images_the_helm_plugin_and_the_changelog_follow_the_projects_version():
    tags = run("git", "grep", "-hoE", "/k8s-grace(-agents)?:[0-9.]+", "--", ":!tests", cwd=ROOT)
    assert {tag.partition(":")[2] for tag in tags.stdout.split()} == {VERSION}, "run: make version"
    plugin = yaml.safe_load((ROOT / "examples/helm-post-renderer/plugin.yaml").read_text())
    assert plugin["version"] == VERSION
    assert f"\n## {VERSION}\n" in (ROOT / "CHANGELOG.md").read_text()
