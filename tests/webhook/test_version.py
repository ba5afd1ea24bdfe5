"""`hook = auto` asks the cluster. Vendors and upgrades are played by a fake API server."""

import base64
import itertools
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from k8s_grace_certs.files import issue_into
from k8s_grace_engine.base.settings import Settings
from k8s_grace_kube.access import from_service_account
from k8s_grace_kube.errors import ClusterError
from k8s_grace_webhook.upkeep import ClusterVersion
from support.manifests import pod, review_of
from support.programs import wait_for
from support.webhook import started


class Versions(BaseHTTPRequestHandler):
    """Like a load balancer, it picks a server for each connection."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.version = next(self.server.versions)

    def do_GET(self):
        self.server.tokens.append(self.headers["Authorization"])
        body = json.dumps({"gitVersion": self.version}).encode()
        self.send_response(403 if "namespaces" in self.path else 200 if self.version else 503)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    issue_into(tmp_path, ["127.0.0.1"])
    (tmp_path / "token").write_text("first")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "tls.crt", tmp_path / "tls.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Versions) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.tokens = []
        server.runs = lambda *versions: setattr(server, "versions", itertools.cycle(versions))
        port = str(server.server_port)
        server.env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": port}
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def version(cluster, tmp_path):
    return ClusterVersion(from_service_account(tmp_path), Settings())


def is_native(version):
    version.refresh()
    return version.settings.native_sleep


@pytest.mark.parametrize(
    ("text", "native"),
    [
        ("v1.29.4-eks-036c24b", False),
        ("v1.30.5-gke.1014001", True),
        ("v1.28.9+k3s1", False),
        ("v1.31.1-aliyun.1", True),
        ("v1.30.0-rc.1", True),
    ],
)
def test_vendors_suffixes_are_understood(cluster, version, text, native):
    cluster.runs(text)
    assert is_native(version) is native


def test_an_upgrade_counts_only_once_every_api_server_has_it(cluster, version):
    cluster.runs("v1.29.4")
    assert not is_native(version)
    cluster.runs("v1.30.3", "v1.30.3", "v1.29.4")
    assert not any(is_native(version) for _ in range(3))
    cluster.runs("v1.30.3")
    assert is_native(version)
    cluster.runs("v1.29.4")
    assert not is_native(version)


@pytest.mark.parametrize("answer", [None, "latest"])
def test_a_failure_keeps_the_last_known_version(cluster, version, answer):
    cluster.runs("v1.29.4")
    version.refresh()
    cluster.runs(answer)
    with pytest.raises(ClusterError):
        version.refresh()
    assert version.settings.kube_version == (1, 29)


def test_a_replaced_token_is_used(cluster, version, tmp_path):
    cluster.runs("v1.34.3")
    version.refresh()
    (tmp_path / "token").write_text("second\n")
    version.refresh()
    assert cluster.tokens[-2:] == ["Bearer first", "Bearer second"]


def test_until_it_knows_the_version_it_is_not_ready_and_patches_nothing(cluster, tmp_path):
    def response():
        return server.http.post("/mutate", json=review_of(pod())).json()["response"]

    cluster.runs(None)
    flags = ["--cert-dir", tmp_path, "--service-account", tmp_path]
    with started(tmp_path, *flags, env=cluster.env) as server:
        wait_for(lambda: server.metric("k8s_grace_errors_total", cause="version"), "a failure")
        assert "version is not known" in server.http.get("/healthz/ready").text
        assert response() == {"uid": "1", "allowed": True}

        cluster.runs("v1.29.4-eks-036c24b")
        wait_for(server.is_ready, "the version")
        assert b'"command":["sleep","10"]' in base64.b64decode(response()["patch"])
