"""Ways to start an app. Each runs with a sleep and with `auto`, and must come out alike."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import runtimes
from support.kubelet import Pod, later
from support.programs import need, unavailable

NODE_APP = """
const facts = () => JSON.stringify({
  heap: require("v8").getHeapStatistics().heap_size_limit,
  options: process.env.NODE_OPTIONS,
  copy: process.env.COPY,
  jemalloc: require("fs").readFileSync("/proc/self/maps", "utf8").includes("jemalloc"),
  name: require("fs").readFileSync("/proc/self/comm", "utf8"),
});
if (process.argv[2] === "child") process.stdout.write(facts());
else {
  const child = require("child_process").execFileSync(process.execPath, [__filename, "child"]);
  require("http").createServer((_, reply) => reply.end(`[${facts()}, ${child}]`))
    .listen(process.env.PORT, "127.0.0.1");
}
"""
PYTHON_APP = """
import json, os, subprocess, sys
home = lambda text: text.replace(os.environ["HOME"], "~")
facts = home(json.dumps({
    "path": sys.path, "variable": os.environ.get("PYTHONPATH"),
    "jemalloc": "jemalloc" in open("/proc/self/maps").read(),
}))
if __name__ == "__main__":
    print(facts)
else:
    child = subprocess.check_output([sys.executable, __file__], text=True)

async def app(scope, receive, send):
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": f"[{facts}, {child}]".encode()})
"""
HEAP = "--max-old-space-size=200"
JEMALLOC = "libjemalloc.so.2"  # by its bare name, which only the dynamic loader can resolve
NODE = "exec node main.js"
UVICORN = f"exec {sys.executable} -m uvicorn main:app --host 127.0.0.1 --port $PORT"
RAILS_WAY = f'if [ -z "${{LD_PRELOAD+x}}" ]; then export LD_PRELOAD={JEMALLOC}; fi; '


def start_up(script, agent=True, has=(), matrix=False, shell="sh", **pod):
    """`agent` is whether one must answer, and `has` what the app and its child must both see."""
    return pytest.param(script, agent, dict(has), shell, pod, marks=[pytest.mark.matrix] * matrix)


START_UPS = {
    "the image sets PYTHONPATH and preloads jemalloc": start_up(
        UVICORN,
        has={"variable": "~/src", "jemalloc": True},
        image_env={"PYTHONPATH": "@HOME/src", "LD_PRELOAD": JEMALLOC},
    ),
    "the image sets NODE_OPTIONS, and envFrom two libraries": start_up(
        NODE,
        has={"options": HEAP, "jemalloc": True},
        image_env={"NODE_OPTIONS": HEAP},
        env_from={"LD_PRELOAD": f"libm.so.6 {JEMALLOC}"},
    ),
    "a script has a default for PYTHONPATH": start_up(
        'export PYTHONPATH="${PYTHONPATH:-$HOME/src}"; ' + UVICORN,
        has={"variable": "~/src"},
        matrix=True,
    ),
    "a script overwrites NODE_OPTIONS, and extends LD_PRELOAD": start_up(
        f'export NODE_OPTIONS={HEAP} LD_PRELOAD="${{LD_PRELOAD:+$LD_PRELOAD:}}{JEMALLOC}"; {NODE}',
        has={"options": HEAP, "jemalloc": True},
        shell="bash",
    ),
    "the Pod's own variables replace the image's, and are referred to": start_up(
        NODE,
        has={"copy": "--no-warnings libm.so.6", "jemalloc": False},
        image_env={"LD_PRELOAD": JEMALLOC},
        env={
            "NODE_OPTIONS": "--no-warnings",
            "LD_PRELOAD": "libm.so.6",
            "COPY": "$(NODE_OPTIONS) $(LD_PRELOAD)",
        },
        matrix=True,
    ),
    "a script overwrites LD_PRELOAD": start_up(
        f"export LD_PRELOAD={JEMALLOC}; {NODE}", False, {"jemalloc": True}, matrix=True
    ),
    "a script sets LD_PRELOAD if it is unset": start_up(
        RAILS_WAY + NODE, False, {"jemalloc": True}, shell="bash"
    ),
    "a script has a default for the LD_PRELOAD that the image sets": start_up(
        'export LD_PRELOAD="${LD_PRELOAD:-libm.so.6}"; ' + NODE,
        False,
        {"jemalloc": True},
        image_env={"LD_PRELOAD": JEMALLOC},
        matrix=True,
    ),
    "a file sets NODE_OPTIONS": start_up(
        f"echo NODE_OPTIONS={HEAP} > .env; exec node --env-file=.env main.js", False, matrix=True
    ),
}


@pytest.mark.parametrize(
    ("script", "agent", "has", "shell", "fields"), START_UPS.values(), ids=START_UPS
)
def test_the_app_and_its_child_see_what_they_see_with_a_sleep(script, agent, has, shell, fields):
    if not list(Path("/usr/lib").glob(f"*/{JEMALLOC}")):
        unavailable("needs jemalloc: apt-get install libjemalloc2")
    files = {"main.js": NODE_APP, "src/main.py": PYTHON_APP, "start": f"#!/bin/{shell}\n{script}"}
    with ExitStack() as stack:
        pods = [Pod(["./start"], x, files=files, **fields) for x in (None, "auto")]
        for pod in pods:
            (pod.home / "start").chmod(0o755)
        for started in [later(lambda pod=pod: stack.enter_context(pod)) for pod in pods]:
            started.result()
        with_a_sleep, with_auto = (json.loads(pod.get().text) for pod in pods)
        assert with_auto == with_a_sleep
        assert all(has.items() <= facts.items() for facts in with_auto)
        if agent:
            assert pods[1].retires()
        else:
            pods[1].delete()
            pods[1].wait_log("no agent answered")
            assert ("LD_PRELOAD" in pods[1].lines[-1]) == ("LD_PRELOAD" in script)


def test_the_pods_status_names_the_runtime_that_was_found():
    with Pod(["node", "main.js"], "auto", files={"main.js": NODE_APP}) as pod:
        version = subprocess.check_output(["node", "--version"], text=True).strip("v\n")
        found = f"k8s-grace: container=web runtime=node version={version} agent=ready\n"
        assert pod.messages["k8s-grace-inspect-web"] == found


@pytest.mark.parametrize(
    ("version", "flag"),
    [
        (None, "--experimental-permission"),
        pytest.param("26", "--permission", marks=pytest.mark.matrix),
    ],
)
def test_under_nodes_permission_flags_the_agent_stands_aside_and_says_why(version, flag):
    node = runtimes.node(version or "20")
    app = 'require("http").createServer((_, r) => r.end()).listen(process.env.PORT, "127.0.0.1")'
    flags = [flag, *["--allow-net"] * bool(version)]
    with Pod([node, *flags, "-e", app], "auto") as pod:
        assert pod.get().status == 200
        assert (
            "agent=aside reason=\"Node's permission flags" in pod.messages["k8s-grace-inspect-web"]
        )
        pod.delete()
        pod.wait_until(lambda: "agent=aside" in pod.messages["web"], "the hook's message")
        assert sum(line.startswith("the agent is off") for line in pod.lines) == 1


def test_a_container_with_no_runtime_gets_its_delay_and_no_line():
    server = f"{need('busybox')} httpd -f -p 127.0.0.1:@PORT"
    with Pod(["sh", "-c", f"trap exit TERM; {server} & wait"], "auto") as pod:
        assert pod.delete().result().hook >= 2
        assert pod.messages["web"].startswith("k8s-grace: runtime=none waited=")
        assert [line for line in pod.lines if not line.startswith("container=")] == []
