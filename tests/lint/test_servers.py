"""What the rules, the fix and the webhook make of the table of servers."""

import pytest

from k8s_grace_engine.servers import read_shutdown
from k8s_grace_lint.manual import servers_table
from support import ROOT
from support.manifests import GRACE, admit, container, deployment, pod, service, sh, sleep
from support.scenes import findings_by_scene, other, variables

CASES = ROOT / "tests/cases/servers"
DRAIN, CUTS = "warning short-drain", "warning cuts-requests"
EXPECTED = {
    "database-probe": (["error missing-readiness-probe"], "tcpSocket on port 5432"),
    "fractional-delay": ([DRAIN], "to 110"),
    "npm-start": ([CUTS], "k8s-grace/agent: node"),
    "php-fpm-stops-first": (["warning sidecar-stops-first"], "at least 20 s in the hook of php"),
    "sidekiq-timeout": ([DRAIN], "to 305"),
    "sourced-script": (["warning shell-swallows-sigterm"], "put exec"),
    "spring-immediate": ([CUTS], "server.shutdown=graceful"),
    "strategy-in-the-pod": (["warning invalid-field", "error missing-prestop"], "beside template"),
    "timeout-in-a-configmap": ([DRAIN], "to 135"),
    "traefik-timeouts": ([DRAIN], "to 125"),
}


@pytest.mark.parametrize("case", sorted(CASES.iterdir()), ids=lambda path: path.stem)
def test_case_and_its_fix(case, project):
    expected, words = EXPECTED[case.stem]
    found = project.write({"case.yaml": case.read_text()}).report().json["findings"]
    assert ["{severity} {rule}".format(**finding) for finding in found] == expected
    assert words in found[0]["help"]
    if expected == [DRAIN]:
        assert project.report("--fix").rules == []
        assert project.read("case.yaml").count("preStop") == case.read_text().count("preStop")


def web(*command, grace=45, annotations=None, others=(), **fields):
    app = container(**{"command": list(command) or None, "lifecycle": sleep(10), **fields})
    return deployment(app, *others, annotations=annotations, **{GRACE: grace})


def config_map(**data):
    return other("v1", "ConfigMap") | {"data": data}


NGINX = container("nginx", image="nginx:1", ports=[{"containerPort": 80}], lifecycle=sleep(20))
JOBS = container("jobs", command=["sidekiq", "-t", "90"], ports=None, readinessProbe=None)
BY_KEY = {
    "name": "GUNICORN_CMD_ARGS",
    "valueFrom": {"configMapKeyRef": {"name": "web", "key": "a"}},
}
SLOW = "--graceful-timeout 90"
SCENES = {
    "uWSGI": (["cuts-requests"], [web("uwsgi", "--die-on-term", "--http", ":8080")]),
    "uWSGI with a file": ([], [web("uwsgi", "--ini", "app.ini")]),
    "Envoy": (["cuts-requests"], [web(image="envoyproxy/envoy:v1.40")]),
    "Envoy that is told": ([], [web("envoy", lifecycle=sh("curl -d x :9901/fail; sleep 10"))]),
    "yarn behind tini": (["cuts-requests"], [web("tini", "--", "yarn", "start")]),
    "npm on Alpine": ([], [web("npm", "start", image="node:22-alpine")]),
    "npm with the agent": ([], [web("npm", "start", annotations={"k8s-grace/agent": "node"})]),
    "npm before the server": ([], [web("sh", "-c", "npm run migrate && exec node a.js")]),
    "pm2": (["cuts-requests"], [web("pm2-runtime", "app.js")]),
    "a slow pm2": (
        ["short-drain"],
        [web("pm2-runtime", "a.js", env=variables(PM2_KILL_TIMEOUT="60000"))],
    ),
    "a ConfigMap's key": (["short-drain"], [web("gunicorn", env=[BY_KEY]), config_map(a=SLOW)]),
    "env over envFrom": (
        [],
        [
            web(
                "gunicorn",
                envFrom=[{"configMapRef": {"name": "web"}}],
                env=variables(GUNICORN_CMD_ARGS=""),
            ),
            config_map(GUNICORN_CMD_ARGS=SLOW),
        ],
    ),
    "a worker beside the app": (["short-drain"], [web(others=[JOBS])]),
    "an app behind nginx": (["sidecar-stops-first"], [web(others=[NGINX])]),
    "an app beside nginx": ([], [web(others=[NGINX]), service()]),
    "a script that is sourced last": ([], [web("sh", "-c", "./migrate; . ./start.sh")]),
}


def test_scenes():
    found = findings_by_scene({title: objects for title, (_, objects) in SCENES.items()})
    rules = {title: [finding["rule"] for finding in found[title]] for title in SCENES}
    assert rules == {title: expected for title, (expected, _) in SCENES.items()}


WAITS = "--entryPoints.web.transport.lifeCycle.requestAcceptGraceTimeout=40s"


@pytest.mark.parametrize(
    ("command", "labels", "sleeps", "grace"),
    [
        (["celery", "worker"], None, {}, 30),
        (["celery", "worker"], {"k8s-grace/inject": "true"}, {"web": 10}, 40),
        (["sidekiq", "-t", "120"], None, {}, 125),
        (["sidekiq", "-t", "900"], None, {}, 30),
        (["gunicorn", "--graceful-timeout=60"], None, {"web": 10}, 75),
        (["traefik", WAITS], None, {}, 60),
    ],
)
def test_the_webhook_reads_the_same_table(command, labels, sleeps, grace):
    admitted = admit(pod(container(command=command), labels=labels))
    assert (admitted.sleeps, admitted.grace) == (sleeps, grace)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("bundle exec puma -C config/puma.rb", "Puma"),
        ("python3 -m uvicorn shop:app", "uvicorn"),
        ("/usr/sbin/php-fpm8.2 -F", "php-fpm"),
        ("python manage.py runserver --name gunicorn", None),
        ("celery -A worker beat", None),
        ("npm ci", None),
    ],
)
def test_a_server_is_known_by_its_program(line, name):
    server = read_shutdown("shop/web", line.split(), (), {}).server
    assert (server and server.name) == name


def test_the_manuals_table_is_current():
    assert (ROOT / "docs/servers.md").read_text().endswith(servers_table())
