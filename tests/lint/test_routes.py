"""The ways by which requests reach a Pod, and which objects belong together."""

import json
import re

import pytest
import yaml

from k8s_grace_engine.rules import RULES
from support import ROOT
from support.manifests import GRACE, container, deployment, run, service, sleep
from support.scenes import findings_by_scene, other, text, variables

CASES = ROOT / "tests/cases/routes"
EXPECTED = {
    "gke-gateway": ("short-prestop", "at least 120 s", ["HTTPRoute", "Gateway", "Service"]),
    "grpc-headless": ("short-prestop", "at least 30 s", ["Service"]),
    "ingress-class-params": (
        "short-prestop",
        "at least 25 s",
        ["Ingress", "IngressClassParams", "Service"],
    ),
    "nacos-sleep-only": ("stays-in-registry", "leave Nacos", []),
}


@pytest.mark.parametrize("case", sorted(CASES.iterdir()), ids=lambda path: path.stem)
def test_case_with_each_object_in_its_own_file(case, project):
    rule, words, kinds = EXPECTED[case.stem]
    texts = case.read_text().split("---\n")
    project.write({f"{yaml.safe_load(text)['kind']}.yaml": text for text in texts})
    [finding] = project.report().json["findings"]
    assert finding["rule"] == rule
    assert words in finding["help"]
    assert [item["file"] for item in finding["rests_on"]] == [f"{kind}.yaml" for kind in kinds]
    text = project.lint().out
    assert all(f"{kind}.yaml:1" in text for kind in kinds)


def web(seconds=6, annotations=None, labels=None, kind="Deployment", **fields):
    app = container(**{"lifecycle": sleep(seconds) if seconds else None, **fields})
    return deployment(app, annotations=annotations, labels=labels, kind=kind, **{GRACE: 200})


def annotated(annotations, **spec):
    return service(metadata={"annotations": annotations}, **spec)


def ingress(annotations=None, backend="web", **spec):
    spec["defaultBackend"] = {"service": {"name": backend}}
    return other("networking.k8s.io/v1", "Ingress", annotations=annotations, **spec)


def ingress_class(controller, target_type=None, annotations=None):
    parameters = {"kind": "IngressClassParams", "name": "HERE"}
    spec = {"controller": controller, "parameters": parameters}
    return [
        other("networking.k8s.io/v1", "IngressClass", "HERE", annotations, **spec),
        other("elbv2.k8s.aws/v1beta1", "IngressClassParams", "HERE", targetType=target_type),
    ]


def gateway_api(kind, name="web", **spec):
    return other("gateway.networking.k8s.io/v1", kind, name, **spec)


def gateway(class_name="HERE", **spec):
    return gateway_api("Gateway", gatewayClassName=class_name, **spec)


def route(kind="HTTPRoute", parent=None, **backend):
    rules = [{"backendRefs": [{"name": "web", **backend}]}]
    return gateway_api(kind, parentRefs=[{"name": "web", **(parent or {})}], rules=rules)


def elsewhere(item):
    return item | {"metadata": item["metadata"] | {"namespace": "HERE-edge"}}


def target_group(target_type, service_name="web"):
    spec = {
        "targetReference": {"name": service_name},
        "defaultConfiguration": {"targetType": target_type},
    }
    return other("gateway.k8s.aws/v1beta1", "TargetGroupConfiguration", **spec)


