"""Local charts, rendered by the real helm with the values that they are deployed with."""

import json

import pytest

from support.lint import CHART, NO_HOOK, TEMPLATE, TOO_LONG, UNSAFE
from support.scenes import other, text

pytestmark = pytest.mark.usefixtures("helm")
# The chart alone is safe, so only a release's values make a finding.
REPOSITORY = CHART | {"chart/values.yaml": "wait: 10\n", "envs/prod.yaml": "wait: 45\n"}
LONG, FINE = {"wait": 45}, {"wait": 10}


def flux(chart="./chart", kind="GitRepository", files=None, **spec):
    template = {"chart": chart, "sourceRef": {"kind": kind, "name": "ours"}, "valuesFiles": files}
    return other("helm.toolkit.fluxcd.io/v2", "HelmRelease", chart={"spec": template}, **spec)


def config_map(**data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": data}


def source(path="chart", **helm):
    return {"repoURL": "https://git.example.com/shop.git", "path": path, "helm": helm}


def argo(*sources, name="web"):
    return other("argoproj.io/v1alpha1", "Application", name, sources=sources)


def generated(generator, path="chart"):
    template = argo(source(path, valueFiles=["/envs/{{ .env }}.yaml"]), name="{{env}}")
    return other(
        "argoproj.io/v1alpha1", "ApplicationSet", generators=[generator], template=template
    )


FROM_MAP = {"kind": "ConfigMap", "name": "c"}
SECRET = {"kind": "Secret", "name": "s"}
PATCHED = [{"patch": "- {op: remove, path: /spec/template/spec/containers/0/lifecycle}"}]
MOVES = {"patch": "kind: Deployment\nspec: {template: {spec: {nodeSelector: {a: b}}}}"}
REPLACES = [{"patch": "- {op: replace, path: /spec/template/spec/containers/0, value: {}}"}]
PROD = {"elements": [{"env": "prod"}]}
DEPLOYED = {
    "Flux's values": [flux(values=LONG)],
    "Flux's files": [flux(files=["chart/values.yaml", "./envs/prod.yaml"])],
    "a ConfigMap": [
        flux(valuesFrom=[FROM_MAP]),
        config_map(**{"values.yaml": "wait: 45" + " " * 5000}),
    ],
    "values over a ConfigMap": [
        flux(valuesFrom=[FROM_MAP | {"valuesKey": "k"}], values=LONG),
        config_map(k="wait: 1"),
    ],
    "a target path over values": [
        flux(valuesFrom=[FROM_MAP | {"valuesKey": "k", "targetPath": "wait"}], values=FINE),
        config_map(k="45"),
    ],
    "a password": [flux(valuesFrom=[SECRET | {"targetPath": "db.password"}], values=LONG)],
    "Argo's text": [argo(source(values="wait: 45"))],
    "Argo's files": [
        argo(source(valueFiles=["../envs/prod.yaml", "no.yaml"], ignoreMissingValueFiles=True))
    ],
    "another source's file": [argo(source(valueFiles=["$values/envs/*.yaml"]), {"ref": "values"})],
    "parameters over values": [
        argo(
            source(
                valuesObject=FINE,
                parameters=[{"name": "wait", "value": "45"}, {"name": "a", "value": "b,c"}],
            )
        )
    ],
    "Argo's variables": [
        argo(
            source(valueFiles=["/envs/$ARGOCD_APP_NAME.yaml"], ignoreMissingValueFiles=True),
            name="prod",
        )
    ],
    "Argo's variable in a parameter": [
        argo(source(parameters=[{"name": "wait", "value": "4${NONE}5"}]))
    ],
    "Argo's patterns": [
        argo(source(valueFiles=["/**/pr?[a-d].yaml"], ignoreMissingValueFiles=True))
    ],
    "a file that a pattern also matches": [
        argo(source(valueFiles=["/chart/values.yaml", "/envs/prod.yaml", "/chart/values.y*"]))
    ],
    "a post renderer that moves Pods": [
        flux(values=LONG, postRenderers=[{"kustomize": {"patches": [MOVES]}}])
    ],
    "a list generator": [generated({"list": {"elements": [{"env": "prod"}]}})],
}
UNCHECKED = {
    "is in HelmRepository ours": [flux(kind="HelmRepository")],
    "is in GitRepository ours": [flux("./charts/theirs")],
    "without the values in Secret s": [flux(valuesFrom=[SECRET])],
    "without its postRenderers": [flux(postRenderers=[{"kustomize": {"patches": PATCHED}}])],
    "checked without its postRenderers": [
        flux(postRenderers=[{"kustomize": {"patches": REPLACES}}])
    ],
    "without its tomorrow": [flux(tomorrow=True)],
    "without its helm.tomorrow": [argo(source(tomorrow=True))],
    "envs is checked without its kustomize.components": [
        argo(source("envs") | {"kustomize": {"components": ["a"]}})
    ],
    "envs is checked without its components": [
        other("kustomize.toolkit.fluxcd.io/v1", "Kustomization", path="envs", components=["a"])
    ],
    "generator's selector": [generated({"list": PROD, "selector": {"matchLabels": {"a": "b"}}})],
    "generator's template": [generated({"list": PROD | {"template": {"spec": {"project": "a"}}}})],
    "only Argo CD can tell": [argo(source(valueFiles=["$ARGOCD_APP_REVISION.yaml"]))],
    "a.yaml is in https://git.example.com/theirs": [
        argo(
            source(valueFiles=["$theirs/a.yaml"], ignoreMissingValueFiles=True),
            {"ref": "theirs", "repoURL": "https://git.example.com/theirs"},
        )
    ],
    "helm failed": [flux(values={"wait": "{"})],
    "its values file": [argo(source(valueFiles=["no.yaml"]))],
    "outside this repository": [argo(source(valueFiles=["../../values.yaml"]))],
    "https://example.com/v.yaml is not in": [
        argo(source(valueFiles=["https://example.com/v.yaml"]))
    ],
    "its chart redis is in": [argo({"repoURL": "https://charts.example.com", "chart": "redis"})],
    "its path theirs is in": [argo(source("theirs"))],
    "a plugin renders it": [argo(source() | {"plugin": {}})],
    "generates its Applications": [generated({"clusters": {}})],
    "its path ./theirs": [
        other("kustomize.toolkit.fluxcd.io/v1", "Kustomization", path="./theirs")
    ],
    "its controller fetches": [other("helm.cattle.io/v1", "HelmChart")],
}


@pytest.mark.parametrize("title", DEPLOYED)
def test_a_release_gives_its_values_in_place_of_the_charts_own(project, title):
    run = project.write(REPOSITORY | {"apps/web.yaml": text(*DEPLOYED[title])}).report()
    assert (run.places, run.json["unchecked"]) == ([TOO_LONG], [])
    assert [workload["name"] in ("web", "prod") for workload in run.json["workloads"]] == [True]


@pytest.mark.parametrize("reason", UNCHECKED)
def test_what_cannot_be_rendered_as_deployed_is_listed_and_the_chart_still_checked(project, reason):
    run = project.write(REPOSITORY | {"apps/web.yaml": text(*UNCHECKED[reason])}).report()
    [entry] = run.json["unchecked"]
    assert reason in entry["reason"] and entry["file"] == "apps/web.yaml"
    is_broken = reason in ("helm failed", "its values file")
    assert (run.status, len(run.json["workloads"])) == (is_broken, 1)
    assert run.rules == ["unrendered-template"] * is_broken


def test_values_that_are_out_of_sight_make_an_error_a_warning(project):
    run = project.write(
        REPOSITORY | {"a.yaml": text(flux(values=LONG, valuesFrom=[SECRET]))}
    ).report()
    assert (run.status, run.places) == (0, [TOO_LONG])


def test_fluxs_values_files_take_the_place_of_the_charts_own(project):
    files = {"a.yaml": text(flux(files=["envs/other.yaml"])), "envs/other.yaml": "a: b"}
    assert project.write(REPOSITORY | files).report().places == [NO_HOOK]


def test_argos_own_files_change_the_source_and_the_applications_comes_last(project):
    stored = "helm: {parameters: [{name: wait, value: '%s'}]}"
    project.write(REPOSITORY | {"a.yaml": text(argo(source()))})
    assert project.write({"chart/.argocd-source.yaml": stored % 0}).report().places == [NO_HOOK]
    project.write({"chart/.argocd-source-web.yaml": stored % 45})
    for arguments in [], ["--as-found", "--with-repository", "chart/.argocd-source-web.yaml"]:
        assert project.report(*arguments).places == [TOO_LONG]


def helmfile(release, before=""):
    return f"{before}releases:\n  - name: prod\n    chart: ./chart\n    {release}\n"


@pytest.mark.parametrize(
    "content",
    [
        helmfile("values: [envs/prod.yaml]"),
        helmfile("values: [envs/prod.yaml]", "# Its lines end in CR.\n").replace("\n", "\r"),
        helmfile("values: [{wait: 1}]\n    set: [{name: wait, value: 45}]"),
        helmfile(
            "values:\n      - envs/{{ .Environment.Name }}.yaml", "environments:\n  prod:\n---\n"
        ),
        helmfile(
            "inherit: [{template: a}]  # kept",
            "templates:\n  a:\n    values:\n      - envs/{{`{{ .Release.Name }}`}}.yaml\n",
        ),
        helmfile(
            "values: [{wait: 45}]\n    hooks: [{events: [prepare], command: touch, args: [ran]}]"
        ),
    ],
)
def test_a_helmfiles_release_gives_its_values(project, content):
    run = project.write(REPOSITORY | {"helmfile.yaml": content}).report()
    assert (run.places, run.json["unchecked"]) == ([TOO_LONG], [])
    assert not (project.root / "ran").exists()


EXEC = '{{ exec "touch" (list "ran") }}'


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (helmfile(f"values:\n      - wait: {EXEC}"), "it needs exec"),
        (helmfile("", f"{EXEC}\n"), "it needs exec"),
        (helmfile("values: [a.yaml.gotmpl]"), "it needs exec, for a.yaml.gotmpl"),
        (helmfile("{{- toYaml .Values.more }}"), "it needs helmfile's templates"),
        (
            helmfile("transformers: [a.yaml]\n    condition: a.enabled"),
            "it is checked without its transformers, condition",
        ),
        (
            helmfile("", "helmDefaults: {postRenderer: a}\n"),
            "it is checked without its helmDefaults.postRenderer",
        ),
        (helmfile("", "kubeVersion: 1.29.0\n"), "it is checked without its kubeVersion"),
        (helmfile("", "bases: [envs/prod.yaml]\n"), "it is checked without its bases"),
        (helmfile("secrets: [s.yaml]"), "it is checked without its secrets"),
        (
            helmfile("").replace("./chart", "acme/redis"),
            "its chart acme/redis is not in this repository",
        ),
        ("helmfiles: ['git::https://example.com/a']", "its releases in git::"),
    ],
)
def test_what_needs_helmfile_itself_is_listed(project, content, reason):
    files = {"helmfile.yaml.gotmpl": content, "a.yaml.gotmpl": f"wait: {EXEC}"}
    [entry] = project.write(REPOSITORY | files).report().json["unchecked"]
    assert entry["reason"].startswith(reason) and entry["file"] == "helmfile.yaml.gotmpl"
    assert not (project.root / "ran").exists()


