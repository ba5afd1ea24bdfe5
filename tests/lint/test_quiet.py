"""No advice about traffic where nothing is served, and the same advice as ever where it is."""

import pytest

from support import ROOT
from support.lint import lint
from support.manifests import companion, container, deployment, pod, service, sleep
from support.scenes import findings_by_scene, other, text, variables

CASES = ROOT / "tests/cases/quiet"
EXPECTED = {
    "lone-portless-deployment": [
        "warning missing-prestop web",
        "warning missing-readiness-probe web",
    ],
    "worker-beside-services": ["error missing-prestop web"],
}


@pytest.mark.parametrize("case", sorted(CASES.iterdir()), ids=lambda path: path.stem)
def test_case_and_its_fix(case, project):
    expected = EXPECTED.get(case.stem, [])
    project.write({"case.yaml": case.read_text()})
    found = project.report("case.yaml").json["findings"]
    assert ["{severity} {rule} {name}".format(**finding) for finding in found] == expected
    project.lint("--fix", "case.yaml")
    assert project.read("case.yaml").count("preStop:") == bool(expected)
    assert (project.read("case.yaml") != case.read_text()) == bool(expected)


def app(*command, image="shop/app:1", name="app", **fields):
    return companion(name, image=image, command=list(command) or None, **fields)


def shell(script, **fields):
    return app("/bin/sh", "-c", script, **fields)


def port(number, name=None):
    return [{"containerPort": number} | ({"name": name} if name else {})]


def scraped(number):
    return {"prometheus.io/scrape": "true", "prometheus.io/port": str(number)}


def template(kind, *containers, group="example.com"):
    return other(f"{group}/v1", kind, roles=[{"template": {"spec": {"containers": containers}}}])


def daemon(*containers, **spec):
    return deployment(*containers, kind="DaemonSet", **spec)


ELECTED = ["--leader-elect"]
RBAC_PROXY = app(name="kube-rbac-proxy", ports=port(8443, "https"))
TO_HTTPS = {"name": "https", "port": 8443, "targetPort": "https"}
TO_HTTP = {"name": "http", "port": 80, "targetPort": "http"}
ANOTHERS = service(metadata={"name": "cart"}, selector={"app": "cart"})
HOST_PATH = [{"name": "logs", "hostPath": {"path": "/var/log"}}]
NACOS = variables(SPRING_CLOUD_NACOS_DISCOVERY_SERVER_ADDR="nacos:8848")
INGRESS = other("networking.k8s.io/v1", "Ingress", defaultBackend={"service": {"name": "web"}})
EXPORTER = app(image="shop/redis_exporter:1", ports=port(9121, "http"))
ONE = {"replicas": 1}

