"""A chart's dependencies, and where in a chart a finding points."""

import json

import pytest

from support.lint import CHART, NO_HOOK, TEMPLATE, TOO_LONG, UNSAFE

pytestmark = pytest.mark.usefixtures("helm")


def needing(name, *dependencies):
    chart = {"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": dependencies}
    return {f"{name}/Chart.yaml": json.dumps(chart)}


def local(name, directory=None, **more):
    return {
        "name": name,
        "version": "1.0.0",
        "repository": f"file://../{directory or name}",
        **more,
    }


def test_local_dependencies_count_as_their_parent_renders_them_and_nothing_is_written(project):
    files = CHART | needing("top", local("middle"), local("top"))
    files |= needing("middle", local("shop", "chart", alias="web"))
    project.write(files | {"top/values.yaml": "middle: {web: {wait: 45}}"})
    before = sorted(project.root.rglob("*"))
    for arguments in [], ["--with-repository", "chart/templates/web.yaml"]:
        run = project.report("--offline", *arguments)
        assert TOO_LONG in run.places
    assert sorted(project.root.rglob("*")) == before
    project.write(needing("top", local("middle")))
    run = project.report("--offline", "--strict")
    assert (run.places, run.json["unchecked"]) == ([TOO_LONG], [])


@pytest.mark.parametrize("url", ["https://charts.example.com", "file://../../outside"])
def test_a_chart_is_checked_without_a_dependency_that_was_not_fetched(project, url):
    files = needing("chart", {"name": "redis", "version": "7.x", "repository": url})
    run = project.write(CHART | files).report("--offline")
    [item] = run.json["unchecked"]
    assert run.places == [NO_HOOK] and "without redis" in item["reason"]
    assert item["help"] == "run helm dependency build chart"


BARE = TEMPLATE.partition("          {{- if")[0]
LIFECYCLE = "{preStop: {sleep: {seconds: 10}}}"
SLEEP = "          lifecycle:\n            preStop:\n              exec:\n                command: "
# The end of a template, its values, the key that the help names, and values that mend the finding.
HOOKS = [
    (TEMPLATE.removeprefix(BARE), "wait: 0", "wait", "wait: 10"),
    (
        "          {{- with .Values.web.hooks }}\n          lifecycle:\n"
        "            {{- toYaml . | nindent 12 }}\n          {{- end }}\n"
        "          resources: {{ .Values.resources | toJson }}\n",
        "web: {}",
        "web.hooks",
        f"web: {{hooks: {LIFECYCLE}}}",
    ),
    (
        "          lifecycle: {{ toJson .Values.hooks }}\n",
        "hooks: {preStop: {sleep: {seconds: 1}}}",
        "hooks",
        f"hooks: {LIFECYCLE}",
    ),
    (
        "          {{- if .Values.hook.enabled }}\n"
        f"{SLEEP}[sleep, '{{{{ .Values.hook.seconds }}}}']\n          {{{{- end }}}}\n",
        "hook: {enabled: false, seconds: 10}",
        "hook.enabled",
        "hook: {enabled: true}",
    ),
    (
        f"{SLEEP}[sh, -c, 'echo {{{{ .Values.port }}}}; sleep {{{{ .Values.wait }}}}']\n",
        "{port: 1, wait: 1}",
        "wait",
        "wait: 10",
    ),
    (f"{SLEEP}[sh, -c, 'echo {{{{ .Values.port }}}}; sleep 1']\n", "port: 1", "", ""),
    ("          resources: {{ .Values.resources | toJson }}\n", "", "", ""),
    (
        "          {{- if .Values.warm }}\n          lifecycle:\n"
        "            postStart: {exec: {command: [warm]}}\n          {{- end }}\n",
        "",
        "",
        "",
    ),
]


def test_the_help_names_a_value_only_if_changing_it_mends_the_finding(project):
    files = needing("top")
    for n, (end, values, _, _) in enumerate(HOOKS):
        files |= {f"top/charts/{name}": text for name, text in needing(f"c{n}").items()}
        files[f"top/charts/c{n}/templates/web.yaml"] = BARE + end
        files[f"top/charts/c{n}/values.yaml"] = values
    found = project.write(files).report().json["findings"]
    named = [x["help"].partition("in the chart's values: ")[2].rstrip(")") for x in found]
    assert named == [key and f"c{n}.{key}" for n, (_, _, key, _) in enumerate(HOOKS)]
    mends = "".join(f"c{n}: {{{mend}}}\n" for n, (*_, mend) in enumerate(HOOKS))
    left = project.write({"top/values.yaml": mends}).report().json["findings"]
    assert left == [finding for finding, key in zip(found, named, strict=True) if not key]


OFF = "        {{- if .Values.off }}\n        - name: %s\n          image: a\n        {{- end }}\n"


@pytest.mark.parametrize(
    ("other", "own", "line"),
    [
        ("proxy", "name: {{ .Chart.Name }}", 18),
        ("{{ .Chart.Name }}-proxy", "name: {{ .Chart.Name }}", 18),
        ("{{ .Values.a }}", "tty: false\n          name: web", 18),
        ("{{ .Values.a }}", "name: {{ .Chart.Name }}", 13),  # either may be it
    ],
)
def test_a_finding_never_points_into_another_container(project, other, own, line):
    template = UNSAFE.replace("        - name: web\n", f"{OFF % other}        - {own}\n")
    run = project.write(CHART | {"chart/templates/web.yaml": template}).report()
    assert run.places == [f"chart/templates/web.yaml:{line} missing-prestop"]
