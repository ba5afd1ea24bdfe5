"""The rows of the servers that run an app, against the real programs."""

import signal

import pytest

from k8s_grace_engine.servers import read_shutdown
from servers.stopping import BRIEF, ENDLESS, row, stop_during
from support import spring
from support.programs import free_port, need, ours, wait_for

pytestmark = pytest.mark.matrix


def refuses(server):
    return lambda: wait_for(lambda: server.status("/0") is None, "a refusal")


@pytest.mark.parametrize("mode", ["graceful", "immediate"])
def test_spring_boot(run, mode):
    env = {"SERVER_SHUTDOWN": mode, "SPRING_LIFECYCLE_TIMEOUT_PER_SHUTDOWN_PHASE": "20s"}
    server = spring.ready(spring.launch(run, spring.service(), env=env))
    connection, gate = spring.hold(server)
    server.signal()
    shutdown = read_shutdown("", server.popen.args, (), env)
    if mode == "graceful":
        server.wait_log("Commencing graceful shutdown")
        gate.touch()
        assert spring.answer(connection)[0] == 200
        assert (shutdown.cuts, shutdown.needs) == ("", 20)
    else:
        with pytest.raises(ConnectionError):
            spring.answer(connection)
        assert shutdown.cuts


@pytest.fixture
def gunicorn(start, port):
    command = [ours("gunicorn"), "--bind", f"127.0.0.1:{port}", "app:wsgi"]
    return lambda *flags, **env: start(*command, *flags, **env)


def test_gunicorn_finishes_and_its_flag_wins_over_its_variable(gunicorn):
    env = {"GUNICORN_CMD_ARGS": "--graceful-timeout 1"}
    server = gunicorn("--graceful-timeout", "20", **env)
    assert stop_during(server, 2).finished
    assert row(server, **env).needs == 20


def test_gunicorn_cuts_at_its_timeout(gunicorn):
    env = {"GUNICORN_CMD_ARGS": "--graceful-timeout 1"}
    server = gunicorn(**env)
    finished, after = stop_during(server, ENDLESS)
    assert not finished
    assert after >= row(server, **env).needs == 1


@pytest.fixture
def uvicorn(start, port):
    command = [ours("uvicorn"), "--port", str(port), "--lifespan", "off", "app:asgi"]
    return lambda *flags, **env: start(*command, *flags, **env)


def test_uvicorn_refuses_at_once_and_finishes(uvicorn):
    server = uvicorn()
    assert stop_during(server, BRIEF, meanwhile=refuses(server)).finished
    assert row(server)[1:] == (0, None, "")


def test_uvicorn_waits_and_then_cuts_at_its_timeout(uvicorn):
    env = {"UVICORN_TIMEOUT_LAME_DUCK": "2"}
    server = uvicorn("--timeout-graceful-shutdown", "1", **env)
    statuses = []
    finished, after = stop_during(
        server, ENDLESS, meanwhile=lambda: statuses.append(server.status("/0.3"))
    )
    shutdown = row(server, **env)
    assert (statuses, finished) == ([200], False)
    assert after >= shutdown.waits + shutdown.needs == 3


@pytest.mark.parametrize(("limit", "seconds"), [(":forever", BRIEF), ("0", ENDLESS)])
def test_puma_finishes_unless_it_has_a_limit(start, home, port, limit, seconds):
    (home / "puma.rb").write_text(f"force_shutdown_after {limit}")
    server = start(need("puma"), "--config", "puma.rb", "--bind", f"tcp://127.0.0.1:{port}")
    assert stop_during(server, seconds).finished == (seconds == BRIEF)
    assert row(server).server.name == "Puma"


@pytest.mark.parametrize(
    ("number", "timeout", "finishes"),
    [(signal.SIGTERM, 20, False), (signal.SIGQUIT, 0, False), (signal.SIGQUIT, 20, True)],
)
def test_php_fpm_needs_sigquit_and_a_timeout(start, nginx, home, number, timeout, finishes):
    backend, front = free_port(), free_port()
    (home / "fpm.conf").write_text(
        f"[global]\nerror_log = {home}/fpm.log\nprocess_control_timeout = {timeout}\n"
        f"[www]\nlisten = 127.0.0.1:{backend}\npm = static\npm.max_children = 1\n"
    )
    program = need("php-fpm8.2", "php8.2-fpm")
    fpm = start(program, "-n", "--nodaemonize", "--allow-to-run-as-root", "-y", home / "fpm.conf")
    proxy = nginx(
        f"server {{ listen 127.0.0.1:{front}; location / {{ fastcgi_pass 127.0.0.1:{backend}; "
        f"fastcgi_param SCRIPT_FILENAME {home}/app.php; fastcgi_param REQUEST_METHOD GET; "
        "fastcgi_param REQUEST_URI $request_uri; } }",
        front,
    )
    proxy.directory = home
    outcome = stop_during(proxy, 2 if finishes else ENDLESS, number, pid=lambda: fpm.pid)
    assert outcome.finished == finishes
    assert row(fpm).server.name == "php-fpm"


GRACEFULLY = ["--hook-master-start", "unix_signal:15 gracefully_kill_them_all"]


@pytest.mark.parametrize(
    ("flags", "seconds"),
    [
        ([], ENDLESS),
        (["--die-on-term"], ENDLESS),
        (GRACEFULLY, 2),
        ([*GRACEFULLY, "--worker-reload-mercy", "1"], ENDLESS),
    ],
)
def test_uwsgi_finishes_only_with_its_hook(start, port, flags, seconds):
    command = [need("uwsgi", "uwsgi-plugin-python3"), "--plugin", "python3", "--master"]
    server = start(*command, "--http-socket", f"127.0.0.1:{port}", "--module", "app:wsgi", *flags)
    finished, after = stop_during(server, seconds)
    assert finished == (flags == GRACEFULLY)
    assert bool(row(server).cuts) == (GRACEFULLY[0] not in flags)
    assert after >= row(server).needs == ("1" in flags)