ALB, NLB = "alb.ingress.kubernetes.io/", "service.beta.kubernetes.io/aws-load-balancer-"
ALB_CLASS, GKE_CLASS = "ingress.k8s.aws/alb", "gke-l7-regional-external-managed"
BY_IP, BY_NODE = {f"{ALB}target-type": "ip"}, {f"{ALB}target-type": "instance"}
GCE = {"kubernetes.io/ingress.class": "gce"}
AWS_GATEWAY = gateway_api("GatewayClass", "HERE", controllerName="gateway.k8s.aws/alb")
ACTION = json.dumps(
    {"type": "forward", "forwardConfig": {"targetGroups": [{"serviceName": "web"}]}}
)
LOCAL = {"type": "LoadBalancer", "externalTrafficPolicy": "Local"}
GRPC = [{"name": "grpc", "containerPort": 8080}]
HEADLESS = service(clusterIP="None")
WEB = [web(), service()]
# The wait that each needs; 0 where the 6 s that it has are enough.
WAITS = {
    "a plain Service": (0, WEB),
    "an Ingress of no class": (0, [*WEB, ingress()]),
    "an Ingress of nginx": (
        0,
        [*WEB, ingress({"networking.gke.io/x": ""}, ingressClassName="nginx")],
    ),
    "an ALB with nodes as targets": (0, [*WEB, ingress(ingressClassName="alb")]),
    "an ALB with Pods as targets": (25, [*WEB, ingress(BY_IP)]),
    "an ALB to another Service": (0, [*WEB, ingress(BY_IP, "cart")]),
    "a Service that asks for nodes": (0, [web(), annotated(BY_NODE), ingress(BY_IP)]),
    "an ALB's action": (25, [*WEB, ingress(BY_IP | {f"{ALB}actions.split": ACTION}, "split")]),
    "an action that is not JSON": (0, [*WEB, ingress(BY_IP | {f"{ALB}actions.x": "{"}, "x")]),
    "parameters over annotations": (
        25,
        [*WEB, ingress(BY_NODE, ingressClassName="HERE"), *ingress_class(ALB_CLASS, "ip")],
    ),
    "parameters that ask for nodes": (
        0,
        [*WEB, ingress(BY_IP, ingressClassName="HERE"), *ingress_class(ALB_CLASS, "instance")],
    ),
    "EKS Auto Mode's ALB": (
        25,
        [*WEB, ingress(ingressClassName="HERE"), *ingress_class("eks.amazonaws.com/alb")],
    ),
    "EKS Auto Mode's NLB": (
        25,
        [web(), service(type="LoadBalancer", loadBalancerClass="eks.amazonaws.com/nlb")],
    ),
    "GKE's Ingress": (120, [*WEB, ingress(GCE)]),
    "GKE's Ingress by an annotation": (
        120,
        [*WEB, ingress({"networking.gke.io/managed-certificates": "web"})],
    ),
    "a Service that declines a NEG": (
        0,
        [web(), annotated({"cloud.google.com/neg": '{"ingress": false}'}), ingress(GCE)],
    ),
    "GKE's Gateway": (120, [*WEB, gateway(GKE_CLASS), route("GRPCRoute")]),
    "a Gateway in another namespace": (
        120,
        [*WEB, elsewhere(gateway(GKE_CLASS)), route(parent={"namespace": "HERE-edge"})],
    ),
    "a route from another namespace": (
        120,
        [*WEB, elsewhere(gateway(GKE_CLASS)), elsewhere(route(namespace="HERE"))],
    ),
    "a route to another Service": (0, [*WEB, gateway(GKE_CLASS), route(name="cart")]),
    "a Gateway out of sight": (0, [*WEB, route()]),
    "a Gateway in the cluster": (0, [*WEB, gateway("envoy"), route()]),
    "AWS's Gateway": (0, [*WEB, AWS_GATEWAY, gateway(), route()]),
    "a TargetGroupConfiguration": (25, [*WEB, AWS_GATEWAY, gateway(), route(), target_group("ip")]),
    "one that asks for nodes": (0, [*WEB, gateway(), route(), target_group("instance")]),
    "a Gateway's default configuration": (
        25,
        [
            *WEB,
            AWS_GATEWAY,
            gateway(
                infrastructure={
                    "parametersRef": {"kind": "LoadBalancerConfiguration", "name": "web"}
                }
            ),
            other(
                "gateway.k8s.aws/v1beta1",
                "LoadBalancerConfiguration",
                defaultTargetGroupConfiguration={"name": "web"},
            ),
            target_group("ip", None),
            route(),
        ],
    ),
    "a class that is its own parameters": (
        0,
        [
            *WEB,
            gateway_api(
                "GatewayClass", "HERE", parametersRef={"kind": "GatewayClass", "name": "HERE"}
            ),
            gateway(),
            route(),
        ],
    ),
    "any load balancer": (0, [web(), service(type="LoadBalancer")]),
    "Local on a NodePort": (0, [web(), service(**LOCAL | {"type": "NodePort"})]),
    "Local, and no cloud named": (10, [web(), service(**LOCAL)]),
    "Local on AWS": (25, [web(), annotated({f"{NLB}type": "nlb"}, **LOCAL)]),
    "Local with slow checks": (
        65,
        [web(), annotated({f"{NLB}healthcheck-interval": "30"}, **LOCAL)],
    ),
    "headless HTTP": (0, [web(), HEADLESS]),
    "gRPC by a cluster IP": (0, [web(ports=GRPC), service()]),
    "gRPC by its protocol": (
        30,
        [web(), service({"port": 8080, "appProtocol": "grpc"}, clusterIP="None")],
    ),
    "gRPC by its probe": (30, [web(readinessProbe={"grpc": {"port": 8080}}), HEADLESS]),
    "gRPC on another port": (
        0,
        [web(ports=[{"containerPort": 8080}, {"name": "grpc", "containerPort": 9000}]), HEADLESS],
    ),
    "a StatefulSet's governing Service": (
        0,
        [web(ports=GRPC, kind="StatefulSet"), HEADLESS, service(metadata={"name": "front"})],
    ),
}


