"""A workload whose Service or route is deployed apart from it."""

import subprocess

import pytest

from support.lint import CHART, UNSAFE
from support.manifests import companion, container, deployment, service, sleep
from support.scenes import other, text

pytestmark = pytest.mark.usefixtures("kustomize")
ALB = other(
    "networking.k8s.io/v1",
    "Ingress",
    annotations={"alb.ingress.kubernetes.io/target-type": "ip"},
    defaultBackend={"service": {"name": "web"}},
)
SLEEPS = deployment(container(lifecycle=sleep(10)))
IN_SHOP = "namespace: shop\nresources: [all.yaml]"


def app(*objects):
    return {"apps/web/kustomization.yaml": IN_SHOP, "apps/web/all.yaml": text(*objects)}


def in_shop(item):
    return {**item, "metadata": {**item["metadata"], "namespace": "shop"}}


EDGES = {
    "a plain file": {"edge/all.yaml": text(in_shop(ALB))},
    "a kustomization": {"edge/kustomization.yaml": IN_SHOP, "edge/all.yaml": text(ALB)},
}


@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.parametrize("arguments", [["."], ["apps"], ["--with-repository", "apps/web/all.yaml"]])
def test_a_fix_waits_for_a_load_balancer_elsewhere(project, edge, arguments):
    project.write(app(deployment(), service()) | EDGES[edge]).lint("--fix", *arguments)
    assert "seconds: 25" in project.read("apps/web/all.yaml")
    assert project.report().rules == []


def test_a_plain_workload_meets_a_kustomizations_route(project):
    project.write(
        {"web.yaml": text(in_shop(SLEEPS), in_shop(service()))} | EDGES["a kustomization"]
    )
    for arguments in ["."], ["--with-repository", "web.yaml"]:
        (finding,) = project.report(*arguments).json["findings"]
        assert (finding["rule"], finding["rests_on"][0]["file"]) == (
            "short-prestop",
            "edge/all.yaml",
        )


def test_a_release_meets_the_route_beside_it(project, helm):
    source = {"chart": "./chart", "sourceRef": {"kind": "GitRepository", "name": "ours"}}
    release = other("helm.toolkit.fluxcd.io/v2", "HelmRelease", chart={"spec": source})
    files = {"chart/Chart.yaml": CHART["chart/Chart.yaml"], "chart/templates/a.yaml": text(SLEEPS)}
    project.write(files | {"apps/web.yaml": text(release, service(), ALB)})
    assert project.report().rules == ["short-prestop"]


def test_another_environments_route_does_not_count(project):
    files = {"edge/base/kustomization.yaml": IN_SHOP, "edge/base/all.yaml": text(ALB)}
    files |= {"edge/prod/kustomization.yaml": "resources: [../base]"} | app(SLEEPS, service())
    files |= {f"apps/{x}/kustomization.yaml": "resources: [../web]" for x in ("dev", "prod")}
    (finding,) = project.write(files).report().json["findings"]
    overlays = [x["name"] for x in finding["rests_on"] if x["kind"] == "Kustomization"]
    assert (finding["rule"], overlays) == ("short-prestop", ["apps/prod"])


def test_a_service_elsewhere_breaks_the_silence_but_fails_no_run(project):
    others = service(metadata={"name": "pay"}, selector={"app": "pay"})
    project.write(app(deployment(companion("web")), others))
    assert project.report().rules == []
    run = project.write({"net/web.yaml": text(in_shop(service()))}).report()
    assert (run.status, run.rules) == (0, ["missing-prestop", "missing-readiness-probe"])


@pytest.mark.parametrize(
    ("workload", "route", "counts"),
    [
        ("deployments/live-chat.yaml", "services/chat-integration.yaml", True),
        ("clusters/prod/web.yaml", "clusters/infra/web.yaml", True),
        ("live/web.yaml", "integration/web.yaml", False),
        ("web-prod.yaml", "routes-dev.yaml", False),
    ],
)
def test_an_everyday_word_names_no_environment(project, workload, route, counts):
    project.write({workload: text(SLEEPS), route: text(service(), ALB)})
    assert project.report().rules == ["short-prestop"] * counts


@pytest.mark.parametrize(
    ("remote", "path", "is_checked"),
    [
        ("git@example.com:fork/Shop.git", ".", True),
        ("https://example.com/team/payments", "apps", False),
        (None, "apps", True),
        (None, ".", False),
    ],
)
def test_another_repositorys_path_is_not_taken_for_ours(project, remote, path, is_checked):
    source = {"repoURL": "https://example.com/team/shop", "path": path}
    application = other("argoproj.io/v1alpha1", "Application", source=source)
    project.write({"apps/web.yaml": UNSAFE, "argo.yaml": text(application)})
    subprocess.run(["git", "init", "--quiet"], cwd=project.root, check=True)
    if remote:
        subprocess.run(["git", "remote", "add", "origin", remote], cwd=project.root, check=True)
    assert (project.report().json["unchecked"] == []) == is_checked