OVERLAYS = {
    "base/kustomization.yaml": "resources: [web.yaml]",
    "base/web.yaml": "# the shop\n" + text(flux(values=FINE)),
    "dev/kustomization.yaml": "resources: [../base]",
    "prod/kustomization.yaml": "resources: [../base]\npatches: [{path: web.yaml}]",
    "prod/web.yaml": text(other("helm.toolkit.fluxcd.io/v2", "HelmRelease", values=LONG)),
}


@pytest.mark.parametrize(
    "arguments", [[], ["prod/web.yaml"], ["--with-repository", "chart/templates/web.yaml"]]
)
def test_a_release_counts_as_its_overlays_build_it(project, kustomize, arguments):
    run = project.write(REPOSITORY | OVERLAYS).report(*arguments)
    assert (run.places, run.json["unchecked"]) == ([TOO_LONG], [])
    causes = [(x["file"], x["line"]) for x in run.json["findings"][0]["rests_on"]]
    # Beside a sound overlay, the one that makes the difference is named too.
    overlay = [] if arguments == ["prod/web.yaml"] else [("prod/kustomization.yaml", 1)]
    assert causes == [("base/web.yaml", 2), *overlay]


def test_a_changed_values_file_checks_the_releases_that_use_it(project):
    project.write(
        REPOSITORY | {"helmfile.yaml": helmfile("values: [envs/prod.yaml]"), "x.yaml": "a: 1"}
    )
    assert project.report("--with-repository", "envs/prod.yaml").places == [TOO_LONG]
    assert project.report("--with-repository", "x.yaml").json["workloads"] == []