def asked_wait(found):
    assert {(item["severity"], item["rule"]) for item in found} <= {("warning", "short-prestop")}
    return sum(int(re.search(r"at least (\d+) s", item["help"])[1]) for item in found)


@pytest.fixture(scope="module")
def waits():
    return findings_by_scene({title: objects for title, (_, objects) in WAITS.items()})


@pytest.mark.parametrize("title", WAITS)
def test_the_wait_that_a_route_needs(waits, title):
    assert asked_wait(waits[title]) == WAITS[title][0]


CONTROLLER = deployment(container(args=["--default-target-type", "ip"]))
RELEASE = other("helm.toolkit.fluxcd.io/v2", "HelmRelease", values={"defaultTargetType": "ip"})


@pytest.mark.parametrize("controller", [CONTROLLER, RELEASE], ids=["flag", "value"])
def test_a_clusters_defaults(controller):
    default = {"ingressclass.kubernetes.io/is-default-class": "true"}
    scenes = {
        "controller": [controller | {"metadata": {"name": "aws-load-balancer-controller"}}],
        "ALB": [*WEB, ingress(ingressClassName="alb")],
        "NLB": [web(), annotated({f"{NLB}type": "external"}, type="LoadBalancer")],
        "default class": [*WEB, ingress(), *ingress_class(ALB_CLASS, annotations=default)],
        "overruled": [*WEB, ingress(BY_NODE)],
        "nginx": [*WEB, ingress(ingressClassName="nginx")],
    }
    found = findings_by_scene(scenes)
    assert [asked_wait(found[title]) for title in list(scenes)[1:]] == [25, 25, 25, 0, 0]


