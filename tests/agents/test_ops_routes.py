"""/ops/v1/on, down and check: one suite for Drain and for the Java agent, with a real Consul."""

import json
import socket
from contextlib import closing
from datetime import datetime
from http.client import HTTPConnection
from types import SimpleNamespace
from zipfile import ZipFile

import pytest

from agents.against_a_sleep.http2 import Connection
from agents.samples import cases
from agents.test_java_rpc import ephemeral_nodes
from agents.test_spring_registries import consul_client
from drain.conftest import sample  # noqa: F401
from drain.nacos import own_network  # noqa: F401
from drain.processes import TOKEN, fetch, ops
from drain.test_real_registries import start_consul, zookeeper  # noqa: F401
from support import spring
from support.agents import built_jar
from support.programs import free_port, wait_for

BEARER = {"Authorization": f"Bearer {TOKEN}"}
PROXIED = {"X-Forwarded-For": "127.0.0.1"}
KEPT, RETIRED = (200, False), (200, True)
SERVERS = cases(
    {"drain": None, "tomcat": ("tomcat", 3)},
    {"netty": ("netty", 3), "jetty": ("jetty", 3), "jetty-2": ("jetty", 2)},
)


def call(app, route, headers=BEARER, method="GET"):
    """The status and the report's url_code, once the report has proved well formed."""
    with closing(HTTPConnection("127.0.0.1", app.port, timeout=60)) as connection:
        connection.request(method, f"/ops/v1/{route}", b"{}" if method != "GET" else None, headers)
        response = connection.getresponse()
        report = json.load(response)
    assert response.getheader("Content-Type") == "application/json"
    assert response.getheader("Cache-Control") == "no-store"
    assert response.getheader("WWW-Authenticate") == ("Bearer" if response.status == 401 else None)
    assert response.getheader("Allow") == ("GET, POST" if response.status == 405 else None)
    assert report.pop("url") == f"/ops/v1/{route.partition('?')[0]}"
    assert datetime.fromisoformat(report.pop("time")).tzinfo
    assert bool(report.pop("error", "")) == (response.status not in (200, 404, 599))
    (code,) = report.values()
    assert report == {"url_code": str(code)}
    return response.status, int(code)


@pytest.fixture
def cold(run, sample, tmp_path):  # noqa: F811
    """Start an app that waits for on, trusts loopback, and stays cold until `warm` is called."""

    def drain(consul):
        options = {"wait_for_on": True, "trust_loopback": True, "delay": 600}
        registry = {"kind": "Consul", "url": consul.url}
        app = sample(flags=["cold"], ready=False, registry=registry, **options)
        app.warm, app.end, app.readiness = app.flag("cold").unlink, app.signal, "/healthz/ready"
        return app

    def agent(consul, server, boot):
        gate, pod = tmp_path / "warm", SimpleNamespace(state=tmp_path / "state")
        env = {
            "K8S_GRACE_TOKEN": f"{TOKEN}\n",
            "K8S_GRACE_TRUST_LOOPBACK": "true",
            "K8S_GRACE_WAIT_FOR_ON": "true",
            "K8S_GRACE_AGENT_DIR": pod.state,
        }
        service = spring.app("Service", server, "consul", boot=boot)
        settings = consul_client(consul) | {"sample.warm-until": gate}
        options = [f"-javaagent:{built_jar()}"]
        app = spring.launch(run, service, settings, env, options, spring.java_for(boot))
        app.warm, app.readiness = gate.touch, spring.READINESS
        app.end = lambda: spring.leave_without_a_hook(app, pod)
        wait_for(lambda: "waiting for" in app.log or app.popen.poll(), "its runner", 240)
        return app

    return lambda server, consul: agent(consul, *server) if server else drain(consul)


@pytest.mark.parametrize("server", SERVERS)
def test_a_whole_life(cold, start_consul, server):  # noqa: F811
    consul = start_consul()
    app = cold(server, consul).wait_status(599)

    def is_listed():
        return str(app.port) in fetch(consul.port, "/v1/agent/services")[1]

    def seen():
        """By the proxy, by the kubelet, in the registry, and by a caller."""
        check, code = call(app, "check", {})
        assert check == code
        return check, app.status(app.readiness), is_listed(), spring.answer(spring.post(app))

    serving, down = (200, 200, True, KEPT), (404, 503, False, RETIRED)
    assert seen() == (599, 503, False, KEPT)
    assert (call(app, "on"), seen()) == ((200, 599), (599, 503, False, KEPT))
    app.warm()
    app.wait_status(200)
    wait_for(lambda: seen() == serving, "the registration")
    with socket.create_connection(("127.0.0.1", app.port), 30) as nginx:
        nginx.sendall(b"GET /ops/v1/check HTTP/1.0\r\n\r\n")
        assert nginx.makefile("rb").read().split()[1] == b"200"

    for offered in "Bearer", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "é":
        assert call(app, "down", PROXIED | {"Authorization": offered}) == (401, 200)
    for header in "Forwarded", "X-Forwarded-For", "X-Real-IP":
        assert call(app, f"down?token={TOKEN}", {header: "for=127.0.0.1"}) == (401, 200)
    assert call(app, "down", method="PUT") == (405, 200)
    assert fetch(app.port, "/ops/v1/down", TOKEN, "HEAD") == (405, "")
    for path in "/ops/v1/other", "/ops/v1/down/", "/shop/ops/v1/down":
        status, body = fetch(app.port, path, TOKEN)
        assert status == 404 and "url_code" not in body
    assert seen() == serving

    for headers, method in (PROXIED | {"Authorization": f"bearer {TOKEN}"}, "GET"), ({}, "POST"):
        for _ in range(2):
            assert (call(app, "down", headers, method), seen()) == ((200, 404), down)
        for _ in range(2):
            assert (call(app, "on", headers, method), seen()) == ((200, 200), serving)
    assert (ops("down", app.url, "--wait", 0).returncode, seen()) == (0, down)
    assert (ops("up", app.url, "--tries", 1).returncode, seen()) == (0, serving)

    consul.kill()
    assert (call(app, "down"), seen()) == ((502, 404), down)
    consul = start_consul()  # It remembers nothing.
    wait_for(lambda: call(app, "down") == (200, 404), "the order to be confirmed")
    assert (call(app, "on"), seen()) == ((200, 200), serving)

    app.end()
    wait_for(lambda: seen() == down, "the end to begin")
    assert (call(app, "on"), call(app, "down")) == ((409, 404), (200, 404))
    assert TOKEN[:-1] not in app.log and "cannot serve" not in app.log


