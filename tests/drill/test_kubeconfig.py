"""The cluster, user and namespace are those that kubectl would take."""

import json
import os
import sys

import pytest

from drill.servers import kubeconfig
from support.programs import free_port


@pytest.fixture
def ask(drill, api, app):
    """Run up to the question. Gives the errors, and the first request to the API server."""

    def run(*arguments):
        status, _, err = drill("deploy/pay", "--url", app.url, *arguments)
        assert status == 2
        return err, *(api.requests[0][1:3] if api.requests else (None, None))

    return run


def write(path, document):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))
    return str(path)


@pytest.fixture
def two_files(api, tmp_path, monkeypatch):
    first = write(tmp_path / "a", kubeconfig(api.url, "a", {"token": "first"}, namespace="shop"))
    second = kubeconfig(api.url, "b", {"tokenFile": "token"})
    second["users"].append({"name": "a", "user": {"token": "shadowed"}})
    second = write(tmp_path / "other/b", second)
    (tmp_path / "other/token").write_text("second\n")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join([str(tmp_path / "absent"), first, second]))
    return first, second


@pytest.mark.parametrize(
    ("arguments", "namespace", "token"),
    [([], "shop", "first"), (["-n", "x"], "x", "first"), (["--context", "b"], "default", "second")],
)
def test_files_are_merged_and_the_first_wins(ask, two_files, arguments, namespace, token):
    err, path, headers = ask(*arguments)
    assert path == f"/apis/apps/v1/namespaces/{namespace}/deployments/pay"
    assert headers["Authorization"] == f"Bearer {token}"
    assert f"in namespace {namespace}, context " in err


def test_the_flag_replaces_the_variable(ask, two_files):
    assert "context b " in ask("--kubeconfig", two_files[1])[0]


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_a_credential_plugin_is_told_its_version(ask, api, tmp_path, version):
    script = """import json, os
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])["apiVersion"]
print(json.dumps({"status": {"token": asked}}))"""
    version = f"client.authentication.k8s.io/{version}"
    plugin = {"apiVersion": version, "command": sys.executable, "args": ["-c", script], "env": None}
    write(tmp_path / "kubeconfig", kubeconfig(api.url, user={"exec": plugin}))
    assert ask()[2]["Authorization"] == f"Bearer {version}"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"current-context": ""}, "no current context"),
        ({"clusters": None}, "unknown cluster"),
        ({"clusters": [{"name": "fake", "cluster": {}}]}, "has no server"),
        ({"users": [{"name": "fake", "user": {"as": "reader"}}]}, "sets `as`"),
        ({"users": [{"name": "fake", "user": {"as-groups": ["readers"]}}]}, "sets `as-groups`"),
        ({"users": [{"name": "fake", "user": {"as-uid": "7"}}]}, "sets `as-uid`"),
        ({"users": [{"name": "fake", "user": {"token": ["x"]}}]}, "cannot use the kubeconfig"),
        ({"users": [{"name": "fake", "user": {"auth-provider": {"a": 1}}}]}, "not supported"),
        ({"users": [{"name": "fake", "user": {"client-certificate": "x"}}]}, "cannot use the"),
    ],
)
def test_a_faulty_kubeconfig_is_named(ask, api, tmp_path, change, words):
    write(tmp_path / "kubeconfig", kubeconfig(api.url) | change)
    err, path, _ = ask()
    assert words in err and path is None


def test_a_file_that_is_not_yaml_is_not_quoted(ask, tmp_path):
    (tmp_path / "kubeconfig").write_text("users:\n- token: hunter2: [")
    err = ask()[0]
    assert "kubeconfig:2 is not YAML" in err and "hunter2" not in err


def test_no_kubeconfig_and_no_server_are_told_apart(ask, tmp_path):
    (tmp_path / "kubeconfig").unlink()
    assert "found no kubeconfig" in ask()[0]
    server = f"http://127.0.0.1:{free_port()}"
    write(tmp_path / "kubeconfig", kubeconfig(server))
    assert f"cannot read deployment/pay in namespace default of {server}" in ask()[0]


@pytest.mark.parametrize("named_in", ["proxy-url", "http_proxy"])
def test_the_api_server_is_reached_through_a_proxy(ask, api, tmp_path, monkeypatch, named_in):
    server = f"http://127.0.0.2:{free_port()}"
    config = kubeconfig(server)
    if named_in == "proxy-url":
        config["clusters"][0]["cluster"]["proxy-url"] = api.url
    else:
        monkeypatch.setenv("http_proxy", api.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
    write(tmp_path / "kubeconfig", config)
    assert ask()[1].startswith(f"{server}/apis/")
