"""The rows of Node's launchers, each as PID 1, before an app that would finish its requests."""

import json
import subprocess
from pathlib import Path

import pytest

from k8s_grace_engine.servers import read_shutdown
from servers.stopping import stop_during
from support.programs import need, unavailable
from support.runtimes import QUIET_NODE, node_project

pytestmark = pytest.mark.matrix
AS_PID_1 = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]


@pytest.fixture
def finishes(start, home):
    if subprocess.run([*AS_PID_1, "true"], capture_output=True).returncode:
        unavailable("needs user and PID namespaces")
    programs = node_project(Path(__file__).with_name("launchers")) / "node_modules/.bin"
    package = {"name": "app", "private": True, "scripts": {"start": "node app.js"}}
    (home / "package.json").write_text(json.dumps(package))

    def finishes(program, *arguments, **env):
        env |= QUIET_NODE | {"PM2_DISCRETE_MODE": "true", "YARN_DISABLE_SELF_UPDATE_CHECK": "1"}
        path = need("node", "nodejs") if program == "node" else programs / program
        server = start(*AS_PID_1, path, *arguments, **env)
        children = Path(f"/proc/{server.pid}/task/{server.pid}/children")
        return stop_during(server, 4, pid=lambda: int(children.read_text())).finished

    return finishes


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("node app.js", True),
        ("npm start", False),
        ("pnpm start", False),
        ("yarn start", False),
        ("pm2-runtime app.js", False),
        ("pm2-runtime --kill-timeout 15000 app.js", False),
        ("pm2 start --no-daemon --kill-timeout 15000 app.js", True),
    ],
)
def test_the_table_knows_which_let_a_request_finish(finishes, command, expected):
    assert finishes(*command.split()) == expected
    assert (not read_shutdown("node:22", command.split(), (), {}).cuts) == expected


def test_pm2_waits_for_as_long_as_its_variable_says(finishes):
    env = {"PM2_KILL_TIMEOUT": "15000"}
    assert finishes("pm2-runtime", "app.js", **env)
    assert read_shutdown("", ["pm2-runtime", "app.js"], (), env).needs == 15


@pytest.mark.parametrize("program", ["npm", "pnpm"])
def test_under_busybox_the_signal_reaches_the_app(finishes, home, program):
    (home / "sh").symlink_to(need("busybox"))
    assert finishes(program, "start", npm_config_script_shell=home / "sh")
    assert not read_shutdown("node:22-alpine", [program, "start"], (), {}).cuts
