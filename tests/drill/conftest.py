import json
import signal

import pytest

from drill.servers import FakeApi, kubeconfig, serving
from k8s_grace_drill.cli import main

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@pytest.fixture(autouse=True)
def no_cluster_of_the_user(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture
def api(tmp_path):
    fake = FakeApi()
    with serving(fake) as server:
        fake.url, fake.requests = server.url, server.requests
        (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig(server.url)))
        yield fake
        fake.closed.set()
        fake.may_finish.set()


@pytest.fixture
def app():
    with serving() as server:
        yield server


@pytest.fixture
def drill(capsys):
    """Run the command in this process. Gives its status, output and errors."""

    def run(*arguments):
        handlers = {number: signal.getsignal(number) for number in STOPS}
        try:
            status = main([*map(str, arguments)])
        except SystemExit as stop:
            status = stop.code
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        return status, *capsys.readouterr()

    return run