def test_an_app_of_apps_is_followed_even_if_it_deploys_itself(project):
    apps = text(argo(source(valuesObject=LONG)), argo(source("apps"), name="apps"))
    project.write(
        REPOSITORY | {"apps/Chart.yaml": CHART["chart/Chart.yaml"], "apps/templates/a.yaml": apps}
    )
    run = project.report()
    assert (run.places, run.json["unchecked"]) == ([TOO_LONG], [])


def test_a_parent_that_lacks_its_environments_values_makes_no_release_an_error(project):
    apps = text(argo(source(valueFiles=["values-{{ .Values.env }}.yaml"])))
    project.write(
        REPOSITORY | {"apps/Chart.yaml": CHART["chart/Chart.yaml"], "apps/templates/a.yaml": apps}
    )
    assert project.report().rules == ["unrendered-template"]
    run = project.write({"apps/values-prod.yaml": "env: prod"}).report()
    assert (run.status, len(run.json["unchecked"])) == (0, 1)
    project.write(
        {"k8s-grace.toml": 'charts = [{path = "apps", values = "apps/values-prod.yaml"}]'}
    )
    assert project.report().places == [TOO_LONG]


def test_releases_share_a_finding(project):
    project.write(CHART | {"apps.yaml": text(argo(source(), name="a"), argo(source(), name="b"))})
    [finding] = project.report().json["findings"]
    assert [release["name"] for release in finding["rests_on"]] == ["a", "b"]