def test_the_jar_that_users_download_has_the_notice_of_the_library_in_it():
    with ZipFile(built_jar()) as jar:
        assert b"INRIA" in jar.read("META-INF/LICENSE-ASM.txt")


@pytest.fixture
def plain(run):
    """Start Tomcat with no Spring, as on a VM. It answers any path with "plain"."""

    def start(**env):
        port, home = free_port(), run.new_directory()
        command = spring.app("Plain", "tomcat").command(f"-javaagent:{built_jar()}")
        return spring.ready(run([*command, port], port, directory=home, env=env, cwd=home), "/")

    return start


@pytest.mark.parametrize("kind", ["drain", "agent"])
def test_loopback_needs_the_token_too_and_with_none_the_paths_are_the_apps(sample, plain, kind):  # noqa: F811
    def start(token):
        env = {"K8S_GRACE_TOKEN": token}
        return plain(**env) if kind == "agent" else sample(token=None, env=env)

    guarded = start(TOKEN)
    assert [call(guarded, "down", headers) for headers in ({}, BEARER)] == [(401, 200), (200, 404)]
    off = start("")
    for route in "on", "down":
        answer = fetch(off.port, f"/ops/v1/{route}", headers={"Authorization": "Bearer "})
        assert answer == fetch(off.port, "/elsewhere")


def test_the_agent_answers_over_http2_and_down_retires_such_a_connection(plain):
    app = plain(K8S_GRACE_TOKEN=TOKEN)
    connection = Connection(socket.create_connection(("127.0.0.1", app.port)))
    headers, body = connection.get("/ops/v1/down", [("authorization", f"Bearer {TOKEN}")]).result()
    assert (headers[":status"], json.loads(body)["url_code"]) == ("200", "404")
    assert connection.told_to_go.wait(60)
    assert spring.agent_lines(app) == ["down: out of service until /ops/v1/on is called"]


def test_the_agent_names_each_bad_variable_and_leaves_the_app_as_it_was(plain, tmp_path):
    bad = {"TOKEN": "sécret", "TRUST_LOOPBACK": "1", "WAIT_FOR_ON": "true", "WARM_UP_BOUND": "1m"}
    env = {f"K8S_GRACE_{name}": value for name, value in bad.items()}
    app = plain(**env, K8S_GRACE_AGENT_DIR=tmp_path)
    assert [line.partition(" is ignored: ")[0] for line in spring.agent_lines(app)] == list(env)
    assert fetch(app.port, "/ops/v1/check") == (200, "plain") and "cret" not in app.log


BOTH = """class Both { public static void main(String[] a) throws Exception {
    Runtime.getRuntime().addShutdownHook(new Thread(() -> {
        while (true) java.util.concurrent.locks.LockSupport.park(); }));
    new Thread(() -> sample.DubboProvider.main(a)).start();
    sample.Plain.main(a); } }"""


@pytest.mark.matrix
def test_the_agent_takes_dubbo_out_and_in_until_sigterm(request, run, tmp_path):
    path = f"{spring.dubbo_provider().directory}/*:{spring.app('Plain', 'tomcat').directory}/*"
    options = [*spring.QUICK, f"-javaagent:{built_jar()}", f"-Duser.home={tmp_path}", "-cp", path]
    request.getfixturevalue("own_network")  # No setting keeps Dubbo on loopback.
    observer, registry = request.getfixturevalue("zookeeper")
    (tmp_path / "Both.java").write_text(BOTH)
    port, env = free_port(), {"K8S_GRACE_TOKEN": TOKEN, "ZOOKEEPER": registry["hosts"]}
    command = [spring.jdk("java"), *options, "Both.java", port]
    app = run(command, port, env=env | {"PORT": 20880}, cwd=tmp_path)

    def wait_entries(count):  # One for its interface, and one for the application.
        wait_for(lambda: str([*ephemeral_nodes(observer)]).count("20880") == count, "entries", 240)

    wait_entries(2)
    assert call(app, "down") == (200, 404)
    wait_entries(0)
    assert call(app, "on") == (200, 200)
    wait_entries(2)
    app.signal()
    app.wait_status(404)
    assert call(app, "on") == (409, 404)
