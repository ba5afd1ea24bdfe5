"""After --fix, nothing in the repository has a finding that it did not have."""

import io
import json
import os
import shutil
from contextlib import chdir, redirect_stdout

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from k8s_grace_lint.cli import main
from support import ROOT
from support.generated import pods
from support.lint import SAFE, UNSAFE, Project
from support.manifests import companion, container, deployment, service, sleep
from support.scenes import other, text

CASES = ROOT / "tests/cases/fix"
ALB = other(
    "networking.k8s.io/v1",
    "Ingress",
    annotations={"alb.ingress.kubernetes.io/target-type": "ip"},
    defaultBackend={"service": {"name": "web"}},
)


def test_it_writes_the_wait_that_a_load_balancer_needs(project):
    project.write({"a.yaml": (CASES / "behind-a-load-balancer.yaml").read_text()})
    assert project.report("--fix").rules == []
    assert "seconds: 25" in project.read("a.yaml")


def test_it_leaves_a_workload_that_has_opted_out(project):
    before = (CASES / "opted-out.yaml").read_text()
    project.write({"a.yaml": before}).lint("--fix")
    assert project.read("a.yaml") == before


@pytest.mark.parametrize("path", [".", "base", "base/web.yaml"])
def test_it_leaves_a_base_whose_overlay_adds_a_proxy_and_says_what_to_write(
    project, kustomize, path
):
    shutil.copytree(CASES / "overlay-adds-a-proxy", project.root, dirs_exist_ok=True)
    before = project.read("base/web.yaml")
    assert [finding["fixable"] for finding in project.report().json["findings"]] == [False]
    said = project.lint("--fix", path).err
    assert project.read("base/web.yaml") == before
    assert '{"sleep": {"seconds": 10}}' in said
    assert "in prod/kustomization.yaml, for container cloud-sql-proxy, make it a native" in said


@pytest.mark.parametrize(
    "others",
    [
        {},
        {"kustomization.yaml": "resources: [apps/web.yaml, edge/alb.yaml]"},
    ],
)
@pytest.mark.parametrize("path", ["apps", "apps/web.yaml"])
def test_a_load_balancer_in_a_file_that_was_not_given_counts(project, kustomize, others, path):
    project.write({"apps/web.yaml": UNSAFE, "edge/alb.yaml": text(service(), ALB), **others})
    project.lint("--fix", path)
    assert "seconds: 25" in project.read("apps/web.yaml")
    assert project.report().rules == []


CUTS = UNSAFE + "          command: [npm, start]\n"


def test_it_does_not_turn_a_failure_into_a_pass_while_requests_are_still_lost(project):
    project.write({"a.yaml": CUTS})
    assert not any(finding["fixable"] for finding in project.report().json["findings"])
    run = project.lint("--fix")
    assert (run.status, project.read("a.yaml")) == (1, CUTS)
    assert "still lose requests to cuts-requests" in run.err and "Fixed" not in run.err
    run = project.lint("--fix", "--ignore=cuts-requests")
    assert (run.status, run.err) == (0, "Fixed 1 workload in 1 file.\n")


@pytest.mark.parametrize(("level", "status"), [("warning", 1), ("never", 0)])
def test_an_edit_that_is_not_enough_is_not_called_a_fix(project, level, status):
    run = project.write({"a.yaml": CUTS}).lint("--fix", "--fail-on", level)
    assert (run.status, "preStop" in project.read("a.yaml")) == (status, True)
    assert (
        run.err == "a.yaml: Deployment web was edited, but still loses requests to cuts-requests.\n"
    )


def test_a_registrys_client_still_fails_after_a_fix(project):
    project.write({"a.yaml": (CASES / "../gate/registry-fix.yaml").read_text()})
    run = project.lint("--fix")
    assert (run.status, "Fixed" in run.err, "stays-in-registry" in run.out) == (1, False, True)


def test_what_only_an_agent_may_mend_does_not_read_as_all_clear(project):
    run = project.write({"a.yaml": (CASES / "../gate/registry-fix.yaml").read_text()}).lint(
        "--agent=auto"
    )
    assert "1 may lose requests" in run.out.splitlines()[-1]


REPLACED = """patches:
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0, value: %s}
"""


def test_overlays_are_built_again_only_if_they_may_undo_the_fix(
    project, kustomize, tmp_path_factory
):
    spy = tmp_path_factory.mktemp("bin") / "kustomize"
    spy.write_text(f'#!/bin/sh\necho >> "$0.calls"\nexec {shutil.which("kustomize")} "$@"\n')
    spy.chmod(0o755)
    on_base = "resources: [../base]\n"
    project.write(
        {
            "base/kustomization.yaml": "resources: [web.yaml]",
            "base/web.yaml": text(service(), deployment(container())),
            "plain/kustomization.yaml": on_base + "namePrefix: a-",
            "adds/kustomization.yaml": on_base + "patches: [{path: p.yaml}]",
            "adds/p.yaml": text(deployment({"name": "exporter", "image": "prom/statsd-exporter"})),
            "undoes/kustomization.yaml": on_base + REPLACED % json.dumps(container()),
        }
    )
    fixed = project.report("--fix", env={"PATH": f"{spy.parent}:{os.environ['PATH']}"})
    assert len(spy.with_suffix(".calls").read_text()) == 3 + 1
    assert fixed.json["workloads"] == project.report().json["workloads"]
    assert fixed.places == project.report().places and fixed.rules == ["missing-prestop"]
    assert "Fixed" not in fixed.err


