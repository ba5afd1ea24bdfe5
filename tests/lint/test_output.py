import os
import pty
import re
import subprocess
from xml.etree import ElementTree

import pytest

from k8s_grace_engine.rules import RULES
from k8s_grace_lint import terminal
from k8s_grace_lint.manual import page
from support import ROOT
from support.lint import HOOK, SAFE, UNSAFE, lint
from support.programs import ours

TOO_LONG = SAFE.replace("40", "30").replace(
    "sleep:\n                seconds: 10", "exec: {command: [sleep, '45']}"
)
HOSTILE = {
    "a, b:c.yaml": UNSAFE.replace("name: web", 'name: "a\\n::error::x <b>&%0A \\e[31m [l](u)"', 1),
    "bad.yaml": UNSAFE + "  x: [",
}


def test_a_finding_reads_like_a_compilers(project):
    assert project.write({"a.yaml": TOO_LONG}).lint().out == (
        "a.yaml:23:22: error[prestop-exceeds-grace] Deployment web, container web\n"
        "  its preStop hook waits 45 s against the grace period of 30 s, "
        "so it is killed before it can drain\n"
        "   23 |               exec: {command: [sleep, '45']}\n"
        "      |                      ^ waits 45 s\n"
        "   13 |       terminationGracePeriodSeconds: 30\n"
        "      |       ^ killed after 30 s\n"
        "  help: raise terminationGracePeriodSeconds to 65 (--fix does this)\n\n"
        "1 error in 1 workload from 1 file; 1 fixable with --fix.\n"
    )


def test_the_json_fields(project):
    report = project.write({"a.yaml": TOO_LONG}).report().json
    finding = report["findings"][0]
    assert finding.pop("message")
    assert finding.pop("help")
    about = {"file": "a.yaml", "kind": "Deployment", "namespace": None, "name": "web"}
    hook = {"kind": "fixed", "min_seconds": 45, "max_seconds": 45}
    place = {"line": 23, "column": 22, "container": "web", "fixable": True, "rests_on": []}
    assert report == {
        "version": 1,
        "findings": [{"rule": "prestop-exceeds-grace", "severity": "error", **about, **place}],
        "workloads": [{**about, "grace": 30, "containers": [{"name": "web", "hook": hook}]}],
        "unreadable": [],
        "unchecked": [],
        "stale_baseline": [],
        "summary": {
            "files": 1,
            "skipped": 0,
            "workloads": 1,
            "errors": 1,
            "warnings": 0,
            "notes": 0,
            "unchecked": 0,
            "passed_over": {},
            "fixtures": 0,
            "fails_because": None,
        },
    }


def test_every_format_is_valid_when_empty(project):
    assert project.lint("--format", "sarif").json["runs"][0]["results"] == []
    assert project.lint("--format", "gitlab").json == []
    assert project.lint("--format", "github").out == ""
    assert ElementTree.fromstring(project.lint("--format", "junit").raw).get("tests") == "0"
    assert project.report().json["findings"] == []


def test_text_keeps_a_name_from_steering_the_terminal(project):
    out = project.write(HOSTILE).lint("--timeline").out
    assert "\x1b" not in out
    assert "\n::error" not in out


def test_github_annotations_keep_a_name_as_text(project):
    first, second = project.write(HOSTILE).lint("--format", "github").out.splitlines()
    assert first.startswith(
        "::error file=a%2C b%3Ac.yaml,line=14,col=11,title=missing-prestop::"
        "Deployment a%0A::error::x <b>&%250A \\x1b[31m"
    )
    assert second.startswith("::error file=bad.yaml,line=20,")


def test_sarif(project):
    (run,) = project.write(HOSTILE).lint("--format", "sarif").json["runs"]
    (result,) = run["results"]
    rule = run["tool"]["driver"]["rules"][result["ruleIndex"]]
    assert (rule["id"], rule["help"]["markdown"]) == (result["ruleId"], RULES[rule["id"]].manual)
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%2C%20b%3Ac.yaml"},
        "region": {"startLine": 14, "startColumn": 11},
    }
    assert "[l](u)" not in result["message"]["text"]
    assert run["invocations"][0]["executionSuccessful"] is False


@pytest.mark.parametrize(
    ("name", "written"), [("{0}", "{{0}}"), ("${X}}", "${{X}}}}"), (r"[l\](u)", r"[l\\\](u)")]
)
def test_a_sarif_message_holds_no_placeholder_or_link(project, name, written):
    text = UNSAFE.replace("name: web", f"name: '{name}'", 1)
    (result,) = project.lint("--format", "sarif", "-", stdin=text).json["runs"][0]["results"]
    assert result["message"]["text"].startswith(f"Deployment {written}, container web")


def test_the_fingerprint_that_github_reads_survives_a_new_image_and_moved_lines(project):
    def fingerprints(text):
        (run,) = project.write({"a.yaml": text}).lint("--format", "sarif").json["runs"]
        return [result["partialFingerprints"] for result in run["results"]]

    text = f"{UNSAFE}---\n{UNSAFE}"
    before = fingerprints(text)
    assert fingerprints("\n" + text.replace("web:1.0", "web:2.0")) == before
    assert len({item["primaryLocationLineHash"] for item in before}) == 2
    assert before[0]["k8sGrace/v1"] == "796209fd8521e6dd687a66c030732522"  # as released


