"""The client and the pacing, against real sockets."""

import asyncio
import errno
import socket
import threading
import time

import aiohttp
import pytest

from drill.sending import failures, plan_for, send, under_load
from drill.servers import Exchange, serving
from k8s_grace_drill import load as load_module
from k8s_grace_drill import plan
from k8s_grace_drill.clients.http1 import Http1Caller
from support.programs import free_port


def cut_when_reused(cut):
    return lambda exchange: cut(exchange) if exchange.served else exchange.answer()


@pytest.mark.parametrize("cut", [Exchange.hang_up, Exchange.reset])
@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "POST"])
def test_a_request_on_a_cut_connection_fails_and_is_not_sent_again(method, cut):
    with serving(cut_when_reused(cut)) as server:
        first, second = send(server.url, 2, method=method)
    assert (first.failure, second.failure, second.reused) == ("", "reset", True)
    assert len(server.requests) == 2


def test_aiohttp_left_to_itself_would_hide_that_failure():
    async def twice(url):
        async with aiohttp.ClientSession() as session:
            for _ in range(2):
                async with session.get(url) as response:
                    assert await response.read() == b"ok"

    with serving(cut_when_reused(Exchange.hang_up)) as server:
        asyncio.run(twice(server.url))
    assert len(server.requests) == 3


def test_a_refusal_is_not_hidden_by_the_names_other_address(app, monkeypatch):
    def two_addresses(host, port, *_, **__):
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (f"127.0.0.{n}", port)) for n in (1, 2)]

    monkeypatch.setattr(socket, "getaddrinfo", two_addresses)
    found = failures(f"http://localhost:{app.server_port}", 4, connection="new")
    assert sorted(found) == ["", "", "refused", "refused"]


def half_a_body(exchange):
    exchange.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nhalf")
    exchange.hang_up()


@pytest.mark.parametrize(
    ("behave", "kind"),
    [
        (lambda x: x.answer(204, b""), ""),
        (lambda x: x.answer(502), "502"),
        (lambda x: x.answer(503), "503"),
        (lambda x: x.answer(504), "504"),
        (lambda x: x.answer(404), "404"),
        (lambda x: x.answer(308, Location="/elsewhere"), "308"),
        (Exchange.reset, "reset"),
        (half_a_body, "reset"),
        (lambda x: x.wfile.write(b"SSH-2.0\r\n\r\n"), "not-http"),
    ],
)
def test_each_failure_has_its_kind(behave, kind):
    with serving(behave) as server:
        assert failures(server.url) == [kind]
    assert len(server.requests) == 1


def test_a_closed_port_is_refused_and_silence_is_a_timeout():
    assert failures(f"http://127.0.0.1:{free_port()}") == ["refused"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert failures(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.1) == ["timeout"]


def test_running_out_of_files_is_not_blamed_on_the_workload(app, monkeypatch):
    def no_files(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(Http1Caller, "_dial", no_files)
    assert failures(app.url) == ["unsent"]


@pytest.mark.parametrize(("connection", "served"), [("new", [0, 0, 0]), ("kept-alive", [0, 1, 2])])
def test_connections_are_new_or_kept_and_cookies_never_pin_a_pod(connection, served):
    seen = []
    with serving(lambda x: (seen.append(x.served), x.answer(Set_Cookie="pod=1"))) as server:
        send(server.url.replace("127.0.0.1", "localhost"), 3, connection=connection)
    assert seen == served
    assert not any("Cookie" in headers for _, _, headers, _ in server.requests)


@pytest.mark.parametrize(("headers", "silent"), [({}, True), ({"Connection": "close"}, False)])
def test_a_connection_closed_without_notice_is_noticed(headers, silent):
    with serving(lambda x: (x.answer(**headers), x.hang_up())) as server:
        _, second = send(server.url, 2, pause=0.2)
    assert (second.failure, second.after_silent_close) == ("", silent)


@pytest.mark.parametrize("connection", ["new", "kept-alive"])
def test_requests_leave_while_none_is_answered(connection):
    release = threading.Event()

    async def scene(load):
        while len(server.requests) < 20:
            await asyncio.sleep(0.01)
        release.set()

    with serving(lambda x: (release.wait(), x.answer())) as server:
        tally = under_load(plan_for(server.url, connection, rate=100), scene)
    assert tally.sent == tally.answered.total() == len(server.requests) >= 20


def test_after_a_stall_it_counts_what_it_missed_and_never_exceeds_the_rate(app):
    async def scene(load):
        time.sleep(0.8)
        await asyncio.sleep(0.05)

    began = time.monotonic()
    tally = under_load(plan_for(app.url, rate=50), scene)
    assert tally.unsent.total() >= 14
    assert tally.sent + tally.unsent.total() <= 50 * (time.monotonic() - began) + 1


def test_requests_in_flight_are_bounded(monkeypatch):
    monkeypatch.setattr(load_module, "MAX_IN_FLIGHT", 5)
    release = threading.Event()

    async def scene(load):
        while load.tallies[0].unsent.total() < 10 or len(server.requests) < 5:
            await asyncio.sleep(0.01)
        load.stop()
        release.set()

    with serving(lambda x: (release.wait(), x.answer())) as server:
        assert under_load(plan_for(server.url, rate=200), scene).sent == 5


def test_each_stream_meets_every_pod_behind_a_round_robin_proxy(app):
    async def scene(load):
        while len(app.requests) < 100:
            await asyncio.sleep(0.01)

    under_load(plan.Plan(plan.streams([app.url], ["new", "kept-alive"], 100)), scene)
    met = {(n % 2, headers["Connection"]) for n, (_, _, headers, _) in enumerate(app.requests)}
    assert len(met) == 4


def test_connections_opened_in_a_slow_spell_do_not_idle_into_the_servers_timeout():
    release, connections = threading.Event(), set()

    async def scene(load):
        while len(server.requests) < 25:
            await asyncio.sleep(0.01)
        load.stop()
        release.set()
        await load.land()
        while sum(x.fileno() != -1 for x in connections) != 20:  # a second's worth
            await asyncio.sleep(0.01)

    with serving(lambda x: (connections.add(x.connection), release.wait(), x.answer())) as server:
        assert under_load(plan_for(server.url, rate=20), scene).answered.total() >= 25
