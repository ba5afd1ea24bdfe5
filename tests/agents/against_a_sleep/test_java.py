"""Java's servers, with a sleep and with the agent."""

import pytest

from agents.against_a_sleep.comparison import Server, compare
from agents.samples import cases
from support import spring

EVERYTHING = ("http", "events", "websocket", "http2")
EARLY_ANSWERS = ("early_answer_to_a_small_upload", "early_answer_to_a_large_upload")
OPTIONS = ("-Duser.home=@HOME", "-Djava.io.tmpdir=@HOME", "-XX:-UsePerfData")


def java(pod, speaks=EVERYTHING, **traits):
    # The agent never ends a JVM, so nothing differs past the drain.
    return Server("java", pod, speaks, past_the_drain=False, **traits)


def servlet():
    return java(lambda: {"command": [*spring.app("Plain", "tomcat").command(*OPTIONS), "@PORT"]})


def traced(first):
    """OpenTelemetry's operator uses JAVA_TOOL_OPTIONS, whose agents the JVM starts before ours."""

    def pod():
        (jar,) = spring.libraries(3, "opentelemetry").glob("opentelemetry-javaagent-*.jar")
        env = {f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")}
        env["JAVA_TOOL_OPTIONS" if first else "_JAVA_OPTIONS"] = f"-javaagent:{jar}"
        return servlet().pod() | {"env": env}

    return java(pod)


def webflux(server, **traits):
    def pod():
        settings = spring.REACTIVE | {
            "server.address": "127.0.0.1",
            "server.port": "@PORT",
            "server.ssl.certificate": "@HOME/tls.pem",
            "server.ssl.certificate-private-key": "@HOME/tls.pem",
            "spring.main.banner-mode": "off",
            "spring.lifecycle.timeout-per-shutdown-phase": "2s",
        }
        properties = [f"--{name}={value}" for name, value in settings.items()]
        return {"command": [*spring.reactive(server).command(*OPTIONS), *properties]}

    return java(pod, tls=True, message_size=8000, **traits)


def grpc(shaded, tls=False):
    def pod():
        return {"command": spring.grpc_server(shaded).command(*OPTIONS) + ["@HOME/tls.pem"] * tls}

    return java(pod, ["grpc"], tls=tls)


KNOWN = cases(
    {"servlet": servlet()},
    {
        "tomcat-tls": webflux("tomcat"),
        "netty-tls": webflux("netty"),
        # Jetty cuts an upload that the app has not read, in a rollout or not.
        "jetty-tls": webflux("jetty", without=EARLY_ANSWERS),
        "grpc-shaded": grpc(shaded=True),
        "grpc-tls": grpc(shaded=False, tls=True),
        "opentelemetry-first": traced(first=True),
        "opentelemetry-second": traced(first=False),
    },
)


@pytest.mark.parametrize("server", KNOWN)
def test_the_agent_keeps_what_a_sleep_loses(server):
    assert {"kept_alive_load", "websocket", "grpc_load"} & compare(server).keys()


@pytest.mark.matrix
def test_a_server_that_it_does_not_know_loses_no_more():
    compare(
        java(lambda: {"command": spring.app("Builtin").command(*OPTIONS)}, ["http"], known=False)
    )