def test_gitlab_fingerprints_are_distinct_and_survive_moved_lines(project):
    before = project.write({"a.yaml": f"{UNSAFE}---\n{UNSAFE}"}).lint("--format", "gitlab").json
    after = project.write({"a.yaml": f"\n{UNSAFE}---\n{UNSAFE}"}).lint("--format", "gitlab").json
    assert [item["location"]["lines"]["begin"] for item in after] == [15, 35]
    assert len({item["fingerprint"] for item in before + after}) == 2
    assert {item["severity"] for item in after} == {"major"}


def test_junit(project):
    root = ElementTree.fromstring(
        project.write(HOSTILE | {"c.yaml": SAFE}).lint("--format", "junit").raw
    )
    assert [root.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert "<b>&%0A" in root.find("*/testcase").get("name")


def test_the_timeline(project):
    proxy = "        - name: proxy\n          image: shop/proxy:1.0\n" + HOOK.replace("10", "25")
    assert project.lint("--timeline", "-", stdin=SAFE + proxy).out.splitlines()[:3] == [
        "Deployment web (<stdin>), grace 40 s",
        f"  web    {'=' * 10}T{'-' * 29}K  hook 10 s, SIGTERM at 10 s, 30 s to drain",
        f"  proxy  {'=' * 25}T{'-' * 14}K  hook 25 s, SIGTERM at 25 s, 15 s to drain",
    ]


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_is_for_terminals_that_want_it(project, no_color, coloured):
    project.write({"a.yaml": UNSAFE})
    ours_end, its_end = pty.openpty()
    env = {**os.environ, "NO_COLOR": no_color, "TERM": "xterm"}
    subprocess.run([ours("k8s-grace-lint")], stdout=its_end, cwd=project.root, env=env)
    assert (b"\x1b[" in os.read(ours_end, 4096)) is coloured
    os.close(ours_end)
    os.close(its_end)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_run_shows_progress_on_a_terminal_only(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(terminal, "_PATIENCE_SECONDS", -1)
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    assert list(terminal.with_progress(range(5), 5, "files")) == [0, 1, 2, 3, 4]
    assert ("1/5" in capsys.readouterr().err) is is_terminal


def test_a_closed_pipe_is_quiet(project):
    project.write({"a.yaml": f"{UNSAFE}---\n" * 500})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([ours("k8s-grace-lint")], cwd=project.root, **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_a_plain_run_loads_no_parser_or_framework_that_it_does_not_need(project):
    plain_sleep = TOO_LONG.replace("[sleep, '45']", "[sh, -c, sleep 45]")
    err = project.write({"a.yaml": plain_sleep}).lint(env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    loaded = set(re.findall(r"\| +(\w+)", err))
    assert "yaml" in loaded
    assert not loaded & {"tree_sitter", "fastapi", "pathspec", "tqdm", "subprocess", "tomllib"}
    assert not loaded & {"multiprocessing", "dataclasses", "json", "shutil"}


def test_the_docstrings_feed_explain_the_list_and_the_manual():
    assert RULES["short-drain"].manual in lint("--explain", "short-drain").out
    assert [line.split()[0] for line in lint("--list-rules").out.splitlines()] == list(RULES)
    assert (ROOT / "docs/rules.md").read_text() == page(), "run make docs"


def test_the_examples_of_unrendered_template():
    bad, good = re.findall(r"```yaml\n(.*?)```", RULES["unrendered-template"].manual, re.DOTALL)
    assert lint("--format", "json", "-", stdin=bad).rules == ["unrendered-template"]
    assert lint("--format", "json", "-", stdin=good).rules == []


TWO = {"a.yaml": UNSAFE, "b/c.yaml": UNSAFE, "web.yaml.j2": UNSAFE}


def test_the_concise_format_has_one_line_a_finding_and_quiet_has_nothing_else(project):
    lines = project.write(TWO).lint("--format=concise", "--quiet").out.splitlines()
    heading = "14:11: error[missing-prestop] Deployment web, container web: with no preStop"
    assert [line.partition(" hook")[0] for line in lines] == [
        f"a.yaml:{heading}",
        f"b/c.yaml:{heading}",
    ]
    run = project.lint("-q", "--exclude=b/", "--exclude", "a.*")
    assert (run.status, run.out, run.err) == (0, "", "")
    assert "web.yaml.j2:2: not checked" in project.lint("-q", "--strict").out
    assert project.lint("-q", "--fix").err == ""


def test_statistics_count_the_findings_of_each_rule(project):
    run = project.write(TWO).lint("--statistics", "--quiet")
    assert (run.status, run.out) == (1, "    2  error    missing-prestop (2 fixable)\n")


def test_the_report_can_go_to_a_file_and_colour_can_be_forced(project):
    run = project.write(TWO).lint("--output", "report.txt", "--color=always")
    assert (run.status, run.out) == (1, "")
    assert "\x1b[1;31merror" in project.read("report.txt")
    run = project.lint("--output", "no/report.txt")
    assert run.status == 2 and "--output no/report.txt: No such file" in run.err
