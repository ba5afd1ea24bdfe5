import difflib
import gc
import json
import os
import subprocess
import tracemalloc
from textwrap import indent

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from k8s_grace_engine.checking import check, remedy
from k8s_grace_engine.planning.assessment import assess
from k8s_grace_engine.planning.edits import Edit, edits_for
from k8s_grace_lint.fixing import rewriting
from k8s_grace_lint.fixing.rewriting import rewrite
from k8s_grace_lint.fixing.splices import Splice, pieces
from k8s_grace_lint.parsing.manifests import read_data
from support.generated import pods
from support.lint import HOOK, SAFE, SERVICE, UNSAFE
from support.manifests import DEFAULTS, GRACE, admit, findings
from support.programs import need

PROXY = "        - name: proxy\n          image: shop/proxy:1.0\n"


def fixed(project, content, *flags):
    """The file after --fix, which a second run must leave as it is."""
    project.write({"a.yaml": content}).lint("--fix", *flags)
    once = (project.root / "a.yaml").read_bytes()
    project.lint("--fix", *flags)
    assert (project.root / "a.yaml").read_bytes() == once
    return once.decode() if isinstance(content, str) else once


def with_grace(text, value):
    return text.replace("      containers:", f"      {GRACE}:{value}\n      containers:")


def test_a_hook_and_a_grace_period_are_added_and_the_run_is_clean(project):
    run = project.write({"a.yaml": UNSAFE}).lint("--fix")
    assert (run.status, run.err) == (0, "Fixed 1 workload in 1 file.\n")
    assert project.read("a.yaml") == SAFE


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: b"\xfe\xff" + text.encode("utf-16-be"),
        lambda text: text.rstrip().encode(),
        lambda text: f"# 订单 \U0001f600\n---\n{text}# end\n---\n".encode(),
        lambda text: text.replace("  ", "    ").replace("- ", "-   ").encode(),
        lambda text: text.replace("    spec:", "    spec:  # 'why'").encode(),
        lambda text: text.replace("shop/web:1.0", "'shop/web:1.0'   # pinned").encode(),
    ],
)
def test_every_other_byte_stays(project, save):
    assert fixed(project, save(UNSAFE)) == save(SAFE)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (with_grace(UNSAFE, " 30  # old"), with_grace(UNSAFE, " 40  # old") + HOOK),
        (with_grace(UNSAFE, ""), SAFE),
        (with_grace(UNSAFE, " ~"), SAFE),
        (with_grace(UNSAFE, " !!int 0x1e"), with_grace(UNSAFE, " !!int 40") + HOOK),
        (UNSAFE + "          lifecycle:\n", SAFE),
        (
            UNSAFE + "          lifecycle: null # none\n",
            SAFE.replace("lifecycle:", "lifecycle: # none"),
        ),
        (UNSAFE + "          lifecycle:\n            preStop:\n", SAFE),
        (
            UNSAFE + "          lifecycle: {}\n",
            SAFE.replace(HOOK, "          lifecycle: {preStop: {sleep: {seconds: 10}}}\n"),
        ),
        (
            UNSAFE + "          args:\n            - |+\n              text\n\n",
            SAFE + "          args:\n            - |+\n              text\n\n",
        ),
        (
            UNSAFE + PROXY,
            SAFE.replace("40", "55") + PROXY + HOOK.replace("10", "25"),
        ),
        (
            UNSAFE + HOOK.replace("10", "45"),
            SAFE.replace("40", "65").replace("10", "45"),
        ),
        ("x: &a 1\nz: &a [*a]\n" + UNSAFE, "x: &a 1\nz: &a [*a]\n" + SAFE),
        (
            "x: &base {imagePullPolicy: Always}\n" + UNSAFE + "          <<: *base\n",
            "x: &base {imagePullPolicy: Always}\n"
            + SAFE.replace(HOOK, "          <<: *base\n" + HOOK),
        ),
    ],
)
def test_the_edit_fits_what_is_there(project, before, after):
    assert fixed(project, before) == after


def test_an_old_cluster_gets_the_exec_form(project):
    assert 'exec:\n                command: ["sleep", "10"]' in fixed(
        project, UNSAFE, "--kube-version", "1.29"
    )


@pytest.mark.parametrize(
    "options", [{"indent": 2}, {"indent": "\t"}, {"separators": (",", ":")}, {}]
)
def test_json_stays_json_in_its_own_layout(project, options):
    after = fixed(project, json.dumps(yaml.safe_load(UNSAFE), **options))
    assert json.loads(after) == yaml.safe_load(SAFE)
    assert after == json.dumps(json.loads(after), **options)