def test_the_configuration_gives_helm_flags(project):
    guarded = '{{ if .Capabilities.APIVersions.Has "a/v1" }}\n' + TEMPLATE + "{{ end }}"
    project.write(CHART | {"chart/templates/web.yaml": guarded})
    assert project.report().rules == []
    project.write({"k8s-grace.toml": 'helm-flags = ["--api-versions", "a/v1", "--set wait=45"]'})
    assert project.report().rules == ["prestop-exceeds-grace"]


@pytest.mark.parametrize(("name", "rules"), [("web", ["missing-prestop"]), ("--kubeconfig=x", [])])
def test_kustomize_may_run_helm_but_not_pass_it_any_flag(project, kustomize, name, rules):
    chart = {"name": "chart", "releaseName": name}
    kustomization = json.dumps({"helmGlobals": {"chartHome": "."}, "helmCharts": [chart]})
    project.write(CHART | {"kustomization.yaml": kustomization})
    assert "--enable-helm" in project.report("kustomization.yaml").json["unchecked"][0]["help"]
    project.write({"k8s-grace.toml": 'kustomize-flags = ["--enable-helm"]'})
    run = project.report("kustomization.yaml")
    assert run.rules == rules
    assert name == "web" or "does not pass --kubeconfig" in run.json["unchecked"][0]["reason"]


