"""A release on a VM, with the configurations in examples/ops."""

import os
import re
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from drain.processes import EXAMPLES, TOKEN, Load, ops
from support.programs import free_port, need, wait_for


def start_haproxy(run, one, two):
    port, directory = free_port(), run.new_directory()
    config = (EXAMPLES / "ops/haproxy.cfg").read_text()
    for old, new in {
        ":8080\n": f":{port}\n",
        ":8001\n": f":{one.port}\n",
        ":8002\n": f":{two.port}\n",
        "inter 1s": "inter 200ms",
        # With no retries, HAProxy cannot hide a failure. A busy machine may be slow to check.
        "mode http": "mode http\n    retries 0\n    timeout check 5s",
    }.items():
        assert old in config
        config = config.replace(old, new)
    (directory / "haproxy.cfg").write_text(config)
    command = [need("haproxy"), "-db", "-n", "200", "-f", directory / "haproxy.cfg"]
    return run(command, port, directory=directory).wait_status(403)


def start_tengine(nginx, program, one, two):
    port = free_port()
    config = (EXAMPLES / "ops/nginx.conf").read_text()
    for old, new in {
        ":8080;": f":{port};",
        ":8001;": f":{one.port} max_fails=0;",  # Only the check may take an instance out.
        ":8002;": f":{two.port} max_fails=0;",
        "interval=1000": "interval=200",
        "timeout=1000": "timeout=5000",
        "proxy_http_version": "proxy_next_upstream off; proxy_http_version",
    }.items():
        assert old in config
        config = config.replace(old, new)
    return nginx(config, port, program).wait_status(200, "/work")


@pytest.fixture(params=["haproxy", "tengine"])
def start_proxy(request, run, nginx):
    if request.param == "haproxy":
        return partial(start_haproxy, run)
    if not (program := os.environ.get("K8S_GRACE_TEST_TENGINE")):
        pytest.skip("needs K8S_GRACE_TEST_TENGINE to name an nginx with the check module")
    return partial(start_tengine, nginx, program)


@pytest.mark.parametrize("server", ["uvicorn", "workers"])
def test_a_release_behind_a_proxy_loses_no_request(start_proxy, sample, server):
    options = {"wait_for_on": True, "ready": False, "delay": 0}
    one, two = sample(server, **options), sample(server, **options)
    for app in (one, two):
        assert ops("up", app.wait_status(599).url, "--interval", 0.5).returncode == 0
    proxy = start_proxy(one, two)
    assert proxy.status("/ops/v1/down", TOKEN) == 403

    with Load(proxy.port) as load:

        def answered_by(app):
            return {str(pid) for pid in app.pids("startup")} & load.answers.keys()

        wait_for(lambda: answered_by(one) and answered_by(two), "both instances to answer")
        assert ops("down", one.url, "--wait", 2, "--pid", one.pid).returncode == 0
        assert one.popen.poll() is not None
        restarted = sample(server, port=one.port, **options).wait_status(599)
        load.wait_more(100)
        assert not answered_by(restarted)
        assert ops("up", restarted.url, "--interval", 0.5).returncode == 0
        wait_for(lambda: answered_by(restarted), "the restarted instance to answer")
    assert load.failures == []


def test_killing_an_instance_behind_the_same_proxy_does_lose_requests(start_proxy, sample):
    one, two = sample(), sample()
    with Load(start_proxy(one, two).port) as load:
        wait_for(lambda: len(load.answers) == 2, "both instances to answer")
        one.kill()
        load.wait_more(100)
    assert load.failures


def test_check_answers_the_request_that_nginxs_module_sends(sample):
    config = (EXAMPLES / "ops/nginx.conf").read_text()
    request = re.search(r'check_http_send "(.*)"', config)[1].replace(r"\r\n", "\r\n")
    app = sample()
    with socket.create_connection(("127.0.0.1", app.port), 30) as connection:
        connection.sendall(request.encode())
        assert connection.makefile("rb").read().split()[1] == b"200"


def test_stock_nginx_accepts_the_rest_of_its_example(nginx):
    config = (EXAMPLES / "ops/nginx.conf").read_text()
    port = free_port()
    config = re.sub(r"(?m)^ *check.*$", "", config).replace(":8080", f":{port}")
    nginx(config, port).wait_status(403, "/ops/v1/down")


def test_systemd_accepts_the_unit(tmp_path):
    unit = (EXAMPLES / "ops/payments@.service").read_text()
    path = tmp_path / "payments@8001.service"
    path.write_text(unit.replace("/opt/payments/venv/bin", str(Path(sys.executable).parent)))
    command = [need("systemd-analyze", "systemd"), "verify", path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "payments@" not in result.stderr