def test_a_diff_is_not_buried_in_findings(project):
    run = project.write({"a.yaml": UNSAFE}).lint("--diff")
    assert (run.status, len(run.err.splitlines())) == (1, 1)
    assert run.out.startswith("--- a.yaml")


def test_a_baseline_entry_that_no_longer_matches_is_reported(project):
    project.write({f"{name}/web.yaml": UNSAFE for name in "abc"})
    project.lint("--write-baseline", "known.json")
    project.write({"a/web.yaml": SAFE, "k8s-grace.toml": 'baseline = "known.json"'})
    (project.root / "b/web.yaml").unlink()
    run = project.report()
    assert (run.status, [x["file"] for x in run.json["stale_baseline"]]) == (
        0,
        ["a/web.yaml", "b/web.yaml"],
    )
    assert (
        "a/web.yaml: in the baseline, but gone: missing-prestop Deployment web"
        in project.lint().out
    )
    for arguments in ["c"], ["--select", "short-drain"]:
        assert project.report(*arguments).json["stale_baseline"] == []


# These run in this process, for their number.
def report(*arguments):
    with redirect_stdout(io.StringIO()) as output:
        assert main(["--format=json", *arguments]) in (0, 1)
    return json.loads(output.getvalue())["findings"]


def holds(files, flags, path, views, directory):
    def found(view):
        return {(x["rule"], x["container"]): x["fixable"] for x in report(*flags, view)}

    project = Project(directory).write(files)
    with chdir(directory):
        before = {view: found(view) for view in views}
        left = report("--fix", *flags, path)
        assert left == [finding | {"fixable": False} for finding in report(*flags, path)]
        once = {name: project.read(name) for name in files}
        for view in views:
            after = found(view)
            assert after.keys() <= before[view].keys()
            if view == path == ".":
                assert not [key for key in after if before[view][key]], "it was called fixable"
        report("--fix", *flags, path)
        assert once == {name: project.read(name) for name in files}


_SERVERS = st.sampled_from(
    [
        {},
        {},
        {"image": "nginx:1"},
        {"image": "shop/distroless:1"},
        {"command": ["sidekiq", "-t", "100"]},
        {"command": ["gunicorn", "--graceful-timeout", "285"]},
        {"command": ["uvicorn", "--timeout-lame-duck", "7"]},
    ]
)
_ROUTES = st.sampled_from(
    [
        [],
        [service()],
        [service(), ALB],
        [service(metadata={"annotations": {"cloud.google.com/neg": '{"ingress": true}'}})],
        [service({"name": "grpc", "port": 8080}, clusterIP="None")],
    ]
)
_MESHES = st.sampled_from([{}, {}, {"sidecar.istio.io/nativeSidecar": "false"}])
_FLAGS = st.sampled_from(
    [[], [], ["--kube-version=1.29"], ["--max-grace=60"], ["--min-delay=20"], ["--assume-webhook"]]
)


@st.composite
def deployments(draw):
    pod = draw(pods())
    for item in pod["spec"]["containers"]:
        item |= draw(_SERVERS)
    annotations = pod["metadata"].get("annotations", {}) | draw(_MESHES)
    return deployment(*pod["spec"].pop("containers"), annotations=annotations, **pod["spec"])


@given(deployments(), _ROUTES, _FLAGS, st.sampled_from([".", ".", "web.yaml"]))
def test_no_plain_file_gains_a_finding(tmp_path_factory, workload, routes, flags, path):
    files = {"web.yaml": text(workload), "routes.yaml": text(*routes)}
    holds(files, flags, path, {".", path}, tmp_path_factory.mktemp("plain"))


def _with(*containers, **template):
    return {"template": {"spec": {"containers": list(containers)}} | template}


_PATCHES = st.sampled_from(
    [
        {"replicas": 3},
        _with(companion("cloud-sql-proxy")),
        _with(companion("logs", lifecycle=sleep(12))),
        _with(container("edge", image="nginx:1", lifecycle=sleep(20))),
        _with({"name": "web", "args": ["gunicorn", "--graceful-timeout=90"]}),
        _with({"name": "web", "command": ["celery", "worker"]}),
        _with({"name": "web"}, metadata={"annotations": {"k8s-grace/delay": "40"}}),
        _with(
            {"name": "web"}, metadata={"annotations": {"sidecar.istio.io/nativeSidecar": "false"}}
        ),
    ]
)


@settings(max_examples=settings().max_examples // 8)
@given(st.just(deployment()) | deployments(), _PATCHES, _ROUTES, st.sampled_from([".", "dev"]))
def test_no_overlay_gains_a_finding(tmp_path_factory, kustomize, workload, patch, routes, path):
    files = {
        "base/kustomization.yaml": "resources: [web.yaml]",
        "base/web.yaml": text(workload),
        "dev/kustomization.yaml": "resources: [../base]",
        "prod/kustomization.yaml": "resources: [../base, routes.yaml]\npatches: [{path: p.yaml}]",
        "prod/routes.yaml": text(*routes, other("v1", "Secret")),
        "prod/p.yaml": text(other("apps/v1", "Deployment", **patch)),
    }
    holds(files, [], path, ["dev", "prod"], tmp_path_factory.mktemp("overlays"))
