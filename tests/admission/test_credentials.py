"""Each way in which a kubeconfig reaches an API server, with both clients, on a real server."""

import asyncio
import base64
import json
import select
import socket
import socketserver
import sys
import threading
from contextlib import contextmanager, suppress

import pytest
from lightkube.models.authentication_v1 import SelfSubjectReviewStatus
from lightkube.resources.authentication_v1 import SelfSubjectReview

from drill.servers import kubeconfig
from k8s_grace_certs.issuing import new_authority
from k8s_grace_kube.clients import client, json_client, server_version
from k8s_grace_kube.errors import ClusterError, asking
from k8s_grace_kube.kubeconfig import from_kubeconfig
from k8s_grace_kube.listing import check
from support.apiserver import api_server

ACCOUNT = "system:serviceaccount:default:"
# Prints the first of the tokens in a file, and keeps what it was told.
PLUGIN = """import json, os, pathlib, sys
told, queue = os.environ["KUBERNETES_EXEC_INFO"], pathlib.Path(os.environ["TOKENS"])
queue.with_name("told").write_text(told)
token, *rest = queue.read_text().split()
queue.write_text(" ".join(rest))
status = {"token": token, "expirationTimestamp": sys.argv[1]}
print(json.dumps({**json.loads(told), "status": status}))"""


@pytest.fixture(scope="module")
def server():
    with api_server() as running:
        running.tokens = {}
        for name in "first", "second":
            running.kubectl("create", "serviceaccount", name)
            running.tokens[name] = running.kubectl("create", "token", name).stdout.decode().strip()
        yield running


@pytest.fixture
def access(server, tmp_path):
    def access(user=None, **cluster):
        config = kubeconfig(
            str(server.http.base_url), user=user or {"token": server.tokens["first"]}
        )
        named = {key.replace("_", "-"): value for key, value in cluster.items()}
        config["clusters"][0]["cluster"] |= {"certificate-authority": str(server.ca), **named}
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        return from_kubeconfig(str(tmp_path / "kubeconfig"), None, None)

    return access


@pytest.fixture(params=[client, json_client])
def connect(request, access):
    """Gives a function that asks the API server who we are, always through the same client."""

    def ask(api):
        if request.param is client:
            return api.create(SelfSubjectReview(status=SelfSubjectReviewStatus())).to_dict()
        response = runner.run(
            api.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", json={})
        )
        runner.run(check(response))
        return response.json()

    def connect(user=None, **cluster):
        opened.append(api := request.param(access(user, **cluster)))

        def whoami():
            with asking("learn who we are"):
                return ask(api)["status"]["userInfo"]["username"].removeprefix(ACCOUNT)

        return whoami

    opened = []
    with asyncio.Runner() as runner:
        yield connect
        for api in opened:
            api.close() if request.param is client else runner.run(api.aclose())


def test_a_token(connect):
    assert connect()() == "first"
    with pytest.raises(ClusterError, match="Unauthorized") as raised:
        connect({"token": "hunter2"})()
    assert raised.value.status == 401 and "hunter2" not in str(raised.value)


def test_a_token_file_is_followed_while_the_old_token_still_works(connect, server, tmp_path):
    whoami = connect({"tokenFile": "token"})
    for name, token in server.tokens.items():
        (tmp_path / "token").write_text(f"{token}\n")
        assert whoami() == name


@pytest.mark.parametrize("form", ["", "-data"])
def test_a_client_certificate(connect, server, form):
    def given(name):
        file = server.ca.with_name(name)
        return base64.b64encode(file.read_bytes()).decode() if form else str(file)

    user = {
        f"client-certificate{form}": given("admin.crt"),
        f"client-key{form}": given("admin.key"),
    }
    assert connect(user)() == "admin"


def plugin(directory, tokens, version="v1beta1", expiry="2099-01-01T00:00:00Z", **more):
    (directory / "tokens").write_text(" ".join(tokens))
    entry = {"apiVersion": f"client.authentication.k8s.io/{version}", "command": sys.executable}
    variables = [{"name": "TOKENS", "value": str(directory / "tokens")}]
    return {"exec": {**entry, "args": ["-c", PLUGIN, expiry], "env": variables, **more}}


