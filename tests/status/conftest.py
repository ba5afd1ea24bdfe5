import json
import uuid
from typing import NamedTuple

import pytest

from k8s_grace_status.cli import main
from support.apiserver import api_server
from support.status import Stage


@pytest.fixture(scope="package")
def server():
    with api_server() as running:
        yield running


@pytest.fixture
def new_stage(server):
    return lambda **metadata: Stage(server, f"n-{uuid.uuid4().hex[:8]}", **metadata)


@pytest.fixture
def stage(new_stage):
    return new_stage()


class Answer(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def workloads(self):
        return {item["name"]: item for item in json.loads(self.out)["workloads"]}

    @property
    def brief(self):
        """Such as {"web": "1/2 missed-by-webhook"}."""
        return {
            name: " ".join([f"{x['protected']}/{x['pods']}", *(y["reason"] for y in x["reasons"])])
            for name, x in self.workloads.items()
        }

    def message(self, name):
        return self.workloads[name]["reasons"][0]["message"]


@pytest.fixture
def status(server, capsys):
    def run(where, *flags, kubeconfig=server.kubeconfig, json=True):
        place = ["-n", where.namespace] if where else []
        code = main(["--kubeconfig", str(kubeconfig), *place, *["--json"] * json, *flags])
        return Answer(code, *capsys.readouterr())

    return run


@pytest.fixture
def account(server, tmp_path):
    """Makes a kubeconfig that may read only these resources, in one namespace."""

    def make(stage, *resources):
        rbac, named = "rbac.authorization.k8s.io", {"metadata": {"name": "few"}}
        rule = {"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list", "watch"]}
        binding = {
            "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "few"},
            "subjects": [{"kind": "ServiceAccount", "name": "few"}],
        }
        stage.create({"apiVersion": "v1", "kind": "ServiceAccount", **named})
        stage.create({"apiVersion": f"{rbac}/v1", "kind": "Role", **named, "rules": [rule]})
        stage.create({"apiVersion": f"{rbac}/v1", "kind": "RoleBinding", **named, **binding})
        return server.kubeconfig_for(tmp_path / "few", stage.namespace, "few")

    return make
