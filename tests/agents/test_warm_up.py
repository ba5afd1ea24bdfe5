"""The warm-up, run as its startup probe against an app that keeps a list of what it is sent."""

import json
import re
import subprocess
import sys
import time

import pytest

from support.agents import built
from support.kubelet import Pod
from support.programs import free_port

APP = """
import collections, http.server, json, os, time
seen, began = collections.Counter(), time.monotonic()
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, wbufsize = "HTTP/1.1", -1
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        status = {"/moved": 302, "/broken": 500}.get(self.path, 200)
        age = time.monotonic() - began
        status = 502 if age < 0.8 else 503 if age < 1.1 else status
        if status not in (502, 503) and self.path != "/seen":
            seen[" ".join([self.command, self.path, self.headers["User-Agent"], body]).strip()] += 1
        text = json.dumps(seen).encode()
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", len(text))
        self.end_headers()
        self.wfile.write(text)
    do_GET = do_POST = answer
    def log_message(self, *_): pass
time.sleep(0.5)
http.server.ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def warmed(text, **fields):
    settings = {"warm-up": text, "warm-up-limit": 120}
    return Pod([sys.executable, "-c", APP], "python", settings=settings, container=fields)


def test_it_waits_for_the_app_sends_each_request_200_times_and_names_failures():
    with warmed('POST /quote {"a": "$(HOME)"}\n/moved\n/broken') as pod:
        seen = json.loads(pod.get("/seen").text)
        assert seen.keys() == {
            'POST /quote k8s-grace/warm-up {"a": "$(HOME)"}',
            "GET /moved k8s-grace/warm-up",
            "GET /broken k8s-grace/warm-up",
        }
        assert min(seen.values()) >= 200
        (line,) = pod.lines
        assert re.match(r"warm-up: settled after .*; POST /quote was .* first in .* last in", line)
        assert re.findall(r"status (\d+)", line) == ["302", "500"]
        started = pod.exec(["cut", "-d", " ", "-f22", "/proc/1/stat"]).stdout.strip()
        assert pod.path("/k8s-grace/state/web/warmed").read_text() == started


def run(plan, *command):
    words = [built("hook") / "warm-up", json.dumps({"patience": 0.3, "limit": 1} | plan), *command]
    return subprocess.run(words, capture_output=True, text=True)


def test_it_passes_though_the_app_never_answers():
    ran = run({"requests": [{"method": "GET", "scheme": "http", "port": free_port(), "path": "/"}]})
    assert ran.returncode == 0 and "gave up" in ran.stderr


def test_it_stops_when_the_hook_gives_an_order(tmp_path):
    request = {"method": "GET", "scheme": "http", "port": free_port(), "path": "/"}
    plan = json.dumps({"requests": [request], "patience": 20, "limit": 1})
    env = {"K8S_GRACE_AGENT_DIR": tmp_path}
    with subprocess.Popen(
        [built("hook") / "warm-up", plan], env=env, stderr=subprocess.PIPE
    ) as ran:
        while ran.poll() is None:
            (tmp_path / "order").write_text(f"leaving 9 {time.monotonic_ns()} leaving\n")
            time.sleep(0.05)
        assert ran.returncode == 0 and b"stopped with its container" in ran.stderr.read()


@pytest.mark.parametrize(
    ("command", "status"), [(["true"], 0), (["false"], 1), (["sleep", "60"], 1), ([], 1)]
)
def test_the_containers_own_startup_probe_still_decides(command, status):
    ran = run({"own": {"timeout": 1, "port": free_port()}}, *command)
    assert (ran.returncode, "warm-up:" in ran.stderr) == (status, not status)


def test_it_ends_at_its_limit_once_the_own_probe_has_passed():
    with Pod([sys.executable, "-c", APP]) as pod:
        own = {"timeout": 30, "scheme": "HTTP", "port": pod.port}
        pod.wait_until(lambda: pod.get("/seen").status == 200, "an answer")
        assert run({"own": own | {"path": "/broken"}}).returncode == 1
        request = {"method": "GET", "scheme": "http", "port": pod.port, "path": "/"}
        ran = run(
            {"own": own | {"path": "/moved"}, "requests": [request], "patience": 30, "limit": 0.001}
        )
        assert ran.returncode == 0 and "reached its limit" in ran.stderr
