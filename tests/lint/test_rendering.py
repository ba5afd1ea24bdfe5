import os
import re
import shutil
import subprocess
from textwrap import indent

import pytest
import yaml

from support import ROOT
from support.apiserver import CURRENT, binaries
from support.lint import CHART, HOOK, NO_HOOK, SAFE, TEMPLATE, TOO_LONG, UNSAFE
from support.programs import ours

PATCH = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers:
        - name: web
          lifecycle:
            preStop:
              exec: {command: [sleep, "45"]}
"""
TREE = {
    "base/kustomization.yaml": "resources: [web.yaml]\n",
    "base/web.yaml": UNSAFE,
    "dev/kustomization.yaml": "resources: [../base]\nnamePrefix: dev-\nnamespace: dev\n",
    "test/kustomization.yaml": "resources: [../base]\nnameSuffix: -test\n",
}
PROD = {
    "prod/kustomization.yaml": "resources: [../base]\ncomponents: [../slow]\nnamePrefix: prod-\n",
    "slow/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n"
    "patches: [{path: wait.yaml}]\n",
    "slow/wait.yaml": PATCH,
}


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        ([], [NO_HOOK]),
        (["chart", "--set", "wait=10"], []),
        (["--values", "chart/values-prod.yaml", "chart"], [TOO_LONG]),
        (
            ["chart/templates/web.yaml", "chart/values.yaml", "chart/templates/_helpers.tpl"],
            [NO_HOOK],
        ),
        (["chart/values-prod.yaml"], [TOO_LONG]),
    ],
)
def test_a_chart_is_rendered_and_findings_name_its_template(project, helm, arguments, wanted):
    run = project.write(CHART).report(*arguments)
    assert run.places == wanted
    assert run.json["summary"]["workloads"] == 1


def test_a_subchart_is_rendered_once_with_its_parent(project, helm):
    project.write(
        {name.replace("chart/", "top/charts/shop/"): text for name, text in CHART.items()}
    )
    project.write({"top/Chart.yaml": "apiVersion: v2\nname: top\nversion: 1.0.0\n"})
    project.write({"top/values.yaml": "shop: {wait: 45}\n"})
    assert project.report().places == [TOO_LONG.replace("chart/", "top/charts/shop/")]


def test_an_aliased_subchart_is_traced_to_its_directory(project, helm):
    project.write({name.replace("chart/", "top/charts/dir/"): text for name, text in CHART.items()})
    needs = "dependencies: [{name: shop, version: 1.0.0, alias: other}]\n"
    project.write({"top/Chart.yaml": f"apiVersion: v2\nname: top\nversion: 1.0.0\n{needs}"})
    assert project.report().places == [NO_HOOK.replace("chart/", "top/charts/dir/")]


def test_a_comment_in_a_template_ignores_a_rule(project, helm):
    quiet = TEMPLATE.replace("- name: web", "- name: web  # k8s-grace: ignore[missing-prestop]")
    assert project.write(CHART | {"chart/templates/web.yaml": quiet}).report().places == []


def test_a_template_is_never_edited(project, helm):
    run = project.write(CHART).report("--fix")
    assert project.read("chart/templates/web.yaml") == TEMPLATE
    assert "rendered from a template" in run.err
    assert run.json["findings"][0]["fixable"] is False


def test_without_the_programs_it_says_so_and_still_checks_plain_resources(project):
    run = project.write(CHART | TREE | PROD).report(env={"PATH": "/nonexistent"})
    messages = " ".join(item["reason"] for item in run.json["unchecked"])
    assert "helm is not installed" in messages
    assert "kustomize is not installed" in messages
    assert run.places == ["base/web.yaml:14 missing-prestop"]


def test_it_serves_as_a_post_renderer_for_the_real_helm(project, helm, tmp_path_factory):
    plugins = tmp_path_factory.mktemp("plugins")
    shutil.copytree(ROOT / "examples/helm-post-renderer", plugins / "k8s-grace")
    path = f"{os.path.dirname(ours('k8s-grace-lint'))}:{os.environ['PATH']}"
    done = subprocess.run(
        ["helm", "template", "web", "chart", "--skip-tests", "--post-renderer", "k8s-grace"],
        cwd=project.write(CHART).root,
        env={**os.environ, "HELM_PLUGINS": str(plugins), "PATH": path},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    assert next(filter(None, yaml.safe_load_all(done.stdout))) == yaml.safe_load(SAFE)


def test_overlays_report_their_base_once_and_a_patch_where_it_stands(project, kustomize):
    run = project.write(TREE | PROD).report()
    assert run.places == [
        "base/web.yaml:14 missing-prestop",
        "slow/wait.yaml:11 prestop-exceeds-grace",
    ]
    names = sorted(workload["name"] for workload in run.json["workloads"])
    assert names == ["dev-web", "prod-web", "web-test"]


def test_a_base_that_every_overlay_completes_is_not_reported(project, kustomize):
    files = {name: text for name, text in (TREE | PROD).items() if name[:3] not in ("dev", "tes")}
    project.write(files | {"slow/wait.yaml": PATCH.replace("45", "10")})
    assert project.report().places == project.report("base/web.yaml").places == []
    assert project.report("base").places == ["base/web.yaml:14 missing-prestop"]


def test_a_changed_patch_checks_its_overlay_and_a_component_is_never_built_alone(
    project, kustomize
):
    run = project.write(TREE | PROD).report("slow/wait.yaml", "slow/kustomization.yaml")
    assert [workload["name"] for workload in run.json["workloads"]] == ["prod-web"]
    assert project.report("slow").places == []


def test_kubectl_stands_in_for_kustomize(project, tmp_path_factory):
    only = tmp_path_factory.mktemp("bin")
    (only / "kubectl").symlink_to(binaries(CURRENT) / "kubectl")
    run = project.write(TREE).report(env={"PATH": str(only)})
    assert (run.places, run.json["summary"]["workloads"]) == (
        ["base/web.yaml:14 missing-prestop"],
        2,
    )


def test_a_comment_in_a_base_ignores_a_rule(project, kustomize):
    quiet = "# k8s-grace: ignore[missing-prestop]\n" + UNSAFE
    assert project.write(TREE | {"base/web.yaml": quiet}).report().places == []


def test_a_base_is_fixed_in_its_own_file(project, kustomize):
    assert project.write(TREE).lint("--fix", "dev").status == 0
    assert project.read("base/web.yaml") == SAFE


@pytest.mark.parametrize("path", [".", "dev", "base", "base/web.yaml"])
def test_a_base_is_left_when_any_overlay_gives_it_another_hook(project, kustomize, path):
    """Merged with a native sleep in the base, the overlay's hook would have two handlers."""
    run = project.write(TREE | PROD).lint("--fix", path)
    assert project.read("base/web.yaml") == UNSAFE
    assert "an overlay changes its hooks" in run.err


