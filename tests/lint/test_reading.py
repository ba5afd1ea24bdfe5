import json

import pytest
import yaml

from k8s_grace_lint.parsing.manifests import read_data
from support.lint import SAFE, SERVICE, UNSAFE
from support.manifests import pod

AS_JSON = json.dumps(yaml.safe_load(UNSAFE), indent=2)


def indented(text, by="  "):
    return text.rstrip().replace("\n", f"\n{by}") + "\n"


@pytest.mark.parametrize(
    "data",
    [
        UNSAFE.replace("\n", "\r\n").encode(),
        UNSAFE.encode("utf-8-sig"),
        UNSAFE.encode("utf-16"),
        b"\xfe\xff" + UNSAFE.replace("\n", "\r\n").encode("utf-16-be"),
        UNSAFE.replace("web\n", "web # 订单服务\n", 1).encode("gbk"),
        UNSAFE.replace("web\n", "web # \U0001f600 é\n", 1).encode(),
        UNSAFE.replace("  name: web", '  name: web\n  x: "a\u2028b"', 1)
        .replace("  replicas: 2\n", "")
        .encode(),
        UNSAFE.rstrip().encode(),
        (UNSAFE + "---\n\n--- # nothing\n---#\nnull\n...\n").encode(),
        (UNSAFE + "          lifecycle: ~\n          env:\n").encode(),
        (UNSAFE + "          args: [=, 2024-13-45, !Ref x, 12:30]\n").encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_finding_at_the_same_place(project, data):
    (finding,) = project.write({"a.yaml": data}).report().json["findings"]
    assert (finding["rule"], finding["line"], finding["column"]) == ("missing-prestop", 14, 11)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (AS_JSON, 1),
        (AS_JSON.replace("  ", "\t"), 1),
        (AS_JSON + AS_JSON + "\n" + AS_JSON, 3),
        (f"{AS_JSON}\n---\n{AS_JSON}", 2),
        (AS_JSON.replace("shop/web", "\\ud83d\\ude00\\\\ud83d"), 1),
        (f"{UNSAFE}---\n\ufeff{UNSAFE}", 2),
        (f"apiVersion: v1\nitems:\n- {indented(UNSAFE)}- {indented(SERVICE)}kind: List\n", 1),
        (
            json.dumps(
                {"items": [{"spec": pod()["spec"]}] * 2, "kind": "PodList", "apiVersion": "v1"}
            ),
            2,
        ),
        (f"apiVersion: v1\nkind: Template\nobjects:\n- {indented(UNSAFE)}", 1),
    ],
)
def test_streams_and_lists_are_opened(project, text, count):
    run = project.report("-", stdin=text)
    assert run.rules == ["missing-prestop"] * count
    for finding in run.json["findings"]:
        there = text.split("\n")[finding["line"] - 1][finding["column"] - 1 :]
        assert there.startswith(("name: web", "{"))


def test_a_field_from_a_merge_is_pointed_at_where_it_is_written(project):
    text = "x: &slow\n  lifecycle:\n    preStop:\n      sleep: {seconds: 99}\n"
    run = project.report("-", stdin=text + UNSAFE + "          <<: *slow\n")
    assert run.places == ["<stdin>:4 prestop-exceeds-grace"]


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (UNSAFE.replace("  replicas", "\treplicas"), 6, "a tab"),
        (UNSAFE.replace("  selector", "   selector"), 7, "mapping values are not allowed"),
        (UNSAFE.replace("shop/web:1.0", '"shop/web:1.0'), 15, "quoted scalar"),
        (UNSAFE.replace("replicas: 2", "replicas: *two"), 6, "alias *two has no anchor"),
        (UNSAFE.replace("replicas: 2", "replicas: &a [*a]"), 6, "alias *a has no anchor"),
        (UNSAFE.replace("replicas: 2", "replicas: .inf"), 6, "not a number"),
        (UNSAFE.replace("replicas: 2", "replicas: 2 # \x1b"), 6, "U+001B"),
        (UNSAFE.replace("kind:", "Kind:"), 1, "has no kind"),
        (UNSAFE.replace("Deployment", "deployment"), 1, "did you mean Deployment in apps/v1"),
        (UNSAFE.replace("Deployment", "\uff24\uff45\uff50"), 1, "has no kind"),
        (UNSAFE.replace("shop/web", "@shop/web"), 15, "cannot start with '@'"),
        (UNSAFE.replace("apps/v1", "v1"), 1, "did you mean Deployment in apps/v1"),
        (f"- {indented(UNSAFE)}", 1, "no bare list"),
        (f"{SAFE}---\nstray text\n", 26, "no apiVersion and kind"),
        (f"{SAFE}--- {{a: 1}}\n", 25, "nothing but a comment after ---"),
        (UNSAFE.encode("utf-16-le"), 1, "byte order mark"),
        (UNSAFE + "x: " + "[" * 100_000, 20, "limit of 200 levels"),
        (UNSAFE + BOMB, 25, "aliases expand past the limit"),
        (
            UNSAFE.replace("web\n", '"{{ x }}"\n', 1).replace("  template", " template"),
            9,
            "expected key",
        ),
    ],
    ids=lambda value: str(value)[-20:] if not isinstance(value, bytes) else "bytes",
)
def test_an_unreadable_manifest_is_named_and_the_rest_is_still_checked(project, text, line, cause):
    run = project.write({"bad.yaml": text, "good.yaml": UNSAFE}).report()
    (problem,) = run.json["unreadable"]
    assert (problem["file"], problem["line"]) == ("bad.yaml", line)
    assert cause in problem["message"]
    assert (run.status, run.places) == (2, ["good.yaml:14 missing-prestop"])


