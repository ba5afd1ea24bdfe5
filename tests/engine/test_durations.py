"""Each program that reads a duration, against the same examples."""

import math
import re
import subprocess

import pytest

from drain.processes import EXAMPLES, environment
from k8s_grace_drain import _settings
from k8s_grace_drill.flags import _number
from k8s_grace_engine.base.settings import duration
from support.agents import built
from support.chart import helm_template
from support.durations import REFUSED, SECONDS
from support.programs import CACHE, need, wait_for

EXPECTED = {**SECONDS, **dict.fromkeys(REFUSED)}


def readings(read):
    found = {}
    for text in EXPECTED:
        try:
            found[text] = round(read(text), 6)
        except ValueError:
            found[text] = None
    return found


def announced(text):
    if not (match := re.search(r"serving on for (\S+) s", text)):
        raise ValueError(text)
    return float(match[1])


@pytest.mark.parametrize("variable", ["K8S_GRACE_DELAY", "K8S_GRACE_PLANNED_DELAY"])
def test_drain_and_the_ops_command(monkeypatch, variable):
    def read(text):
        monkeypatch.setenv(variable, text)
        return _settings.duration("delay", None, 99)

    assert readings(read) == EXPECTED


def test_the_engine_rounds_up():
    assert readings(duration) == {text: x and math.ceil(x) for text, x in EXPECTED.items()}


def test_the_drills_flags_which_take_any_other_number_too():
    assert {text: round(_number(0, 999)(text), 6) for text in SECONDS} == SECONDS


def test_the_chart():
    texts = [text for text in EXPECTED if text == text.strip()]
    taken = [x for x in texts if not helm_template("--set-literal", f"delay={x}").returncode]
    assert taken == [text for text in texts if text in SECONDS]


def test_the_agents_hook(tmp_path):
    def read(text):
        order = tmp_path / "order"
        order.unlink(missing_ok=True)
        env = environment(K8S_GRACE_DELAY=text, K8S_GRACE_AGENT_DIR=tmp_path)
        command = [built("hook") / "hook", "leave", "--delay=99"]
        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as hook:
            wait_for(order.exists, "an order")
            hook.kill()
            refused = "K8S_GRACE_DELAY cannot be" in hook.stderr.read()
        return announced("" if refused else order.read_text())

    assert readings(read) == EXPECTED


@pytest.mark.parametrize("language", ["go", "node"])
def test_the_recipes(language, tmp_path):
    if language == "go":
        command, source = [tmp_path / "server"], EXAMPLES / "recipes/go/main.go"
        build = [need("go", "golang-go"), "build", "-o", *command, source]
        subprocess.run(build, check=True, env=environment(GOCACHE=CACHE / "go-build"))
    else:
        command = [need("node", "nodejs"), EXAMPLES / "recipes/node/server.js"]

    def read(text, variable="K8S_GRACE_DELAY"):
        variables = {"K8S_GRACE_PLANNED_DELAY": 99, variable: text}
        env = environment(HOST="127.0.0.1", PORT=0, **variables)
        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as server:
            first = server.stderr.readline()
            server.kill()
        return announced(first)

    assert readings(read) == EXPECTED
    assert read("3", "K8S_GRACE_PLANNED_DELAY") == 3