CONSUMER = {**deployment(), "metadata": {"name": "orders-consumer"}}
QUIET = {
    "a consumer with a port that no Service wants": [CONSUMER, ANOTHERS],
    "leader election": [deployment(app(args=["--enable-leader-election=true"]))],
    "leader election by variable": [deployment(app(env=variables(LEADER_ELECTION="true")))],
    "an operator's image": [deployment(app(image="shop/backup-operator:1"))],
    "a controller's unnamed port": [deployment(app(args=ELECTED, ports=port(8080)))],
    "a controller's scraped port": [
        deployment(app(args=ELECTED, ports=port(8080, "http")), annotations=scraped(8080))
    ],
    "a port that a flag gives to metrics": [
        deployment(app(args=["--metrics-bind-address=:8080"], ports=port(8080)))
    ],
    "a metrics proxy behind its Service": [
        deployment(app(args=ELECTED), RBAC_PROXY),
        service(TO_HTTPS),
    ],
    "a controller's metrics Service": [
        deployment(app(args=ELECTED)),
        service({"name": "https", "port": 8443}, metadata={"name": "web-metrics-service"}),
    ],
    "an exporter on an exporter's port": [deployment(EXPORTER), service(TO_HTTP)],
    "an exporter that its Service has scraped": [
        deployment(app(name="queue-exporter", ports=port(8080, "http"))),
        service(TO_HTTP, metadata={"annotations": scraped(8080)}),
    ],
    "two signs of scraping": [
        deployment(app(ports=port(8080, "http")), annotations=scraped(8080)),
        service(TO_HTTP | {"name": "metrics"}),
    ],
    "a log shipper on each node": [daemon(app(image="fluent/fluent-bit:3", ports=port(2020)))],
    "a daemon that reads its node": [daemon(app(ports=port(8125)), volumes=HOST_PATH)],
    "a daemon with a health port": [daemon(app(ports=port(9808, "healthz")), app(name="more"))],
    "Celery with the web app's port": [
        deployment(app("celery", "-A", "shop", "worker", ports=port(8080))),
        service(),
    ],
    "Celery beside a log shipper": [deployment(app("celery", "worker"), app(name="logs"))],
    "Celery's clock": [deployment(app("celery", "-A", "shop", "beat"))],
    "RQ": [deployment(shell("./migrate && exec rq worker high"))],
    "Dramatiq": [deployment(app("python", "-m", "dramatiq", "shop.tasks"))],
    "Laravel": [deployment(app("php", "/app/artisan", "queue:work"))],
    "a worker beside a server that waits": [
        deployment(container(lifecycle=sleep(10)), app("celery", "worker"))
    ],
    "a load generator by name": [deployment(app(image="shop/loadgenerator:1", ports=port(8089)))],
    "a loop of curl": [deployment(shell("while true; do curl -s http://web; sleep 1; done"))],
    "tail": [deployment(app("tail", "-f", "/dev/null"))],
    "a loop that only sleeps": [deployment(shell("trap : TERM; while :; do sleep 9 & wait; done"))],
    "a shell to attach to": [deployment(app("bash"))],
    "a toolbox": [deployment(app(image="nicolaka/netshoot"))],
    "a portless Pod of no controller": [pod(app())],
    "a Pod that none of the Services selects": [pod(), ANOTHERS],
    "a portless template": [template("Cluster", app())],
    "Ray's own ports": [template("RayCluster", app(ports=port(6379, "gcs")), group="ray.io")],
    "portless among Services": [deployment(app()), ANOTHERS],
    "the only replica of a cache": [
        deployment(container(image="redis:8", ports=port(6379)), outer=ONE),
        service({"port": 6379}),
    ],
}
TOLD = {
    "nothing is known": [deployment(app())],
    "only its name says worker": [deployment(app(name="worker"))],
    "a registry's client": [deployment(app(env=NACOS)), ANOTHERS],
    "a registry's client with an identity": [deployment(app(env=NACOS), kind="StatefulSet")],
    "a registry's client that elects": [deployment(app(env=NACOS, args=ELECTED))],
    "an admission server by its port": [
        deployment(app(args=ELECTED, ports=port(8443, "webhook")), annotations=scraped(8443))
    ],
    "an admission server by its number": [deployment(app(args=ELECTED, ports=port(9443)))],
    "an admission server by its flags": [deployment(app(args=[*ELECTED, "--webhook-port=9443"]))],
    "an admission server by its Service": [deployment(app(args=ELECTED)), service({"port": 9443})],
    "an ingress controller": [
        deployment(app(args=ELECTED, ports=port(80, "http")), annotations=scraped(80))
    ],
    "a controller that serves files": [
        deployment(app(args=ELECTED, ports=port(9090, "http")), annotations=scraped(9090)),
        service(TO_HTTP),
    ],
    "election turned off": [deployment(app(args=["--leader-elect=false"]))],
    "an app called a controller": [deployment(app("serve", name="door-controller"))],
    "an app called an exporter": [
        deployment(app(name="pdf-exporter", ports=port(8080, "http"))),
        service(TO_HTTP),
    ],
    "an app called an agent": [deployment(app(name="travel-agent"))],
    "an exporter behind an Ingress": [deployment(EXPORTER), service(TO_HTTP), INGRESS],
    "an app that is also scraped": [deployment(annotations=scraped(8080))],
    "an app behind kube-rbac-proxy": [deployment(app(), RBAC_PROXY), service(TO_HTTPS)],
    "a portless app beside its exporter": [deployment(app(), EXPORTER | {"name": "exporter"})],
    "a portless app beside a worker": [deployment(app(), app("celery", "worker", name="jobs"))],
    "a gateway on each node": [daemon(app(ports=port(443)), volumes=HOST_PATH)],
    "a node agent that a Service calls": [daemon(container("agent")), service()],
    "a server and a worker in one container": [deployment(shell("./serve & rq worker"))],
    "Flower": [deployment(app("celery", "flower", ports=port(5555)))],
    "a worker that insists": [deployment(app("sidekiq"), labels={"k8s-grace/inject": "true"})],
    "a sleep before the server": [deployment(shell("sleep 5; exec /app"))],
    "a script from a pipe": [deployment(shell("curl -s http://config/start | sh"))],
    "arguments for the image's program": [deployment(app(args=["mode=fast"]))],
    "busybox as a server": [deployment(app("httpd", "-f", image="busybox"))],
    "a known server among Services": [deployment(app("gunicorn", "shop:app")), ANOTHERS],
    "a port in a flag": [deployment(app(args=["--port", "8080"])), ANOTHERS],
    "a port in a variable": [deployment(app(env=variables(PORT="8080"))), ANOTHERS],
    "a port among Services": [deployment(), ANOTHERS],
    "a lone consumer with a port": [CONSUMER],
    "a consumer that a Service calls": [CONSUMER, service()],
    "a Service of its name": [deployment(app()), service(selector={"added": "later"})],
    "a selector to be filled in": [
        deployment(app()),
        service(metadata={"name": "front"}, selector={"app": "${APP}"}),
    ],
    "a template of a server": [template("Cluster", app("vllm", "serve"))],
    "a cache with several replicas": [deployment(container(image="redis:8", ports=port(6379)))],
    "the only replica of an app": [deployment(container(ports=port(9092)), outer=ONE)],
}


