import shutil
from pathlib import Path

import pytest

from drain.conftest import _no_settings_from_outside, nginx, run  # noqa: F401
from support.programs import free_port

APPS = Path(__file__).with_name("apps")


@pytest.fixture
def home(run):  # noqa: F811
    """The server's working directory, with the apps in it."""
    return Path(shutil.copytree(APPS, run.new_directory(), dirs_exist_ok=True))


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def start(run, home, port):  # noqa: F811
    def start(*command, **env):
        env = {"HOME": home, "XDG_RUNTIME_DIR": home, "PORT": port, **env}
        return run(command, port, directory=home, env=env, cwd=home)

    return start
