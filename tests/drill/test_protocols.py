"""The clients of HTTP/2, gRPC and WebSockets, against real servers."""

import asyncio
import base64
import hashlib
import json
import socket
import subprocess
import threading
from contextlib import ExitStack

import pytest

from drill.other_servers import grpcio, node_http2, tls_from, websockets
from drill.sending import failures, plan_for, send, under_load, until
from drill.servers import serving
from k8s_grace_drill import plan
from k8s_grace_drill.trust import Trust
from support.programs import free_port, ours


@pytest.fixture(scope="module")
def node():
    with node_http2() as address:
        yield address


@pytest.fixture(scope="module")
def certs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certs")
    issue = [ours("k8s-grace-certs"), "issue", "--dir", directory, "--name", "shop.example"]
    subprocess.run(issue, check=True, capture_output=True)
    return directory


@pytest.mark.parametrize("scheme", ["h2c", "grpc"])
@pytest.mark.parametrize(
    ("act", "kinds"),
    [
        ("ok", ["", ""]),
        ("503", ["503"]),
        ("abort", ["reset"]),
        ("refuse", ["refused-stream"]),
        ("cut", ["", "reset", ""]),
        ("goaway-and-cut", ["reset"]),
        ("two-steps", ["", ""]),
    ],
)
def test_each_end_of_a_stream_has_its_kind(node, scheme, act, kinds):
    outcomes = send(f"{scheme}://{node}/shop.Cart/{act}", len(kinds))
    assert [outcome.failure for outcome in outcomes] == kinds
    if act in ("ok", "cut", "two-steps"):
        assert outcomes[1].reused == (act != "two-steps")
    assert not any(outcome.after_silent_close for outcome in outcomes)
    assert any(outcome.resent for outcome in outcomes) == ((scheme, act) == ("grpc", "refuse"))


def test_a_request_that_crosses_a_goaway_is_lost_over_http2_and_sent_again_over_grpc(node):
    assert failures(f"h2c://{node}/crossed", 2) == ["", "refused-stream"]
    _, second = send(f"grpc://{node}/shop.Cart/crossed", 2)
    assert (second.failure, second.resent, second.reused) == ("", True, False)


def test_http2_carries_the_whole_request_and_bodies_larger_than_its_windows(node):
    request = {"method": "PUT", "headers": (("X-Key", "1"),), "body": bytes(2**20)}
    assert failures(f"h2c://a:b@{node}/echo", 2, **request) == ["", ""]
    assert failures(f"h2c://{node}/echo", **request) == ["400"]
    assert failures(f"h2c://{node}/503", 2, **request) == ["503", "503"]  # answered before its end


def test_http2_notices_a_cache_and_a_close_with_no_goaway(node):
    assert send(f"h2c://{node}/cached")[0].cached
    _, second = send(f"h2c://{node}/close-silently", 2, pause=0.5)
    assert (second.failure, second.after_silent_close) == ("", True)


@pytest.mark.parametrize("scheme", ["h2c", "grpc", "ws"])
def test_a_closed_port_is_refused_each_time_and_silence_is_a_timeout(scheme, monkeypatch):
    assert failures(f"{scheme}://127.0.0.1:{free_port()}", 2) == ["refused", "refused"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"{scheme}://127.0.0.1:{silent.getsockname()[1]}"
        assert failures(url, timeout=0.1) == ["timeout"]

    def no_such_name(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    assert failures(f"{scheme}://localhost:{free_port()}") == ["dns"]


def test_a_refusal_is_not_hidden_by_the_names_other_address(monkeypatch):
    def two_addresses(host, port, *_, **__):
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (f"127.0.0.{n}", port)) for n in (1, 2)]

    with grpcio() as server:
        monkeypatch.setattr(socket, "getaddrinfo", two_addresses)
        url = f"grpc://{server.address.replace('127.0.0.1', 'localhost')}"
        assert sorted(failures(url, 4, connection="new")) == ["", "", "refused", "refused"]


