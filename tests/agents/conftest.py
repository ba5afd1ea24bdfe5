from contextlib import ExitStack

import pytest

from agents.samples import Pod
from drain.conftest import _no_settings_from_outside, run  # noqa: F401


@pytest.fixture
def leave(run):  # noqa: F811
    """Start the hook, as the kubelet does when it stops a container."""

    def leave(volume, delay=1, drain=30, **env):
        return run(volume.hook_command(delay, drain), env=volume.env | env)

    return leave


@pytest.fixture
def new_pod(run):  # noqa: F811
    with ExitStack() as resources:
        yield lambda runtime: Pod(run, runtime, resources)