def test_a_broken_resource_is_unreadable(project, kustomize):
    assert project.write(TREE | {"base/web.yaml": UNSAFE + "  x: ["}).report().status == 2


def named(name, text=UNSAFE):
    return text.replace("  name: web\nspec", f"  name: {name}\nspec").replace(
        "{name: web}", f"{{name: {name}}}"
    )


@pytest.mark.parametrize("other", ["shop", "shop-api", "ap"])
def test_a_renamed_object_is_not_taken_for_its_neighbour(project, kustomize, other):
    quiet = "# k8s-grace: ignore[all]\n" + named(other) + "---\n"
    files = {"d.yaml": quiet + named("api")}
    project.write(files | {"kustomization.yaml": "resources: [d.yaml]\nnamePrefix: shop-\n"})
    assert project.report().places == ["d.yaml:35 missing-prestop"]
    project.lint("--fix")
    assert project.read("d.yaml") == quiet + named("api", SAFE)


def test_a_patch_is_a_layer_only_of_the_object_that_it_names(project, kustomize):
    files = {
        "base/kustomization.yaml": "resources: [web.yaml, admin.yaml]\nnamePrefix: b-\n",
        "base/web.yaml": UNSAFE,
        "base/admin.yaml": named("web-admin") + HOOK.replace("10", "1"),
        "prod/kustomization.yaml": "resources: [../base]\npatches: [{path: p.yaml}]\n",
        "prod/p.yaml": PATCH,
    }
    assert project.write(files).report().places == [
        "base/admin.yaml:23 short-prestop",
        "prod/p.yaml:11 prestop-exceeds-grace",
    ]


OPERATIONS = """\
- op: add
  path: /spec/template/spec/containers/0/lifecycle
  value: {preStop: {exec: {command: [sleep, "45"]}}}
"""
INLINE = "  patch: |\n"


@pytest.mark.parametrize(
    ("entry", "patch", "place"),
    [
        ("- target: {kind: Deployment}\n  path: p.yaml\n", named("any", PATCH), "p.yaml:11"),
        ("- target: {name: w.*}\n  path: p.yaml\n", OPERATIONS, "p.yaml:3"),
        (
            "- target: {name: web}\n" + INLINE + indent(OPERATIONS, " " * 4),
            "",
            "kustomization.yaml:7",
        ),
        ("-\n" + INLINE + indent(PATCH, " " * 4), "", "kustomization.yaml:15"),
    ],
)
def test_every_form_of_patch_is_blamed_and_takes_a_comment(project, kustomize, entry, patch, place):
    other = "- {path: other.yaml, target: {labelSelector: tier=db}}\n"
    kustomization = f"resources: [../base]\npatches:\n{entry}{other}"
    files = {"dev/kustomization.yaml": kustomization, "dev/p.yaml": patch, "dev/other.yaml": PATCH}
    run = project.write(TREE | files).report("dev")
    assert run.places == [f"dev/{place} prestop-exceeds-grace"]
    assert run.json["findings"][0]["fixable"] is False
    quiet = {
        name: re.sub(r"(?m)(.*command.*)", r"\1  # k8s-grace: ignore[all]", text)
        for name, text in files.items()
        if "other.yaml" not in name
    }
    assert project.write(quiet).report("dev").places == []