@given(
    pods(),
    st.sampled_from([False, None, True]),
    st.sampled_from([2, 4]),
    st.sampled_from([None, '"', "|"]),
    st.booleans(),
)
def test_in_any_style_a_fix_gives_what_the_webhook_would(subject, flow, indent, quotes, sort):
    subject["metadata"].pop("annotations", None)
    style = {"default_flow_style": flow, "indent": indent, "default_style": quotes}
    data = yaml.dump(subject, sort_keys=sort, width=60, **style).encode()
    manifest = read_data("a", data)
    (entry,), text = manifest.entries, manifest.source.text
    assessed = assess(entry.workload, DEFAULTS)
    budget = remedy(assessed, check(assessed, {"missing-prestop"}), lambda finding: False)
    edits = edits_for(assessed.pod, budget, native=True) if budget else []
    result = rewrite(text, {entry.start: edits})
    after = yaml.safe_load("".join(pieces(text, result.splices, 0, len(text))))
    if quotes != "|":  # where even the keys are block scalars, it may decline
        assert result.refused == {}
    if edits and not result.refused and (admitted := admit(subject)).patch:
        assert after["spec"] == admitted.pod["spec"]
        assert findings(after, rules={"missing-prestop"}) == []
    elif not edits or result.refused:
        assert result.splices == []


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (UNSAFE.replace("containers:", "containers: &all") + "x: *all\n", "an anchor shares"),
        (with_grace(UNSAFE, " &t 30") + "x: *t\n", "an anchor shares"),
        (UNSAFE.replace("web\n", "web # 订单\n", 1).encode("gbk"), "bytes that are not UTF-8"),
        (UNSAFE + "---\napiVersion: v1\nkind: [\n", "part of the file cannot be read"),
        (UNSAFE.replace("\n", "\r"), "lines that end in CR alone (save it with LF or CRLF"),
    ],
)
def test_what_cannot_be_edited_safely_is_left_with_instructions(project, content, why):
    assert fixed(project, content) == content
    err = project.lint("--fix").err
    assert why in err
    assert 'spec.template.spec.containers[0].lifecycle.preStop: {"sleep": {"seconds": 10}}' in err


TWO_OBJECTS = f"{UNSAFE}---\n{SERVICE}"


@pytest.mark.parametrize(
    ("made", "accepted"),
    [
        pytest.param(lambda right: right, True, id="the edit"),
        pytest.param(lambda right: TWO_OBJECTS, False, id="no edit"),
        pytest.param(lambda right: right.replace(": 40", ": 41"), False, id="another value"),
        pytest.param(lambda right: right.replace("web:1.0", "web:2"), False, id="another field"),
        pytest.param(lambda right: right.replace("[{port: 8080}]", "[]"), False, id="a neighbour"),
        pytest.param(lambda right: right.partition("---")[0], False, id="an object lost"),
        pytest.param(lambda right: f"{right}---\n{SERVICE}", False, id="an object more"),
        pytest.param(lambda right: right + "x: [", False, id="bad YAML"),
    ],
)
def test_a_splice_that_does_anything_but_its_edit_is_refused(monkeypatch, made, accepted):
    splice = Splice(0, len(TWO_OBJECTS), made(with_grace(TWO_OBJECTS, " 40")))
    monkeypatch.setattr(rewriting, "splice_for", lambda *given: splice)
    result = rewrite(TWO_OBJECTS, {0: [Edit(("spec", "template", "spec", GRACE), 40)]})
    refusal = ([], {0: "the edit would change more than it should"})
    assert result == (([splice], {}) if accepted else refusal)


def test_the_mode_and_a_symlink_are_kept(project):
    project.write({"real/a.txt": UNSAFE})
    (project.root / "real/a.txt").chmod(0o640)
    (project.root / "a.yaml").symlink_to("real/a.txt")
    project.lint("--fix")
    assert (project.root / "a.yaml").is_symlink()
    assert (project.root / "real/a.txt").stat().st_mode & 0o777 == 0o640
    assert (project.read("a.yaml"), os.listdir(project.root / "real")) == (SAFE, ["a.txt"])


def test_an_ignored_container_is_not_fixed(project):
    muted = PROXY.replace("proxy\n", "proxy # k8s-grace: ignore[sidecar-stops-first]\n", 1)
    assert fixed(project, UNSAFE + muted) == SAFE + muted
    assert fixed(project, UNSAFE, "--ignore", "missing-prestop") == UNSAFE


