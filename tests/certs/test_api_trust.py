"""Every client of the API server trusts what kubectl trusts, and nothing else."""

import asyncio
import base64
import json
import ssl
import subprocess
from contextlib import closing

import pytest
from lightkube.resources.core_v1 import Namespace

from drill.servers import Exchange, kubeconfig, serving
from k8s_grace_kube.access import from_service_account
from k8s_grace_kube.clients import client, json_client
from k8s_grace_kube.kubeconfig import from_kubeconfig
from support.programs import need

CA = "basicConstraints=critical,CA:TRUE\nkeyUsage=critical,keyCertSign"
LEAF = "extendedKeyUsage=serverAuth\nsubjectAltName=IP:127.0.0.1"


@pytest.fixture(autouse=True)
def _as_strict_as_python_3_13(monkeypatch):
    default = ssl.create_default_context

    def strict(*given, **named):
        context = default(*given, **named)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)


@pytest.fixture
def issue(tmp_path):
    def issue(name, extensions, issuer=None):
        def openssl(words):
            command = [need("openssl"), *words.split()]
            subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

        (tmp_path / "extensions").write_text(extensions)
        key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
        openssl(f"req -new {key} -subj /CN={name} -out request")
        signer = f"-CA {issuer}.crt -CAkey {issuer}.key" if issuer else f"-signkey {name}.key"
        openssl(f"x509 -req -in request {signer} -extfile extensions -out {name}.crt")

    return issue


def as_the_webhook(url, directory, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", url.rpartition(":")[2])
    (directory / "token").write_text("token")
    with closing(client(from_service_account(directory))) as api:
        return api.get(Namespace, "shop").to_dict()


def as_the_drill(url, directory, monkeypatch):
    config = kubeconfig(url)
    authority = base64.b64encode((directory / "ca.crt").read_bytes()).decode()
    config["clusters"][0]["cluster"]["certificate-authority-data"] = authority
    (directory / "kubeconfig").write_text(json.dumps(config))

    async def get():
        async with json_client(from_kubeconfig(str(directory / "kubeconfig"), None, None)) as http:
            return (await http.get("/api/v1/namespaces/shop")).json()

    return asyncio.run(get())


@pytest.fixture(params=[as_the_webhook, as_the_drill])
def ask(request, tmp_path, monkeypatch):
    """Call a server that shows server.crt, trusting ca.crt. Gives the name that it answers."""

    def ask():
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
        body = b'{"metadata": {"name": "shop"}}'
        with serving(lambda exchange: Exchange.answer(exchange, body=body), tls) as server:
            return request.param(server.url, tmp_path, monkeypatch)["metadata"]["name"]

    return ask


@pytest.mark.parametrize(
    ("authority", "server"),
    [
        pytest.param("basicConstraints=critical,CA:TRUE", LEAF, id="no key usage, as in MicroK8s"),
        pytest.param(CA, f"{LEAF}\nauthorityKeyIdentifier=none", id="no key identifier, as in EKS"),
    ],
)
def test_a_cluster_with_lax_certificates_is_trusted(issue, ask, authority, server):
    issue("ca", authority)
    issue("server", server, "ca")
    assert ask() == "shop"


def test_a_clusters_ca_may_be_an_intermediate(issue, ask):
    issue("root", CA)
    issue("ca", CA, "root")
    issue("server", LEAF, "ca")
    assert ask() == "shop"


@pytest.mark.parametrize(
    ("issuer", "server", "reason"),
    [
        ("stranger", LEAF, "unable to get local issuer"),
        ("ca", LEAF.replace("127.0.0.1", "127.0.0.2"), "IP address mismatch"),
    ],
)
def test_the_server_is_still_verified(issue, ask, issuer, server, reason):
    issue("ca", CA)
    issue("stranger", CA)
    issue("server", server, issuer)
    with pytest.raises(Exception, match=reason):
        ask()
