"""Our reader of helmfiles gives each release what the real helmfile gives it."""

import os
import subprocess

import pytest

from support.lint import CHART, TEMPLATE
from support.programs import need

NAMESPACED = TEMPLATE.replace("metadata:", "metadata:\n  namespace: {{ .Release.Namespace }}", 1)
FILES = CHART | {
    "chart/templates/web.yaml": NAMESPACED,
    "chart/values.yaml": "wait: 10\n",
    "wait.yaml": "wait: 11\n",
    "envs/wait.yaml": "wait: 12\n",
    "envs/by-name.yaml": "wait: 13\n",
}
INHERITING = """\
templates:
  sets: {chart: ./chart, namespace: theirs, set: [{name: wait, value: 0}]}
  nested: {inherit: [{template: sets}], set: [{name: other, value: "a,{b}"}]}
  values: {chart: ./chart, values: [{wait: 14}]}
  named: {chart: ./chart, values: ["envs/{{ .Release.Name }}.yaml"]}
  absent: {installed: false}
releases:
  - {name: appended, inherit: [{template: sets}], set: [{name: other, value: 1}]}
  - {name: own-wins, inherit: [{template: sets}], namespace: ours, set: [{name: wait, value: 15}]}
  - {name: nested, inherit: [{template: nested}], values: [wait.yaml]}
  - {name: excepted, inherit: [{template: sets, except: [set]}, {template: values}]}
  - {name: by-name, inherit: [{template: named}]}
  - {name: absent, chart: ./chart, inherit: [{template: absent}]}
  - {name: prefixed, chart: ./chart, valuesPathPrefix: envs/, values: [wait.yaml]}
  - {name: pattern, chart: ./chart, values: ["envs/w*.yaml"]}
  - {name: missing, chart: ./chart, missingFileHandler: Warn, values: [no.yaml]}
  - {name: empty, chart: ./chart, set: [{name: wait, value: ""}]}
  - {name: text, chart: ./chart, setString: [{name: wait, value: 6}],
     set: [{name: wait, value: 1}]}
"""
OF_THE_WHOLE_FILE = """\
releases:
  - {name: replaced, chart: ./chart}
---
namespace: forced
defaultInherit: [default]
templates:
  default: {chart: ./chart, set: [{name: wait, value: 0}]}
releases:
  - {name: inherits, namespace: own}
  - {name: excepts, inherit: [{template: default, except: [set]}]}
"""


@pytest.mark.parametrize(
    ("content", "count"), [(INHERITING, 10), (OF_THE_WHOLE_FILE, 2)], ids=["inherit", "top"]
)
def test_the_workloads_are_those_that_helmfile_renders(project, helm, content, count):
    project.write(FILES | {"helmfile.yaml": content})
    rendered = subprocess.run(
        [need("helmfile"), "template", "--skip-deps", "--skip-tests"],
        cwd=project.root,
        env=os.environ | {"KUBECONFIG": os.devnull, "HELMFILE_UPGRADE_NOTICE_DISABLED": "1"},
        capture_output=True,
    )
    assert rendered.returncode == 0, rendered.stderr

    def workloads(run):
        return {x["name"]: (x["namespace"], x["containers"]) for x in run.json["workloads"]}

    ours, theirs = project.report(), workloads(project.report("-", stdin=rendered.stdout))
    assert (workloads(ours), ours.json["unchecked"]) == (theirs, [])
    assert len(theirs) == count