def test_a_declared_drain_timeout_is_covered_in_one_run(project):
    slow = "          args: [gunicorn, --graceful-timeout=60]\n"
    assert fixed(project, UNSAFE + slow) == SAFE.replace("40", "75").replace(HOOK, slow + HOOK)


@pytest.fixture(params=["patch -tsp0 --fuzz=0 --binary", "git apply -p0 --whitespace=nowarn"])
def apply(request, project):
    program, *flags = request.param.split()
    subprocess.run([need("git"), "init", "--quiet"], cwd=project.root, check=True)
    command = [need(program), *flags]
    return lambda diff: subprocess.run(command, input=diff, cwd=project.root, check=True)


def test_diff_changes_nothing_and_applies(project, apply):
    files = {"a.yaml": UNSAFE.rstrip(), "b.yaml": "\ufeff" + UNSAFE.replace("\n", "\r\n")}
    files["c.yaml"] = "---\n".join([with_grace(UNSAFE, " 30") + PROXY, SAFE, UNSAFE])
    files["d.json"] = "\ufeff" + json.dumps(yaml.safe_load(UNSAFE))
    files["e.json"] = json.dumps(yaml.safe_load(UNSAFE), indent=2)
    files["f.json"] = json.dumps({"x": "y" * 200_000, **yaml.safe_load(UNSAFE)}) + "\n"
    files["g.yaml"] = "\ufeff" + yaml.dump(yaml.safe_load(UNSAFE), default_flow_style=True)
    files["h.yaml"] = with_grace(UNSAFE, "") + "          lifecycle:\n\n\n"
    project.write(files).lint("--fix")
    wanted = {name: project.read(name) for name in files}
    run = project.write(files).lint("--diff")
    assert (run.status, project.read("a.yaml")) == (1, files["a.yaml"])
    apply(run.raw)
    assert {name: project.read(name) for name in files} == wanted
    assert not wanted.items() & files.items()
    assert project.read("b.yaml") == "\ufeff" + SAFE.replace("\n", "\r\n")


def test_a_diff_shows_only_the_new_lines_as_changed(project):
    indented = json.dumps(yaml.safe_load(UNSAFE), indent=2)
    lines = project.write({"a.yaml": UNSAFE, "b.json": indented}).lint("--diff").out.splitlines()
    assert [line for line in lines if line[0] == "-"] == ["--- a.yaml", "--- b.json"]


def test_a_diff_applies_whatever_the_files_are_called(project, apply):
    stems = ["my app", "a  b/c d", " first", "dir /a", "a\tb", "a\nb", "a\rb", '"a"', "it's", "-a"]
    stems += ["a\\t", "订单", "订 单", "é\t1", "a\xa0b", "\x1b[31m", "a 2024-01-01 00:00:00 +0000"]
    names = [f"{stem}.yaml" for stem in [*stems, os.fsdecode(b"gbk\xb6\xa9")]]
    diff = project.write(dict.fromkeys([*names, "last "], UNSAFE)).lint("--diff", ".", "last ").raw
    assert b"\x1b" not in diff
    assert "--- 订单.yaml\n".encode() in diff
    apply(diff)
    assert {project.read(name) for name in [*names, "last "]} == {SAFE}


def test_a_diff_applies_to_a_file_named_by_a_link_or_an_absolute_path(project, apply):
    project.write({"real/a.txt": UNSAFE, "b.yaml": UNSAFE})
    (project.root / "a.yaml").symlink_to("real/a.txt")
    apply(project.lint("--diff", "a.yaml", project.root / "b.yaml").raw)
    assert (project.read("real/a.txt"), project.read("b.yaml")) == (SAFE, SAFE)


@pytest.mark.parametrize(
    ("given_", "wanted", "status"), [(UNSAFE, SAFE, 0), (SAFE, SAFE, 0), ("kind: [", "kind: [", 2)]
)
def test_on_standard_input_it_is_a_filter(project, given_, wanted, status):
    assert project.lint("--fix", "-", stdin=given_)[:2] == (status, wanted.encode())


def test_each_item_of_a_list_is_fixed(project):
    item = "- " + UNSAFE.rstrip().replace("\n", "\n  ") + "\n"
    before = f"apiVersion: v1\nkind: List\nitems:\n{item * 3}"
    after = fixed(project, before)
    assert yaml.safe_load(after)["items"] == [yaml.safe_load(SAFE)] * 3
    assert not any(line[0] == "-" for line in difflib.ndiff(before.split("\n"), after.split("\n")))


