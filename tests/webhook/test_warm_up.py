"""What the webhook and the linter make of the annotation k8s-grace/warm-up."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from k8s_grace_engine.base.settings import Settings
from support.manifests import admit, container, deployment, findings, pod

WARM_UP = "k8s-grace/warm-up"
PROGRAM = "/k8s-grace/warm-up"


def warming(text, *containers, annotations=(), **spec):
    return pod(*containers, annotations={WARM_UP: text, **dict(annotations)}, **spec)


def probe(result, index=0):
    return result.pod["spec"]["containers"][index].get("startupProbe")


def plan(result, index=0):
    return json.loads(probe(result, index)["exec"]["command"][1])


def sent(result):
    return [
        f"{x['method']} {x['scheme']}:{x['port']}{x['path']} {x['body']}".strip()
        for x in plan(result)["requests"]
    ]


def test_it_gets_a_startup_probe_and_the_installer_but_no_agent():
    text = "# tea\r\nGET /search?q=thé 50%\r\n\r\n  /a?q=thé&b=5%\r\n"
    text += '/quote {"a": "$(HOME)"}\nput :9000/b [1]\n'
    result = admit(warming(text))
    assert sent(result) == [
        "GET http:8080/a?q=th%C3%A9&b=5%25",
        'POST http:8080/quote {"a": "$(HOME)"}',
        "PUT http:9000/b [1]",
    ]
    assert "$" not in probe(result)["exec"]["command"][1], "the kubelet would expand it"
    (warning,) = result.warnings
    assert "line 2" in warning and "not JSON" in warning
    (installer,) = result.pod["spec"]["initContainers"]
    assert (installer["command"][-1], result.sleeps) == ("--warm-up", {"web": 10})
    assert admit(result.pod).patch == []


def test_a_pod_that_does_not_ask_gets_none():
    assert probe(admit(pod(), Settings(agent="auto"))) is None


@pytest.mark.parametrize("own", [None, {"tcpSocket": {"port": 8080}}])
def test_beside_an_agent_a_second_pass_changes_nothing(own):
    settings = Settings(agent="auto")
    first = admit(warming("/", container(startupProbe=own)), settings)
    assert probe(first)["exec"]["command"][0] == PROGRAM
    assert admit(first.pod, settings).patch == []


def test_the_containers_own_startup_probe_keeps_its_timing():
    timing = {"periodSeconds": 7, "failureThreshold": 9, "initialDelaySeconds": 3}
    own = {"httpGet": {"path": "/up", "port": "web", "scheme": "HTTPS"}, "timeoutSeconds": 4}
    app = container(ports=[{"name": "web", "containerPort": 8443}], startupProbe=own | timing)
    result = admit(warming("/", app, annotations={"k8s-grace/warm-up-limit": "1m"}))
    assert timing.items() <= probe(result).items() and "httpGet" not in probe(result)
    assert probe(result)["timeoutSeconds"] > 4 + 120 + 60
    assert plan(result)["own"] == {
        "timeout": 4,
        "scheme": "HTTPS",
        "port": 8443,
        "path": "/up",
        "headers": [],
    }
    assert sent(result) == ["GET https:8443/"]


@pytest.mark.parametrize(
    ("ports", "probed", "expected"),
    [
        ({"metrics": 9090, "management": 8081, "shop": 7000}, 8081, 7000),
        ({"grpc": 9000, "http": 7000}, 7000, 7000),
        ({"a": 7001, "b": 7000}, 7001, 7000),
        ({"ui": 9000, "http": 7000}, 7000, 7000),
        ({"a": 20880, "hazelcast": 6000, "b": 7000}, 7000, 7000),
        ({"peers": 7946, "b": 7000}, 7000, 7000),
        ({}, 7000, 7000),
    ],
)
def test_the_port_is_the_apps_and_not_one_for_management(ports, probed, expected):
    declared = [{"name": name, "containerPort": number} for name, number in ports.items()]
    declared = [x | {"protocol": "UDP" if x["name"] == "peers" else "TCP"} for x in declared]
    app = container(ports=declared or None, readinessProbe={"tcpSocket": {"port": probed}})
    assert sent(admit(warming("/", app))) == [f"GET http:{expected}/"]


@pytest.mark.parametrize(
    ("text", "fields", "words"),
    [
        ("GET http://example.com/", {}, "only to the Pod"),
        ("search", {}, "has no path"),
        ("FETCH /a", {}, "none of the methods"),
        (":99999/a", {}, "no valid port"),
        ("", {}, "from 1 to 20"),
        ("/a\n" * 21, {}, "from 1 to 20"),
        ("/a " + "[" * 15_000, {}, "not JSON"),
        ("/" + "\N{TEACUP WITHOUT HANDLE}" * 12_000, {}, "more than 16,000"),
        ("/", {"startupProbe": {"grpc": {"port": 8080}}}, "uses grpc"),
        ("/", {"ports": [{"name": "grpc", "containerPort": 9000}]}, "declares no port"),
        ("/", {"ports": None, "readinessProbe": {"httpGet": {"port": 15020}}}, "declares no port"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_a_warning_and_a_finding_and_blocks_nothing(text, fields, words):
    result = admit(warming(text, container(**fields)))
    assert result.pod["spec"] == admit(pod(container(**fields))).pod["spec"]
    assert words in result.warnings[-1]
    (finding,) = findings(
        deployment(container(**fields), annotations={WARM_UP: text}), rules={"invalid-field"}
    )
    assert words in finding.message


@pytest.mark.parametrize("text", ["/" + "$" * 15_999, f'/ "{"é" * 7_998}"'], ids=["$", "é"])
def test_the_longest_text_fits_in_one_argument_of_a_command(text):
    assert len(probe(admit(warming(text)))["exec"]["command"][1].encode()) < 128 * 1024


@given(st.text(alphabet=st.sampled_from([*'GET /:80?%{}"\\\n\r\t$(é', "\x00", "\u2028"])))
def test_any_text_gives_a_patch_that_a_second_pass_leaves(text):
    first = admit(warming(text))
    assert admit(first.pod).patch == []
    if probe(first):
        assert all(x["path"].isascii() and x["path"].isprintable() for x in plan(first)["requests"])


@pytest.mark.parametrize(
    ("liveness", "seconds"),
    [
        (None, "30"),
        ({"tcpSocket": {"port": 8080}}, "30"),
        ({"httpGet": {"port": 8080, "path": "/actuator/health/liveness"}}, "30"),
        ({"httpGet": {"port": 8080, "path": "/actuator/health"}}, "18"),
        ({"httpGet": {"port": 15020, "path": "/app-health/web/livez"}}, "18"),
        ({"exec": {"command": ["check"]}, "periodSeconds": 5, "failureThreshold": 2}, "3"),
        ({"httpGet": {"port": 8080, "path": "/health"}, "failureThreshold": 1}, "0"),
    ],
)
def test_the_agent_is_told_its_bounds_and_no_liveness_probe_runs_out_meanwhile(liveness, seconds):
    (app,) = admit(warming("/", container(livenessProbe=liveness))).pod["spec"]["containers"]
    env = {entry["name"]: entry.get("value") for entry in app["env"]}
    assert (env["K8S_GRACE_WARM_UP_BOUND"], env["K8S_GRACE_REGISTRY_BOUND"]) == ("160", seconds)