@pytest.mark.parametrize("scheme", ["https", "h2", "grpcs", "wss"])
def test_tls_is_checked_against_the_host_header(scheme, certs):
    with ExitStack() as stack:
        address = {
            "https": lambda: stack.enter_context(serving(tls=tls_from(certs))).url[8:],
            "h2": lambda: stack.enter_context(node_http2(certs)),
            "grpcs": lambda: stack.enter_context(grpcio(certs)).address,
            "wss": lambda: stack.enter_context(websockets(tls_from(certs))).address,
        }[scheme]()
        url, trust = f"{scheme}://{address}/shop.Cart/ok", Trust(str(certs / "ca.crt"))
        host = (("Host", "shop.example:443"),)
        assert failures(url, headers=host) == ["tls"]
        assert failures(url, trust=trust) == ["tls"]
        assert failures(url, trust=trust, headers=host) == [""]
        if scheme != "grpcs":
            assert failures(url, trust=Trust(insecure=True)) == [""]
        if scheme == "https":
            for other in "h2", "grpcs":
                assert failures(f"{other}://{address}", trust=trust, headers=host) == ["not-http2"]


@pytest.mark.parametrize(("connection", "peers"), [("new", 3), ("kept-alive", 1)])
def test_grpc_asks_for_health_and_takes_any_answer(connection, peers):
    with grpcio() as server:
        url = f"grpc://{server.address}"
        assert failures(url, 3, connection=connection, body=b"for another URL") == [""] * 3
    assert {call[:2] for call in server.calls} == {("/grpc.health.v1.Health/Check", b"")}
    assert len({call[2] for call in server.calls}) == peers


def test_grpc_sends_a_message_and_its_metadata_once_and_names_the_status():
    headers = plan.headers(["X-Key: 1", "Trace-Bin: AP8"], has_body=True)
    with grpcio() as server:
        url = f"grpc://{server.address}/shop.Cart/"
        assert failures(f"{url}UNAVAILABLE", body=b"\n\1a", headers=headers) == ["grpc-unavailable"]
        ((method, message, _, metadata),) = server.calls
        assert (method, message) == ("/shop.Cart/UNAVAILABLE", b"\n\1a")
        assert {("x-key", "1"), ("trace-bin", b"\0\xff")} < set(map(tuple, metadata))
        assert failures(f"{url}NOT_FOUND") == ["grpc-not-found"]
        assert failures(f"{url}NOT_FOUND", expected=plan.statuses("grpc-not-found")) == [""]


@pytest.mark.parametrize(("body", "message"), [("é".encode(), "é"), (b"\xff", b"\xff")])
def test_a_websocket_is_kept_and_carries_text_or_bytes(body, message):
    with websockets() as server:
        assert failures(f"ws://{server.address}", 2, body=body) == ["", ""]
    assert (len(server.sockets), server.messages[0]) == (1, message)


@pytest.mark.parametrize(
    ("end", "code", "fails"),
    [
        (lambda x: x.close(1012), 1012, False),
        (lambda x: x.close(4000), 4000, False),
        (lambda x: x.close(None), 1005, False),
        (lambda x: x.close(1011), 1011, True),
        (lambda x: x.socket.shutdown(socket.SHUT_RDWR), 1006, True),
    ],
)
def test_each_websockets_end_is_counted_once_and_it_is_opened_again(end, code, fails):
    async def scene(load):
        (tally,) = load.tallies
        await until(lambda: tally.answered.total() >= 6)
        old = list(server.sockets)
        for each in old:
            await asyncio.to_thread(end, each)
        await until(lambda: tally.closes.total() >= len(old) and len(server.sockets) > len(old))
        ended.append(len(old))

    ended = []
    with websockets() as server:
        tally = under_load(plan_for(f"ws://{server.address}", rate=100), scene)
    assert tally.closes == {code: ended[0]}
    assert tally.kinds == ({f"ws-{code}": ended[0]} if fails else {})


def upgrading(then):
    """Completes the handshake, writes `then`, and reads until the client has gone."""

    def behave(exchange):
        key = exchange.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        exchange.answer(
            101, then, Upgrade="websocket", Connection="upgrade", Sec_WebSocket_Accept=accept
        )
        exchange.rfile.read()
        exchange.hang_up()

    return behave