def test_the_documents_after_a_broken_one_are_checked(project):
    run = project.report("-", stdin=f"{SERVICE}  x: [\n---\n{UNSAFE}")
    assert (run.status, run.rules) == (2, ["missing-prestop"])


def test_a_chain_of_aliases_cannot_pass_the_nesting_limit():
    chain = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 300))
    assert "limit of 200" in read_data("a", (UNSAFE + chain).encode()).problems[0].message


def test_a_file_past_the_size_limit_is_refused_unless_it_is_plainly_other_data(project):
    project.write({"big.yaml": UNSAFE, "data.json": "[1, 2"})
    for name in ("big.yaml", "data.json"):
        with (project.root / name).open("ab") as file:
            file.truncate(64 * 1024 * 1024 + 1)
    report = project.report().json
    assert report["unreadable"] == [
        {"file": "big.yaml", "line": 1, "message": "its size is past the limit of 64 MiB"}
    ]
    assert report["summary"]["skipped"] == 1


def test_other_yaml_is_skipped_and_counted_even_if_broken(project):
    files = {
        "a.yaml": "a: [",
        "b.yml": "- 1",
        "c.json": "// c\n{}",
        "d.yaml": "",
        "e.yaml": "kind: x",
    }
    run = project.write(files).report()
    assert (run.status, run.json["summary"]["skipped"]) == (0, 5)


def test_a_named_file_that_is_broken_or_missing_never_passes(project):
    project.write({"a.yaml": "a: ["})
    assert project.lint("a.yaml").status == 2
    assert project.lint("--as-found", "a.yaml").status == 0
    assert "nothing.yaml:1: unreadable: No such file" in project.lint("nothing.yaml").out


@pytest.mark.parametrize(
    "text",
    [
        UNSAFE.replace("web\n", "{{ .Name }}\n", 1),
        UNSAFE.replace("  replicas: 2", "  {{- if .Scale }}\n  replicas: 2\n  {{- end }}"),
        "{% for name in names %}\n" + UNSAFE + "{% endfor %}\n",
        UNSAFE.replace("shop/web:1.0", '"{{ index .Images "web" }}"'),
        UNSAFE.replace("{port: 8080}", "{port: ${PORT}}"),
    ],
)
def test_a_template_is_a_warning_and_never_exit_2(project, text):
    run = project.write({"a.yaml": text}).report("a.yaml")
    assert (run.status, run.rules) == (0, ["unrendered-template"])


def test_a_walk_honours_gitignore_and_reads_a_linked_file_once(project):
    names = ["a.yaml", "build/b.yaml", "k8s/c.gen.yaml", "k8s/keep.gen.yaml", "k8s/D.YML", "e.txt"]
    project.write(dict.fromkeys(names, UNSAFE))
    project.write(
        {".gitignore": "build/\r\n*.gen.yaml\n\\\n", "k8s/.gitignore": "!keep.gen.yaml\n"}
    )
    (project.root / "link.yaml").symlink_to("a.yaml")
    (project.root / "loop").symlink_to(".")

    def files(*paths):
        return [finding["file"] for finding in project.report(*paths).json["findings"]]

    assert files() == ["a.yaml", "k8s/D.YML", "k8s/keep.gen.yaml"]
    assert files("k8s") == ["k8s/D.YML", "k8s/keep.gen.yaml"]
    assert files("build", "k8s/c.gen.yaml") == ["build/b.yaml", "k8s/c.gen.yaml"]


def test_services_are_matched_across_files_also_when_several_processes_share_them(project):
    stateful = UNSAFE.replace("Deployment", "StatefulSet")
    files = {f"w{n:03}.yaml": stateful.replace("web", f"w{n}") for n in range(151)}
    files |= {f"s{n:03}.yaml": SERVICE.replace("web", f"w{n}") for n in range(0, 151, 3)}
    run = project.write(files).report()
    levels = [finding["severity"] for finding in run.json["findings"]]
    assert levels == ["note" if n % 3 else "error" for n in range(151)]
    assert run.json["summary"]["files"] == len(files)


def live(kind, name, owner=None, replicas=1):
    subject = pod() if kind == "Pod" else yaml.safe_load(UNSAFE)
    subject |= {"kind": kind, "metadata": {"name": name, "namespace": "shop"}}
    if kind != "Pod":
        subject["spec"]["replicas"] = replicas
    if owner:
        reference = {"kind": owner[0], "name": owner[1], "controller": True}
        subject["metadata"]["ownerReferences"] = [reference]
    return subject


def test_a_cluster_listing_reports_each_workload_once(project):
    items = [
        live("Pod", "web-1-a", ("ReplicaSet", "web-1")),
        live("Pod", "web-0-a", ("ReplicaSet", "web-0")),
        live("Pod", "db-0", ("StatefulSet", "db")),
        live("Pod", "db-1", ("StatefulSet", "db")),
        live("Pod", "alone"),
        live("Deployment", "web"),
        live("ReplicaSet", "web-1", ("Deployment", "web")),
        live("ReplicaSet", "canary-1", ("Rollout", "canary"), replicas=0),
        live("ReplicaSet", "canary-2", ("Rollout", "canary")),
    ]
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    names = [item["name"] for item in project.report("-", stdin=listing).json["workloads"]]
    assert names == ["db-0", "alone", "web", "canary-2"]


def test_documents_that_lone_crs_hide_from_kubectl_are_not_passed(project):
    run = project.write({"a.yaml": f"{SERVICE}---\n{UNSAFE}".replace("\n", "\r")}).report()
    [problem] = run.json["unreadable"]
    assert run.status == 2 and "lone CR" in problem["message"]
