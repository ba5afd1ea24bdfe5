"""Python's servers, with a sleep and with the agent."""

import pytest

from agents.against_a_sleep.comparison import Server, compare
from agents.python_servers import GUNICORN_23, NEWEST, OLDEST, grpcio, gunicorn, uncounted, uvicorn
from agents.samples import cases

GUNICORN_TLS = "--certfile tls.pem --keyfile tls.pem"
UVICORN_TLS = "--ssl-certfile tls.pem --ssl-keyfile tls.pem"
UVICORN_WORKER = "-k uvicorn_worker.UvicornWorker --workers 2"

NEVER_KEPT_ALIVE = {
    "without": ["head_in_pieces", "app_sets_keep_alive"],
    "unpromised": ["early_answer_to_a_small_upload", "early_answer_to_a_large_upload"],
}
DIES_OF_SIGTERM = {"unpromised": ["exit_handlers"]}  # uvicorn raises it again, in the worker.
CANCELS = {"unpromised": ["grpc_load"]}  # grpcio cancels a call that crosses its GOAWAY.


def wsgi(pod, **traits):
    """gunicorn and uvicorn handle SIGTERM, so the agent never ends their process."""
    return Server("python", pod, ["http", "events"], past_the_drain=False, **traits)


def asgi(pod, **traits):
    return wsgi(pod, **traits)._replace(speaks=["http", "events", "websocket"])


KNOWN = cases(
    {"uvicorn": asgi(uvicorn("--http httptools --ws websockets-sansio"))},
    {
        "sync": wsgi(gunicorn("--workers 20", None, GUNICORN_23), **NEVER_KEPT_ALIVE),
        "gthread23": wsgi(gunicorn("--threads 30", None, GUNICORN_23)),
        "gthread20-3.9": wsgi(gunicorn("--threads 30", "3.9", OLDEST)),
        "gthread-tls": wsgi(gunicorn(f"--threads 30 {GUNICORN_TLS}"), tls=True),
        "gevent-3.13": wsgi(gunicorn("-k gevent", "3.13", NEWEST)),
        "uvicorn-worker": asgi(gunicorn(UVICORN_WORKER, app="sample:asgi"), **DIES_OF_SIGTERM),
        "uvicorn-h11-tls": asgi(
            uvicorn(f"--http h11 --ws wsproto --loop asyncio {UVICORN_TLS}"), tls=True
        ),
        "uvicorn-zttp-3.13": asgi(uvicorn("--http zttp --ws websockets", "3.13", NEWEST)),
        "uvicorn17-3.9": asgi(uvicorn("--http httptools", "3.9", OLDEST)),
        "grpcio": Server("python", grpcio("http"), ["grpc"], **CANCELS),
        "grpcio-aio-tls": Server("python", grpcio("aio tls http"), ["grpc"], tls=True, **CANCELS),
    },
)


@pytest.mark.parametrize("server", KNOWN)
def test_the_agent_keeps_what_a_sleep_loses(server):
    assert {"event_stream", "grpc_load"} & compare(server).keys()


@pytest.mark.matrix
@pytest.mark.parametrize("name", ["wsgiref", "waitress", "flask", "django", "tornado", "tcp"])
def test_a_server_that_it_does_not_know_loses_no_more(name):
    speaks = ["tcp" if name == "tcp" else "http"]
    # Whether a server that always closes resets such a client is a matter of timing.
    racy = ["early_answer_to_a_small_upload", "early_answer_to_a_large_upload"]
    compare(Server("python", uncounted(name), speaks, known=False, without=racy))