COMMIT = "--as-found", "--with-repository"


@pytest.mark.parametrize("built", [False, True])
def test_a_commit_meets_the_values_in_a_config_map(project, kustomize, built):
    files = {
        "apps/release.yaml": text(flux(valuesFrom=[FROM_MAP])),
        "apps/values.yaml": text(config_map(**{"values.yaml": "wait: 45"})),
        "other.yaml": text(config_map(a="b") | {"metadata": {"name": "other"}}),
    }
    if built:
        files["apps/kustomization.yaml"] = "resources: [release.yaml, values.yaml]"
    project.write(REPOSITORY | files)
    for changed in "apps/values.yaml", "chart/values.yaml":
        assert project.report(*COMMIT, changed).places == [TOO_LONG]
    assert project.report(*COMMIT, "other.yaml").places == []


def test_a_dollar_in_a_values_file_does_not_excuse_a_release_that_fails(project):
    files = {
        "chart/templates/host.yaml": '# {{ required "a host" .Values.host }}',
        "envs/prod.yaml": "options: -Dhome=${HOME}",
        "app.yaml": text(argo(source(valueFiles=["/envs/prod.yaml"]))),
    }
    assert project.write(REPOSITORY | files).report().rules == ["unrendered-template"]


def test_a_missing_dependency_does_not_excuse_a_template_that_does_not_parse(project):
    needs = "dependencies: [{name: db, version: 1.0.0, repository: 'oci://example.invalid/c'}]"
    files = {
        "chart/Chart.yaml": CHART["chart/Chart.yaml"] + needs,
        "chart/templates/bad.yaml": "{{ if }",
    }
    assert project.write(REPOSITORY | files).report("--offline").rules == ["unrendered-template"]


ADDS_A_HOOK = """\
kind: Deployment
metadata: {name: web}
spec: {template: {spec: {containers: [{name: web, lifecycle: {preStop: {exec: {command: [x]}}}}]}}}
"""
FLUX_BUILDS = "kustomize.toolkit.fluxcd.io/v1", "Kustomization"
PATCHERS = {
    "Flux's patch": (other(*FLUX_BUILDS, path="./apps", patches=[{"patch": ADDS_A_HOOK}]), "error"),
    "Flux's component": (other(*FLUX_BUILDS, path="./apps", components=["../hook"]), "warning"),
    "Argo's patch": (
        argo(
            {"path": "apps", "kustomize": {"patches": [PATCHED[0] | {"target": {"name": "web"}}]}}
        ),
        "error",
    ),
}


@pytest.mark.parametrize(("deployer", "of_the_other"), PATCHERS.values(), ids=PATCHERS)
def test_a_hook_that_its_deployer_may_patch_is_not_written(
    project, kustomize, deployer, of_the_other
):
    files = {
        "cluster.yaml": text(deployer),
        "apps/kustomization.yaml": "resources: [web.yaml, zoo.yaml]",
        "apps/web.yaml": UNSAFE,
        "apps/zoo.yaml": UNSAFE.replace("web", "zoo"),
        "hook/kustomization.yaml": "kind: Component\npatches: [{path: hook.yaml}]",
        "hook/hook.yaml": ADDS_A_HOOK,
    }
    found = project.write(files).report().json["findings"]
    assert [x["severity"] for x in found] == ["warning", of_the_other]
    for paths in [], ["apps"], [*COMMIT, "apps/web.yaml"]:
        assert "a patch that could not be applied" in project.lint("--fix", *paths).err
    assert project.read("apps/web.yaml") == UNSAFE
