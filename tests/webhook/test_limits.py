"""Requests that are huge, slow or costly, and what they do to the others."""

import asyncio
import http.client
import json
import re
import socket
import ssl
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import aiohttp
import pytest
import yaml

from k8s_grace_webhook.connections import MAX_CONNECTIONS
from support.chart import CHART
from support.manifests import container, pod, review_of, sh
from support.programs import wait_for
from support.webhook import webhook

MIB = 1024 * 1024


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with webhook(tmp_path_factory.mktemp("webhook")) as running:
        yield running


def unfinished(server, announced, sent):
    """A connection in the middle of a body."""
    tls = ssl.create_default_context(cadata=server.ca.decode())
    connection = http.client.HTTPSConnection("127.0.0.1", server.port, context=tls, timeout=60)
    connection.putrequest("POST", "/mutate")
    connection.putheader("Content-Length", announced)
    connection.endheaders(b" " * sent)
    return closing(connection)


def padded(size):
    body = json.dumps(review_of(pod(container(args=["PAD"]))))
    return body.replace("PAD", "x" * (size - len(body) + 3)).encode()


def costly(salt):
    loops = "for i in $(seq 1 999); do for j in 1 2 3; do sleep $j; done; done"
    hooked = [container(f"c{n}", lifecycle=sh(f"{loops} # {salt} {n}")) for n in range(16)]
    return review_of(pod(container(), *hooked))


def is_injected(server, subject):
    return "patch" in server.http.post("/mutate", json=review_of(subject)).json()["response"]


def test_a_body_of_exactly_32_mib_is_answered(server):
    assert "patch" in server.http.post("/mutate", content=padded(32 * MIB)).json()["response"]


def test_a_larger_one_is_refused_before_it_is_sent(server):
    with unfinished(server, 32 * MIB + 1, 0) as connection:
        reply = connection.getresponse()
        assert reply.status == 413
        assert "32 MiB" in json.load(reply)["error"]


def test_a_larger_one_of_unstated_length_is_refused(server):
    reply = server.http.post("/mutate", content=(b" " * MIB for _ in range(33)))
    assert reply.status_code == 413
    assert server.metric("k8s_grace_bytes_in_flight") == 0


def test_json_that_would_swell_when_parsed_is_refused(server):
    reply = server.http.post("/mutate", content=b"[" + b"[]," * 3_000_000 + b"[]]")
    assert reply.status_code == 413
    assert "brackets and commas" in reply.json()["error"]


def test_a_review_that_would_swell_is_allowed_unread(server):
    reply = server.http.post("/mutate", json=review_of(pod(container(args=[""] * 1_000_000))))
    assert reply.json()["response"] == {"uid": "1", "allowed": True}
    assert server.entries()[-1]["reason"] == "too-large"


def test_large_bodies_share_a_cap_that_leaves_room_for_ordinary_ones(server):
    with ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(unfinished(server, 32 * MIB, 32 * MIB - 1))
        wait_for(lambda: server.metric("k8s_grace_bytes_in_flight") == 64 * MIB - 2, "the bodies")
        assert server.http.post("/mutate", content=padded(MIB)).status_code == 503
        assert is_injected(server, pod())
    wait_for(lambda: server.metric("k8s_grace_bytes_in_flight") == 0, "the bytes to be released")
    assert server.http.post("/mutate", content=padded(MIB)).status_code == 200


def test_a_stalled_body_reserves_nothing_and_is_cut_off(server):
    with ExitStack() as stack:
        stalled = [stack.enter_context(unfinished(server, 32 * MIB, 1)) for _ in range(20)]
        assert server.http.post("/mutate", content=padded(MIB)).status_code == 200
        assert {connection.getresponse().status for connection in stalled} == {408}


def test_others_are_answered_while_a_costly_pod_is_being_read(server):
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(server.http.post, "/mutate?timeout=30s", json=costly("first"))
        wait_for(lambda: server.metric("k8s_grace_bytes_in_flight"), "the costly review")
        assert is_injected(server, pod())
        assert is_injected(server, pod(container(), container("b", lifecycle=sh("true; sleep 1"))))
        assert not slow.done()
        assert "patch" in slow.result().json()["response"]


def test_reviews_that_cannot_be_finished_in_time_are_allowed_as_they_are(tmp_path):
    with webhook(tmp_path) as server, ThreadPoolExecutor(12) as pool:
        replies = pool.map(
            lambda n: server.http.post("/mutate?timeout=1s", json=costly(n)), range(12)
        )
        assert {"uid": "1", "allowed": True} in [reply.json()["response"] for reply in replies]
        assert server.metric("k8s_grace_decisions_total", reason="timeout") > 0


def peak_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", status)[1])


def test_all_that_it_accepts_at_once_fits_well_within_the_charts_limit(tmp_path):
    limit = yaml.safe_load((CHART / "values.yaml").read_text())["resources"]["limits"]["memory"]
    body = padded(MIB)

    async def burst(server):
        tls = ssl.create_default_context(cadata=server.ca.decode())
        connector = aiohttp.TCPConnector(limit=0, ssl=tls)
        timeout = aiohttp.ClientTimeout(120)
        async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:

            async def status():
                with suppress(aiohttp.ClientConnectionError):
                    async with session.post(f"{server.url}/mutate", data=body) as reply:
                        return reply.status

            return await asyncio.gather(*(status() for _ in range(600)))

    with webhook(tmp_path) as server:
        statuses = Counter(asyncio.run(burst(server)))
        print(statuses, f"{peak_bytes(server) / 1e6:.0f} MB")
        assert statuses[200] and peak_bytes(server) < int(limit.removesuffix("Mi")) * MIB * 0.6
        assert is_injected(server, pod())


def test_connections_are_capped_and_idle_ones_make_room_for_a_review(tmp_path):
    with webhook(tmp_path) as server, ExitStack() as stack:
        tls = ssl.create_default_context(cadata=server.ca.decode())
        for _ in range(MAX_CONNECTIONS + 20):
            plain = socket.create_connection(("127.0.0.1", server.port), 60)
            stack.enter_context(tls.wrap_socket(plain, server_hostname="127.0.0.1"))
        held = [x.readlink().name for x in Path(f"/proc/{server.process.pid}/fd").iterdir()]
        assert sum(name.startswith("socket:") for name in held) < MAX_CONNECTIONS + 10
        assert is_injected(server, pod())
