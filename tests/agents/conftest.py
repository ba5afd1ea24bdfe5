import pytest

from drain.conftest import _no_settings_from_outside, run  # noqa: F401


@pytest.fixture
def leave(run):  # noqa: F811
    """Start the hook, as the kubelet does when it stops a container."""

    def leave(volume, delay=1, drain=30, **env):
        return run(volume.hook_command(delay, drain), env=volume.env | env)

    return leave