def namespace(labels=None, annotations=None):
    metadata = {"name": "HERE", "labels": labels, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


EUREKA = variables(EUREKA_CLIENT_SERVICEURL_DEFAULTZONE="http://eureka:8761/eureka")
NESTED = json.dumps({"spring": {"cloud": {"nacos": {"discovery": {"server-addr": "nacos"}}}}})
PLAIN_ISTIO = {"sidecar.istio.io/nativeSidecar": "false"}
LINKERD = {"linkerd.io/inject": "enabled"}
PLAIN_LINKERD = LINKERD | {"config.beta.linkerd.io/proxy-enable-native-sidecar": "false"}
WAIT = "config.alpha.linkerd.io/proxy-wait-before-exit-seconds"
STAYS, STOPS = ["stays-in-registry"], ["mesh-proxy-stops-first"]


def istio(config):
    return web(annotations=PLAIN_ISTIO | {"proxy.istio.io/config": config})


WARNINGS = {
    "Eureka": (STAYS, [web(env=EUREKA)]),
    "Consul in a flag": (STAYS, [web(args=["--spring.cloud.consul.discovery.service-name=web"])]),
    "Dubbo in Java's options": (
        STAYS,
        [web(env=variables(JAVA_OPTS="-Xmx1g -Ddubbo.registry.address=zookeeper://zk:2181"))],
    ),
    "Nacos in JSON": (STAYS, [web(env=variables(SPRING_APPLICATION_JSON=NESTED))]),
    "Nacos in a ConfigMap": (
        STAYS,
        [
            web(envFrom=[{"configMapRef": {"name": "web"}}]),
            other("v1", "ConfigMap") | {"data": {"NACOS_SERVER_ADDR": "nacos:8848"}},
        ],
    ),
    "Nacos for its settings alone": (
        [],
        [web(env=variables(SPRING_CLOUD_NACOS_CONFIG_SERVER_ADDR="nacos"))],
    ),
    "registration turned off": (
        [],
        [web(env=EUREKA + variables(EUREKA_CLIENT_REGISTER_WITH_EUREKA="false"))],
    ),
    "turned off by a flag": ([], [web(env=EUREKA, args=["--eureka.client.enabled=false"])]),
    "the registry itself": ([], [web(env=EUREKA, image="shop/eureka-server:1")]),
    "a hook that may leave it": ([], [web(env=EUREKA, lifecycle=run("/leave"))]),
    "an agent": (
        [],
        [web(env=EUREKA, annotations={"k8s-grace/agent": "java", "k8s-grace/delay": "95"})],
    ),
    "Istio of today": ([], [web(), namespace({"istio-injection": "enabled"})]),
    "plain Istio": (STOPS, [web(annotations=PLAIN_ISTIO)]),
    "plain Istio, not injected": (
        [],
        [web(annotations=PLAIN_ISTIO, labels={"sidecar.istio.io/inject": "false"})],
    ),
    "an old revision": (STOPS, [web(), namespace({"istio.io/rev": "1-22-3"})]),
    "a new revision": ([], [web(), namespace({"istio.io/rev": "1-27-1"})]),
    "a short drain": (STOPS, [istio("terminationDrainDuration: 4500ms\n")]),
    "a long drain": ([], [istio('{"terminationDrainDuration": "1m"}')]),
    "a drain until idle": ([], [istio("proxyMetadata: {EXIT_ON_ZERO_ACTIVE_CONNECTIONS: 'true'}")]),
    "Linkerd of today": ([], [web(annotations=LINKERD)]),
    "plain Linkerd": (STOPS, [web(), namespace(annotations=PLAIN_LINKERD)]),
    "Linkerd that waits too little": (STOPS, [web(annotations=LINKERD | {WAIT: "2"})]),
    "Linkerd that waits": ([], [web(annotations=PLAIN_LINKERD | {WAIT: "20"})]),
}


@pytest.fixture(scope="module")
def warnings():
    return findings_by_scene({title: objects for title, (_, objects) in WARNINGS.items()})


@pytest.mark.parametrize("title", WARNINGS)
def test_registries_and_meshes(warnings, title):
    expected = [(RULES[rule].severity, rule) for rule in WARNINGS[title][0]]
    assert [(finding["severity"], finding["rule"]) for finding in warnings[title]] == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--kube-version", "1.32"], STOPS),
        (["--kube-version", "1.33"], []),
        (["--kube-version", "1.32", "--assume-webhook"], []),
    ],
)
def test_istio_injects_a_plain_container_in_an_older_cluster(flags, expected):
    found = findings_by_scene({"": [web(labels={"sidecar.istio.io/inject": "true"})]}, *flags)
    assert [finding["rule"] for finding in found[""]] == expected


@pytest.mark.parametrize(
    ("objects", "flags", "written", "left"),
    [
        ([web(0), service(), gateway(GKE_CLASS), route()], [], 120, []),
        ([web(0, ports=GRPC), HEADLESS], [], 30, []),
        ([web(0, annotations=LINKERD)], [], 10, []),
        ([web(0, env=EUREKA)], [], 10, STAYS),
        ([web(0, annotations=PLAIN_ISTIO)], [], None, ["missing-prestop"]),
        ([deployment(), service(), ingress(GCE)], ["--max-grace=99"], None, ["missing-prestop"]),
    ],
)
def test_the_fix_writes_the_wait_that_is_needed_or_none(project, objects, flags, written, left):
    project.write({"web.yaml": text(*objects)}).lint("--fix", *flags)
    assert re.findall(r" seconds: (\d+)", project.read("web.yaml")) == [str(written)] * bool(
        written
    )
    report = project.report(*flags)
    assert report.rules == left
    assert not any(finding["fixable"] for finding in report.json["findings"])


ALL_AT_ONCE = web()
ALL_AT_ONCE["spec"]["strategy"] = {"rollingUpdate": {"maxUnavailable": 2}}


