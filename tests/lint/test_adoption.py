import json

import pytest

from support.lint import HOOK, UNSAFE

NO_PROBE = UNSAFE.split("          readinessProbe")[0]
BOTH = ["missing-prestop", "missing-readiness-probe"]
COMMENT = "# k8s-grace: ignore[missing-prestop]"


@pytest.mark.parametrize(
    ("old", "new", "ignored"),
    [
        ("apiVersion", f"{COMMENT} it drains itself\n\napiVersion", True),
        ("apiVersion", f"--- {COMMENT}\napiVersion", True),
        ("  name: web", f"  name: web {COMMENT}", True),
        ("      containers:", f"      {COMMENT}\n      # more\n      containers:", True),
        ("- name: web", f"- name: web  {COMMENT}", True),
        ("web:1.0", f"web:1.0 {COMMENT}", True),
        ("apiVersion", f"{COMMENT}\n---\napiVersion", True),
        ("replicas: 2", f"replicas: 2 {COMMENT}", False),
        ("apiVersion", f"apiVersion: v1\nkind: Namespace\n{COMMENT}\n---\napiVersion", False),
        ("apiVersion", f"apiVersion: v1\nkind: Namespace\n# x\n--- {COMMENT}\napiVersion", True),
        ("apiVersion", f"{COMMENT}\napiVersion: v1\nkind: Namespace\n---\napiVersion", False),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_comment_covers_its_field_and_all_under_it(project, old, new, ignored, line_end):
    text = NO_PROBE.replace(old, new, 1).replace("\n", line_end)
    assert project.report("-", stdin=text).rules == BOTH[ignored:]


def test_a_comment_at_the_grace_period_covers_the_finding_at_the_hook(project):
    line = "      terminationGracePeriodSeconds: 9 # k8s-grace: ignore[prestop-exceeds-grace]\n"
    text = UNSAFE.replace("      containers:", line + "      containers:") + HOOK
    assert project.report("-", stdin=text).rules == []


def test_a_mistyped_comment_is_an_error_with_a_suggestion(project):
    run = project.report("-", stdin=UNSAFE + HOOK + "# k8s-grace: ignore[short-drian]\n")
    assert (run.status, run.places) == (1, ["<stdin>:24 invalid-field"])
    assert "did you mean short-drain?" in run.json["findings"][0]["message"]


@pytest.mark.parametrize(
    ("flags", "rules"),
    [
        (["--select", "missing-prestop"], BOTH[:1]),
        (["--ignore", "missing-prestop"], BOTH[1:]),
        (["--select", "default,missing-disruption-budget"], ["missing-disruption-budget", *BOTH]),
        (["--select", "all", "--ignore", ",".join(BOTH)], ["missing-disruption-budget"]),
        (["--assume-webhook"], BOTH[1:]),
    ],
)
def test_choosing_rules(project, flags, rules):
    assert project.report("-", *flags, stdin=NO_PROBE).rules == rules


@pytest.mark.parametrize(
    ("level", "status"), [("error", 0), ("warning", 1), ("note", 1), ("never", 0)]
)
def test_fail_on_and_a_severity_override(project, level, status):
    project.write({"a.yaml": UNSAFE, "k8s-grace.toml": 'severity.missing-prestop = "warning"'})
    assert project.lint("--fail-on", level).status == status


def test_overrides_by_path_name_and_image(project):
    config = """
        exclude = ["vendor/"]
        [[overrides]]
        paths = ["legacy/**"]
        ignore = ["missing-prestop"]
        [[overrides]]
        names = ["default/batch-*"]
        severity = { missing-prestop = "note" }
        [[overrides]]
        images = ["*/redis:*"]
        delay = "20s"
    """
    files = {
        "k8s-grace.toml": config,
        "vendor/a.yaml": UNSAFE,
        "legacy/deep/b.yaml": UNSAFE,
        "c.yaml": UNSAFE.replace("name: web", "name: batch-1", 1),
        "d.yaml": UNSAFE.replace("shop/web", "shop/redis"),
    }
    c, d = project.write(files).report(".", "vendor/a.yaml").json["findings"]
    assert (c["file"], c["severity"], d["file"]) == ("c.yaml", "note", "d.yaml")
    assert "seconds: 20" in d["help"]
    assert "seconds: 7" in project.report("d.yaml", "--delay", "7").json["findings"][0]["help"]


@pytest.mark.parametrize(
    ("config", "flags", "message"),
    [
        (
            "",
            ["--select", "missing-prestp"],
            "--select: unknown rule 'missing-prestp'; did you mean",
        ),
        ("", ["--explain", "shortdrain"], "did you mean short-drain?"),
        ("", ["--delay", "soon"], "--delay cannot be 'soon'"),
        ("", ["--baseline", "none.json"], "baseline none.json: No such file"),
        ("", ["--values", "none.yaml"], "--values none.yaml: no such file"),
        ("", ["--select", ""], "--select leaves no rule"),
        ('[[charts]]\npath = "shop"', [], "chart 1: shop/Chart.yaml: no such file"),
        ('[[charts]]\npath = "shop"\nvalue = []', [], "did you mean values?"),
        ("ignroe = []", [], "did you mean ignore?"),
        ("ignore = [1]", [], "ignore cannot be 1"),
        ('severity.short-drain = "warn"', [], "did you mean warning?"),
        (
            '[[overrides]]\npath = "a"',
            [],
            "override 1: unknown setting 'path'; did you mean paths?",
        ),
        ("[[overrides]]\ndelay = 1", [], "needs paths, names or images"),
    ],
)
def test_a_mistake_stops_the_run_and_is_named(project, config, flags, message):
    run = project.write({"k8s-grace.toml": config}).lint(*flags)
    assert (run.status, run.out) == (2, "")
    assert message in run.err


def test_a_baseline_survives_moved_lines_and_lets_new_findings_through(project):
    assert project.write({"k8s/a.yaml": UNSAFE}).lint("--write-baseline", "known.json").status == 0
    project.write({"k8s/a.yaml": "# moved\n\n" + UNSAFE})
    run = project.lint("--baseline", "known.json", str(project.root / "k8s"))
    assert (run.status, "1 in the baseline" in run.out) == (0, True)
    project.write(
        {"k8s/a.yaml": NO_PROBE + "---\n" + UNSAFE, "k8s-grace.toml": 'baseline = "known.json"'}
    )
    assert project.report().rules == BOTH[::-1]


def test_writing_a_baseline_for_part_of_a_tree_keeps_the_rest(project):
    project.write(dict.fromkeys(["a/x.yaml", "b/x.yaml", "gone.yaml"], UNSAFE))
    project.lint("--write-baseline", "known.json")
    (project.root / "gone.yaml").unlink()
    project.write({"a/x.yaml": UNSAFE + HOOK}).lint("--write-baseline", "known.json", "a")
    kept = json.loads(project.read("known.json"))["findings"]
    assert [item["file"] for item in kept] == ["b/x.yaml"]


def test_a_baseline_is_never_written_over_another_kind_of_file(project):
    run = project.write({"a.yaml": UNSAFE}).lint("--write-baseline", "a.yaml")
    assert (run.status, project.read("a.yaml")) == (2, UNSAFE)
