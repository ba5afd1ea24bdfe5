"""Node's servers, with a sleep and with the agent."""

import pytest

from agents.against_a_sleep.comparison import Server, compare
from agents.samples import cases
from support.runtimes import node, node_app, node_routes

EVERYTHING = ("http", "events", "websocket")


def routes(kind, version=None, speaks=EVERYTHING, **traits):
    return Server("node", lambda: node_routes(kind, version), speaks, **traits)


def grpc(version=None, tls=False):
    def pod():
        return {"command": [node(version), node_app("grpc") / "server.js", *["tls"] * tls]}

    return Server("node", pod, ["grpc"], tls=tls)


# Under TLS, Node can send a GOAWAY only in one step, which refuses the calls that cross it.
ONE_STEP = {"tls": True, "unpromised": ["http2_load_with_no_retries"], "past_the_drain": False}
BRIEFLY = {"past_the_drain": False}

KNOWN = cases(
    {"http": routes("http"), "http2": routes("http2", speaks=["http2"])},
    {
        "https-18": routes("http", "18", tls=True),
        "exiting-26": routes("exiting", "26", **BRIEFLY),
        "cluster": routes("cluster", exits=False, **BRIEFLY),
        "http2-tls-26": routes("http2", "26", ["http", "events", "http2"], **ONE_STEP),
        "grpc-26": grpc("26"),
        "grpc-tls-18": grpc("18", tls=True),
    },
)


@pytest.mark.parametrize("server", KNOWN)
def test_the_agent_keeps_what_a_sleep_loses(server):
    assert {"kept_alive_load", "http2_load_with_no_retries", "grpc_load"} & compare(server).keys()


@pytest.mark.matrix
@pytest.mark.parametrize(("kind", "speaks"), [("tcp", "tcp"), ("handing", "http")])
def test_a_server_that_it_does_not_know_loses_no_more(kind, speaks):
    compare(routes(kind, speaks=[speaks], known=False, past_the_drain=False))