@pytest.fixture(scope="module")
def found():
    return findings_by_scene(QUIET | TOLD)


@pytest.mark.parametrize("title", QUIET)
def test_it_is_quiet(found, title):
    assert [finding["rule"] for finding in found[title]] == []


@pytest.mark.parametrize("title", TOLD)
def test_it_is_told(found, title):
    assert "missing-prestop" in [finding["rule"] for finding in found[title]]


def test_services_far_off_say_nothing_of_a_portless_workload(project):
    workload = (CASES / "lone-portless-deployment.yaml").read_text()
    services = (ROOT / "tests/cases/routes/grpc-headless.yaml").read_text().split("---\n")[1]
    project.write({"shop/deployments/web.yaml": workload, "blog/services/pay.yaml": services})
    assert "missing-prestop" in project.report().rules
    project.write({"shop/services/pay.yaml": services})
    assert project.report().rules == []


def test_a_bare_pod_is_told_only_if_the_repository_shows_no_services(project):
    project.write({"demos/volumes/nfs/pod.yaml": text(pod())})
    assert project.report().rules == ["missing-prestop"]
    project.write({"shop/services/pay.yaml": text(ANOTHERS)})
    assert project.report().rules == []


@pytest.mark.parametrize(("main", "rules"), [(app(), []), (container(), ["missing-prestop"])])
def test_an_add_on_of_the_clusters_is_told_only_if_it_shows_a_port(main, rules):
    add_on = {**deployment(main), "metadata": {"name": "janitor", "namespace": "kube-system"}}
    assert lint("--format", "json", "-", stdin=text(add_on)).rules == rules


@pytest.mark.parametrize(("ports", "handler"), [(port(7077), "tcpSocket"), (port(80), "httpGet")])
def test_an_http_probe_is_advised_only_where_something_shows_http(ports, handler):
    made = deployment(container(ports=ports, readinessProbe=None, lifecycle=sleep(10)))
    (finding,) = lint("--format", "json", "-", stdin=text(made)).json["findings"]
    assert f"such as {handler}" in finding["help"]


def test_a_mistake_is_reported_even_where_nothing_is_served():
    mistaken = (CASES / "debug-pod.yaml").read_text().replace("image:", "preStop: {}, image:")
    assert lint("--format", "json", "-", stdin=mistaken).rules == ["invalid-field"]