@pytest.mark.parametrize(
    ("behave", "kind"),
    [
        (lambda x: x.answer(503), "503"),
        (lambda x: x.answer(200), "200"),
        (lambda x: x.answer(307, Location="/elsewhere"), "307"),
        (lambda x: x.hang_up(), "reset"),
        (upgrading(b"\x88\x02\x03\xe8"), "ws-1000"),  # closed at once: it has refused us
        (upgrading(b"\x88\x02\x03\xf4"), ""),  # likewise, but with 1012
        (upgrading(b""), "timeout"),
    ],
)
def test_a_websocket_that_does_not_open_has_its_kind(behave, kind):
    with serving(behave) as server:
        url = server.url.replace("http", "ws")
        assert failures(url, timeout=1 if kind == "timeout" else 20) == [kind]
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("url", "flags", "words"),
    [
        ("http://{node}", [], "use h2c:// or grpc://"),
        ("h2c://{app}", [], "for HTTP/1, use http://"),
        ("grpc://{app}", [], "for HTTP/1, use http://"),
        ("grpc://{node}/shop.Cart/page", [], "not gRPC: use h2c://"),
        ("ws://{app}", [], "answers 200 on a new connection; it did not open a WebSocket"),
        ("grpc://{app}/GetCart", [], "grpc://HOST:PORT/SERVICE/METHOD"),
        ("grpc://{app}", ["-d", "x"], "--data needs a method"),
        ("grpc://{app}/shop.Cart/Get", ["-d", '{"id": 1}'], "protoc --encode"),
        ("grpc://{app}", ["-X", "PUT"], "--method is for HTTP"),
        ("grpc://{app}", ["-H", "X-Name: é"], "printable ASCII"),
        ("grpc://{app}", ["--expect", "grpc-unavailable"], "--expect takes"),
        ("grpcs://{app}", ["--insecure"], "takes no --insecure"),
        ("h2c://{app}", ["-H", "TE: gzip"], "cannot send a TE header"),
    ],
)
def test_a_wrong_scheme_or_request_is_explained(drill, api, app, node, url, flags, words):
    def refuse_http2(exchange, *_, **__):
        exchange.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    app.RequestHandlerClass = type("H", (app.RequestHandlerClass,), {"send_error": refuse_http2})
    url = url.format(node=node, app=app.url.removeprefix("http://"))
    status, _, err = drill("deploy/pay", "--url", url, "--yes", *flags)
    assert (status, api.restarted.is_set()) == (2, False)
    assert words in err


@pytest.mark.parametrize("code", [1012, 1006])
def test_a_drill_tells_how_the_websockets_ended_and_fails_on_1006(drill, api, node, code, tmp_path):
    def stop_the_pod():
        if api.deleted.wait(60):
            for each in list(server.sockets):
                each.close(code) if code == 1012 else each.socket.shutdown(socket.SHUT_RDWR)
        api.may_finish.set()

    api.may_finish.clear()
    report = tmp_path / "report.html"
    with websockets() as server:
        threading.Thread(target=stop_the_pod).start()
        urls = f"ws://{server.address}", f"grpc://{node}/shop.Cart/ok", f"h2c://{node}/ok"
        flags = "--warm-up=0.5 --cool-down=1 --timeout=20 --connections=kept-alive --yes --json"
        flags += " --young=0"
        flags = [*flags.split(), f"--report={report}", *(f"--url={url}" for url in urls)]
        verdict = json.loads(drill("deploy/pay", *flags)[1])
    lanes = {lane["protocol"]: lane for lane in verdict["lanes"]}
    assert [name for name, lane in lanes.items() if lane["sent"]] == ["websocket", "grpc", "http2"]
    ((ended, count),) = lanes["websocket"]["close_codes"].items()
    assert (ended, verdict["failed"]) == (str(code), count if code == 1006 else 0)
    assert [cause["name"] for cause in verdict["causes"]] == ["websocket-cut"] * (code == 1006)
    assert f"{verdict['failed']} cut with none (1006)" in report.read_text()