def test_in_a_list_only_the_items_that_an_alias_shares_are_left(project):
    def item(name, anchor=""):
        return f"- {anchor}\n" + indent(UNSAFE.replace("name: web", f"name: {name}", 1), "  ")

    defaults = "x: &defaults {imagePullPolicy: Always}\n"
    items = item("a", "&a") + item("b", "&unused") + "            <<: *defaults\n" + "- *a\n"
    after = yaml.safe_load(fixed(project, f"apiVersion: v1\nkind: List\n{defaults}items:\n{items}"))
    pod_specs = [item["spec"]["template"]["spec"] for item in after["items"]]
    assert [GRACE in spec for spec in pod_specs] == [False, True, False]


@pytest.mark.parametrize("form", ["stream", "List"])
def test_a_fix_holds_one_object_at_a_time(form):
    objects = [UNSAFE, *[SERVICE] * 1000, UNSAFE]
    text = "---\n".join(objects)
    if form == "List":
        items = "".join(f"-\n{indent(item, '  ')}" for item in objects)
        text = f"apiVersion: v1\nkind: List\nitems:\n{items}"
    edit = Edit(("spec", "template", "spec", GRACE), 40)
    edits = {entry.start: [edit] for entry in read_data("a", text.encode()).entries}
    gc.disable()  # as the command does
    tracemalloc.start()
    try:
        result = rewrite(text, edits)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert (len(result.splices), result.refused) == (2, {})
    assert peak < 8 * len(text)


@pytest.mark.parametrize(
    "comments",
    [
        "            # limits:\n\n            #   cpu: 1\n",
        "          #   limits: {cpu: 1}\n",
        "          # - a\n",
    ],
)
def test_a_key_keeps_its_commented_out_parts(project, comments):
    old, after = "          resources:\n" + comments, "        # - name: proxy\n"
    project.write({"a.yaml": UNSAFE + old + after}).lint("--fix")
    assert project.read("a.yaml") == SAFE.replace(HOOK, old + HOOK) + after


def test_what_a_fix_has_left_is_not_called_fixable(project):
    shared = UNSAFE.replace("- name: web", "- &web\n          name: web") + "x: *web\n"
    run = project.write({"a.yaml": shared}).report("--fix")
    assert [finding["fixable"] for finding in run.json["findings"]] == [False]


@pytest.mark.parametrize("merge", ["*old", "[*other, *old]", "*nested"])
def test_a_grace_period_that_a_merge_brings_is_overridden_after_it(project, merge):
    anchors = f"x: [&old {{{GRACE}: 5}}, &other {{hostname: a}}, &nested {{<<: *old}}]\n"
    after = fixed(project, anchors + UNSAFE + f"      <<: {merge}\n")
    assert after.endswith(f"{HOOK}      <<: {merge}\n      {GRACE}: 30\n")


def test_a_merge_of_other_fields_leaves_the_grace_period_in_its_usual_place(project):
    anchor, merge = "x: &other {hostname: a}\n", "      <<: [*other]\n"
    assert fixed(project, anchor + UNSAFE + merge) == anchor + SAFE + merge


def test_new_lines_end_as_those_around_them_do(project):
    def mixed(text):
        return "---\n".join([text, text.replace("\n", "\r\n"), text])

    assert fixed(project, mixed(UNSAFE)) == mixed(SAFE)


def test_a_null_in_json_is_replaced_by_json(project):
    before = yaml.safe_load(UNSAFE + "          lifecycle: null\n")
    assert json.loads(fixed(project, json.dumps(before))) == yaml.safe_load(SAFE)


def test_every_template_of_one_object_is_fixed(project):
    template = yaml.safe_load(UNSAFE)["spec"]["template"]
    pair = {"apiVersion": "example.com/v1", "kind": "Pair", "metadata": {"name": "web"}}
    before = json.dumps(pair | {"spec": {"a": {"template": template}, "b": {"template": template}}})
    wanted = {"template": yaml.safe_load(SAFE)["spec"]["template"]}
    assert json.loads(fixed(project, before))["spec"] == {"a": wanted, "b": wanted}


def test_what_was_fixed_and_what_was_left_is_told_for_all_files(project):
    left = UNSAFE.replace("  name: web", "  name: web\n  namespace: shop", 1)
    left += "          lifecycle: # later\n            null\n"
    files = {"a.yaml": f"{UNSAFE}---\n{UNSAFE}", "b.yaml": left, "c.yaml": left, "d.yaml": UNSAFE}
    err = project.write(files).lint("--fix").err
    assert "Fixed 3 workloads in 2 files." in err
    for name in "b.yaml", "c.yaml":
        assert f"{name}: Deployment shop/web is not fixed, because a comment stands between" in err
        assert project.read(name) == left