def autoscaler(least):
    target = {"kind": "Deployment", "name": "web"}
    return other(
        "autoscaling/v2", "HorizontalPodAutoscaler", scaleTargetRef=target, minReplicas=least
    )


# The workload's file, the other object's, and whether they belong together.
PLACES = [
    ("prod/web.yaml", "prod/more.yaml", True),
    ("deployments/web.yaml", "services/web.yaml", True),
    ("prod/deployments/web.yaml", "production/scaling/web.yaml", True),
    ("prod/web.yaml", "more.yaml", True),
    ("base/web.yaml", "prod/more.yaml", True),
    ("envs/eu/web.yaml", "envs/common/more.yaml", True),
    ("prod/web.yaml", "dev/more.yaml", False),
    ("prod/web.yaml", "pre-prod/more.yaml", False),
    ("web-prod.yaml", "more-staging.yaml", False),
    ("apps/prod/web.yaml", "scaling/dev/web.yaml", False),
    ("clusters/eu/web.yaml", "clusters/us/more.yaml", False),
]


def test_objects_of_another_environment_do_not_count(project):
    budget = other("policy/v1", "PodDisruptionBudget", selector={}, minAvailable="100%")
    others = autoscaler(5), annotated(BY_IP), budget
    for n, (here, there, _) in enumerate(PLACES):
        for name, objects in (here, [ALL_AT_ONCE]), (there, others):
            placed = [x | {"metadata": x["metadata"] | {"namespace": f"n{n}"}} for x in objects]
            project.write({f"{n}/{name}": text(*placed)})
    rules = "unsafe-rollout,short-prestop,blocking-disruption-budget"
    found = project.report("--select", rules).json["findings"]
    for n, (here, there, together) in enumerate(PLACES):
        expected = (
            {"short-prestop", "blocking-disruption-budget"} if together else {"unsafe-rollout"}
        )
        assert {x["rule"] for x in found if x["namespace"] == f"n{n}"} == expected, (here, there)


def test_an_object_belongs_with_the_nearest_copy_of_its_workload(project):
    project.write({f"{place}/web.yaml": text(ALL_AT_ONCE) for place in ("east", "west")})
    project.write({"east/scaling/web.yaml": text(autoscaler(5))})
    for arguments in [], ["--with-repository", "west/web.yaml"]:
        [finding] = project.report(*arguments).json["findings"]
        assert (finding["file"], finding["rule"]) == ("west/web.yaml", "unsafe-rollout")


def test_the_nearest_of_one_name_stands_for_the_rest(project):
    project.write(
        {"shop/web.yaml": text(ALL_AT_ONCE), "shop/more.yaml": text(autoscaler(2), service())}
    )
    project.write({"more.yaml": text(autoscaler(5), annotated(BY_IP))})
    [finding] = project.report().json["findings"]
    assert finding["rule"] == "unsafe-rollout"
    assert [item["file"] for item in finding["rests_on"]] == ["shop/more.yaml"] * 2


def unprobed(*ports, **fields):
    declared = [{"name": name, "containerPort": number} for name, number in ports]
    return web(readinessProbe=None, ports=declared, **fields)


PROBES = {
    "httpGet on port 3000": [unprobed(("metrics", 9090), ("", 3000))],
    "httpGet on port 8081": [unprobed(("admin", 9000), ("http", 8081)), service({"port": 8081})],
    "httpGet on port 8080": [unprobed(), service()],
    "tcpSocket on port 3306": [unprobed(("", 3306))],
    "tcpSocket on port 5433": [unprobed(("", 5433), image="bitnami/postgresql:16")],
    "tcpSocket on port 7001": [unprobed(("", 7001)), service({"name": "redis", "port": 7001})],
    "tcpSocket on port 9000": [unprobed(("grpc", 9000))],
    "tcpSocket on port 20880": [unprobed(("dubbo", 20880))],
    ": tcpSocket on the port that it listens on": [unprobed(image="mongo:7")],
    "httpGet or tcpSocket on the port that it listens on": [unprobed()],
}


def test_the_probe_that_is_advised_suits_the_port():
    for words, [finding] in findings_by_scene(PROBES).items():
        assert words in finding["help"]
