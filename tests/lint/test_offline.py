"""--offline: a server on this machine stands for the network, and is asked only without it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.lint import CHART, SAFE, UNSAFE


@pytest.fixture
def server():
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{listening.server_port}", asked
        listening.shutdown()


DOWNLOADS = {
    "a base": {
        "kustomization.yaml": "resources: [base]",
        "base/kustomization.yaml": "resources: [URL/a.yaml]",
    },
    "a patch": {"kustomization.yaml": "patches: [{path: URL/a.yaml}]"},
    "a generator's file": {
        "kustomization.yaml": "configMapGenerator: [{name: a, files: [k=URL/a]}]"
    },
    "a transformer's file": {
        "kustomization.yaml": "transformers: [t.yaml]",
        "t.yaml": "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: t}, path: URL/a}",
    },
    "a chart": {
        "kustomization.yaml": "helmCharts: [{name: a, repo: URL}]",
        "k8s-grace.toml": 'kustomize-flags = ["--enable-helm"]',
    },
    "a schema": CHART
    | {
        "chart/values.yaml": "wait: 10",
        "chart/values.schema.json": json.dumps({"$ref": "URL/a.json"}),
    },
}


@pytest.mark.parametrize("what", DOWNLOADS)
def test_nothing_is_downloaded(project, helm, kustomize, server, what):
    url, asked = server
    project.write({name: text.replace("URL", url) for name, text in DOWNLOADS[what].items()})
    run = project.write({"safe.yaml": SAFE}).report("--offline")
    assert (run.status, asked) == (0, [])
    assert len(run.json["unchecked"]) == (what != "a schema")
    project.lint()
    assert asked


def test_flux_does_not_let_an_overlay_read_outside_the_repository(
    project, kustomize, tmp_path_factory
):
    outside = tmp_path_factory.mktemp("outside") / "web.yaml"
    outside.write_text(UNSAFE)
    flux = "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, spec: {path: k}}"
    generator = f"configMapGenerator: [{{name: a, files: [{outside}]}}]"
    project.write({"flux.yaml": flux, "a.yaml": SAFE})
    project.write({"k/kustomization.yaml": f"resources: [../a.yaml]\n{generator}"})
    assert "is not in or below" in project.report().json["unchecked"][0]["reason"]