@pytest.mark.parametrize(
    "entry",
    [
        pytest.param({}, id="as EKS writes it"),
        pytest.param({"provideClusterInfo": True, "installHint": "Get it"}, id="as GKE does"),
        pytest.param({"provideClusterInfo": False, "interactiveMode": "IfAvailable"}, id="AKS"),
        pytest.param({"version": "v1", "interactiveMode": "Never"}, id="v1"),
    ],
)
def test_a_plugin_runs_once_while_its_token_lasts(connect, server, tmp_path, entry):
    user = plugin(tmp_path, server.tokens.values(), **entry)
    whoami = connect(user)
    assert [whoami(), whoami()] == ["first", "first"]
    told = json.loads((tmp_path / "told").read_text())
    assert told["apiVersion"] == user["exec"]["apiVersion"]
    cluster = {"server": str(server.http.base_url)} if entry.get("provideClusterInfo") else None
    assert told["spec"].get("cluster") == cluster


def test_a_plugin_runs_again_once_its_token_is_refused(connect, server, tmp_path):
    tokens = ["expired", server.tokens["second"]]
    whoami = connect(plugin(tmp_path, tokens, expiry="2001-01-01T00:00:00Z"))
    with pytest.raises(ClusterError, match="Unauthorized"):
        whoami()
    assert whoami() == "second"


def test_a_plugin_that_fails_or_is_missing_is_named(connect, tmp_path):
    with pytest.raises(ClusterError, match="returned 1: log in first"):
        connect(plugin(tmp_path, [], args=["-c", "exit('log in first')"]))()
    with pytest.raises(ClusterError, match=r"no-such-plugin was not found\. Install it so"):
        connect(plugin(tmp_path, [], command="no-such-plugin", installHint="Install it\nso"))


class Tunnel(socketserver.StreamRequestHandler):
    """Speaks CONNECT and SOCKS5, and leads only to the test's API server."""

    def handle(self):
        if self.rfile.read(1) == b"\5":
            self.rfile.read(self.rfile.read(1)[0])
            self.wfile.write(b"\5\0")
            self.server.asked.append(self.rfile.read(self.rfile.read(5)[-1] + 2))
            self.wfile.write(b"\5\0\0\1" + bytes(6))
        else:
            self.server.asked.append(b"".join(iter(self.rfile.readline, b"\r\n")))
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(self.server.target) as far, suppress(OSError):
            other = {far: self.request, self.request: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@contextmanager
def tunnel(port):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.daemon_threads, proxy.asked, proxy.target = True, [], ("127.0.0.1", port)
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_url_with_a_tls_server_name(connect, server, scheme):
    port = server.http.base_url.port
    with tunnel(port) as proxy:
        whoami = connect(
            server=f"https://localhost:{port}",
            proxy_url=f"{scheme}://127.0.0.1:{proxy.server_address[1]}",
            tls_server_name="kubernetes.default.svc",
        )
        assert whoami() == "first"
    assert b"localhost" in proxy.asked[0]


def test_the_tls_server_name_is_the_one_that_is_checked(connect, server):
    unnamed = f"https://localhost:{server.http.base_url.port}"
    assert connect(server=unnamed, tls_server_name="kubernetes.default.svc")() == "first"
    for cluster in {"server": unnamed}, {"tls_server_name": "other.invalid"}:
        with pytest.raises(ClusterError, match="Hostname mismatch"):
            connect(**cluster)()


def test_a_new_ca_is_read_once_the_old_one_fails(connect, server, tmp_path):
    (tmp_path / "ca.crt").write_bytes(new_authority().certificate_pem)
    whoami = connect(certificate_authority="ca.crt")
    (tmp_path / "ca.crt").write_bytes(server.ca.read_bytes())
    with pytest.raises(ClusterError, match="CERTIFICATE_VERIFY_FAILED"):
        whoami()
    assert whoami() == "first"


def test_the_version_is_read_with_the_same_credentials(access):
    assert server_version(access()).startswith("v1.")
    with pytest.raises(ClusterError, match="401 Unauthorized"):
        server_version(access({"token": "wrong"}))
