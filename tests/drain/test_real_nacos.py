"""Drain's client and the Spring recipe, against a real Nacos 2.5 or 3.0."""

import asyncio
import json
import subprocess
from urllib.parse import urlencode

import pytest
import yaml

from drain.nacos import CLUSTER, nacos_jar
from drain.processes import EXAMPLES, fetch
from k8s_grace_drain import Instance, Nacos
from support import spring
from support.programs import free_port, need, wait_for

PASSWORD = "p&ss-w0rd"
# Nacos reads these from the metadata. With them, only a deregistration can end an entry.
LASTING = dict.fromkeys(["preserved.heart.beat.timeout", "preserved.ip.delete.timeout"], "3600000")


def listed(node, service="sample", token=None, **place):
    """The instances that a caller would be given, by port."""
    query = urlencode({"serviceName": service, **place})
    status, body = fetch(node.port, f"/nacos/v1/ns/instance/list?{query}", token)
    assert status == 200, body
    return {x["port"]: x for x in json.loads(body)["hosts"] if x["healthy"] and x["enabled"]}


def post(node, *paths, **form):
    """The answer from the first of these paths that this release serves."""
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    answers = (
        fetch(node.port, f"/nacos{x}", None, "POST", headers, urlencode(form)) for x in paths
    )
    return next((json.loads(body) for status, body in answers if status == 200), None)


def test_a_whole_life_with_a_password(nacos, sample):
    (node,) = nacos(settings={"nacos.core.auth.enabled": "true"})
    login = {"username": "nacos", "password": PASSWORD}
    post(node, "/v3/auth/user/admin", "/v1/auth/users/admin", password=PASSWORD)
    logins = ("/v3/auth/user/login", "/v1/auth/login")
    # Nacos caches its users, so the new one is not known at once.
    token = wait_for(lambda: post(node, *logins, **login), "a login")["accessToken"]
    registry = {"kind": "Nacos", "url": node.url, "group": "SHOP", "interval": 1, **login}

    def ports():
        return sorted(listed(node, token=token, groupName="SHOP"))

    stranger = sample(registry=registry | {"password": "wrong"})
    stranger.wait_log("check the username and password")
    stranger.kill()
    neighbour, app = sample(registry=registry), sample("workers", registry=registry, delay=600)
    wait_for(lambda: ports() == sorted([app.port, neighbour.port]), "both instances")
    neighbour.kill()
    wait_for(lambda: ports() == [app.port], "only the one that beats to stay")
    assert "forgotten" not in app.log

    assert app.order("down") == 200
    wait_for(lambda: not ports(), "down", 10)  # Sooner than missed beats would do it.
    assert app.order("on") == 200
    wait_for(ports, "on")

    entry = Nacos(Instance("sample", "127.0.0.1", app.port), node.url, group="SHOP", **login)
    asyncio.run(entry.deregister())
    app.wait_log("Nacos has forgotten this instance")
    wait_for(ports, "recovery from removal")

    app.signal()
    wait_for(lambda: not ports(), "deregistration", 10)
    assert app.status("/work") == 200
    assert PASSWORD not in app.log


def test_a_cluster_behind_one_address_agrees_with_or_without_v1(nacos, nginx, monkeypatch):
    monkeypatch.setattr("k8s_grace_drain._registries.nacos._TO_COPY", 600)
    monkeypatch.setattr(
        "k8s_grace_drain._registries.endpoint.CALL_LIMIT", 60
    )  # Three JVMs, all cold.
    nodes = nacos(CLUSTER)
    api = "v2" if fetch(nodes[0].port, "/nacos/v2/ns/operator/metrics")[0] == 200 else "v3"
    servers = "".join(f"server 127.0.0.1:{port};" for port in CLUSTER)
    ports = set(range(8001, 8013))  # Enough that each node owns some.
    metadata = {"zone": "東京 a&b", **LASTING}

    def views(service):
        return [set(listed(node, service)) for node in nodes]

    # The control: one call each, all to the same node. Its ports are its own, since Nacos keeps
    # one record for each address, and this node's copy would overwrite the owner's.
    path = "/v2/ns/instance" if api == "v2" else "/v3/client/ns/instance"
    for port in ports:
        form = {"ip": "127.0.0.1", "port": port + 100, "metadata": json.dumps(LASTING)}
        assert post(nodes[0], path, serviceName="once", ephemeral="true", **form)["code"] == 0

    for service, rule in (("with-v1", ""), ("without-v1", "location /nacos/v1 { return 410; }")):
        port = free_port()
        # As a ClusterIP does, this picks a node at random for each connection.
        front = nginx(
            f"upstream nodes {{ random; {servers} }} server {{ listen 127.0.0.1:{port}; {rule}"
            "location / { proxy_pass http://nodes; } location = /up { return 200; } }",
            port,
        ).wait_status(200, "/up")
        entries = [
            Nacos(Instance(service, "127.0.0.1", port, metadata), front.url, api=api)
            for port in ports
        ]
        for entry in entries:
            asyncio.run(entry.register())
        wait_for(lambda x=service: views(x) == [ports] * 3, f"every node to list all, {service}")
        assert listed(nodes[0], service)[8001]["metadata"] == metadata
        assert all(asyncio.run(entry.heartbeat()) for entry in entries)
        for entry in entries:
            asyncio.run(entry.deregister())
        wait_for(lambda x=service: views(x) == [set()] * 3, f"every node to list none, {service}")

    counts = [len(view) for view in views("once")]
    print(f"After one {api} call each, the nodes list {counts} of {len(ports)}")
    # The node that was called lists them all at first, and in time only those that it owns.
    assert max(counts[1:]) < len(ports)


@pytest.fixture(params=[2, 3], ids=["alibaba 2021", "alibaba 2025"])
def spring_service(request):
    """The app, and what the recipe's comment says that Nacos 3 needs for it."""
    nacos_jar()  # Skip before the build, which needs the network that `nacos` takes away.
    settings = {"nacos.core.api.compatibility.admin.enabled": str(request.param == 2).lower()}
    return spring.app("Service", "tomcat", "nacos", boot=request.param), settings


def test_the_spring_recipes_hook_leaves_nacos(spring_service, nacos, run):
    need("curl")
    service, settings = spring_service
    (node,) = nacos(settings=settings)
    recipe = next(yaml.safe_load_all((EXAMPLES / "recipes/spring-cloud-nacos.yaml").read_text()))
    (container,) = recipe["spec"]["template"]["spec"]["containers"]
    properties = dict(word.removeprefix("--").split("=") for word in container["args"])
    properties["spring.cloud.nacos.discovery.server-addr"] = f"127.0.0.1:{node.port}"
    properties["spring.cloud.nacos.discovery.ip"] = "127.0.0.1"
    app = spring.launch(run, service, properties)
    wait_for(lambda: app.status("/readyz") == 200, "readiness", 600)
    wait_for(lambda: listed(node, "service"), "registration")

    shell, flag, script = container["lifecycle"]["preStop"]["exec"]["command"]
    subprocess.run([shell, flag, "sleep() { :; }\n" + script], check=True)
    wait_for(lambda: not listed(node, "service"), "the hook to take effect", 20)
    assert fetch(app.port, "/work", method="POST", body=b"{}")[0] == 200