def test_an_override_matches_an_overlay_by_its_path(project, kustomize):
    config = '[[overrides]]\npaths = ["dev/**"]\nignore = ["missing-prestop"]\n'
    run = project.write(TREE | {"k8s-grace.toml": config}).report()
    assert [finding["name"] for finding in run.json["findings"]] == ["web-test"]


def test_fixable_is_promised_only_where_every_overlay_allows_it(project, kustomize):
    assert project.write(TREE).report().json["findings"][0]["fixable"] is True
    assert project.write(PROD).report().json["findings"][0]["fixable"] is False


def test_a_base_whose_selector_comes_from_its_kustomization_is_fixed(project, kustomize):
    def unbound(text):
        return text.replace("  selector:\n    matchLabels: {app: web}\n", "")

    labels = "resources: [web.yaml]\nlabels: [{pairs: {a: b}, includeSelectors: true}]\n"
    project.write({"kustomization.yaml": labels, "web.yaml": unbound(UNSAFE)}).lint("--fix")
    assert project.read("web.yaml") == unbound(SAFE)


@pytest.mark.parametrize("path", [".", "base/web.yaml"])
def test_without_kustomize_a_patched_base_is_neither_an_error_nor_edited(project, path):
    run = project.write(TREE | PROD).report("--fix", path, env={"PATH": "/nonexistent"})
    assert project.read("base/web.yaml") == UNSAFE
    assert [finding["severity"] for finding in run.json["findings"]] == ["warning"]
    assert "could not be applied" in run.err


def test_without_kustomize_a_base_that_nothing_patches_is_fixed(project):
    project.write(TREE).lint("--fix", env={"PATH": "/nonexistent"})
    assert project.read("base/web.yaml") == SAFE


@pytest.mark.parametrize("broken", ["slow/wait.yaml", "chart/values-prod.yaml"])
def test_a_broken_patch_or_values_file_is_unreadable(project, helm, kustomize, broken):
    run = project.write(CHART | TREE | PROD | {broken: "a: 1\nb: [\n"}).report(broken)
    assert (run.status, [item["file"] for item in run.json["unreadable"]]) == (2, [broken])


def test_a_template_that_makes_bad_yaml_is_named(project, helm):
    run = project.write(CHART | {"chart/templates/web.yaml": TEMPLATE + " x: ["}).report()
    assert run.json["unchecked"][0]["file"] == "chart/templates/web.yaml"


def test_each_workload_of_a_template_is_found_at_its_own_lines(project, helm):
    looped = '{{- range list "a" "b" }}\n---\n' + named("{{ . }}") + "{{- end }}\n---\n"
    text = looped + named("{{ .Release.Name }}-api") + "---\n" + named("fixed")
    run = project.write(CHART | {"chart/templates/web.yaml": text}).report()
    assert [(finding["name"], finding["line"]) for finding in run.json["findings"]] == [
        ("a", 16),
        ("b", 16),
        ("release-name-api", 37),
        ("fixed", 57),
    ]


def test_the_current_context_does_not_change_a_charts_namespace(project, helm):
    context = {"name": "c", "context": {"namespace": "mine"}}
    config = {"current-context": "c", "contexts": [context]}
    text = TEMPLATE.replace("metadata:", "metadata:\n  namespace: {{ .Release.Namespace }}", 1)
    project.write(CHART | {"chart/templates/web.yaml": text, "config": yaml.dump(config)})
    run = project.report(env={"KUBECONFIG": str(project.root / "config")})
    assert run.json["workloads"][0]["namespace"] == "default"


def test_values_are_known_by_their_keys_and_a_manifest_is_never_values(project, helm):
    project.write(CHART | {"chart/envs/prod.yaml": "wait: 45\n", "chart/values-api.yaml": UNSAFE})
    assert project.report("chart/envs/prod.yaml").places == [TOO_LONG]
    assert project.report("chart/values-api.yaml").places == [
        "chart/values-api.yaml:14 missing-prestop"
    ]


@pytest.mark.parametrize("path", [".", "deploy/prod.yaml", "chart/templates/web.yaml"])
def test_the_configuration_gives_a_chart_its_values(project, helm, path):
    config = '[[charts]]\npath = "chart"\nvalues = ["deploy/prod.yaml"]\n'
    project.write(CHART | {"deploy/prod.yaml": "wait: 45\n", "k8s-grace.toml": config})
    assert project.report(path).places == [TOO_LONG]
