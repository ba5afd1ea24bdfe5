"""Traffic that meets a Pod's deletion. A shape raises what it lost, or else returns."""

import http.client
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from typing import NamedTuple

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect as open_websocket

from .http2 import Refused
from .scene import WITHDRAWN, Lost, expect

NOTICE = '{"action":"reconnect_other_node"}'


class Shape(NamedTuple):
    run: Callable
    needs: str  # What the server must speak.
    # It goes on for as long as the Pod lets it.
    endless: bool = False
    # It races with SIGTERM, so it is judged only where the agent promises to keep it.
    racy: bool = False
    # It needs Pods of its own, whose drain is too short for it. So it is only compared.
    past_the_drain: bool = False


SHAPES = {}


def shape(needs, **traits):
    def note(run):
        SHAPES[run.__name__] = Shape(run, needs, **traits)
        return run

    return note


def ask(connection, path, method="GET"):
    connection.request(method, path)
    response = connection.getresponse()
    response.body = response.read()
    return response


def expect_done(response):
    expect((response.status, response.body), (200, b"done"))


def read_response(sock):
    with http.client.HTTPResponse(sock) as response:
        response.begin()
        response.body = response.read()
        return response


def head(path, length=0):
    return f"POST {path} HTTP/1.1\r\nHost: web\r\nContent-Length: {length}\r\n\r\n".encode()


@shape("http")
def request_in_flight(scene):
    scene.leaving()
    expect_done(ask(scene.http(), f"/work?ms={scene.ms_until(1)}"))


@shape("http")
def request_from_before_the_deletion(scene):
    connection = scene.http()
    connection.request("GET", f"/work?ms={scene.ms_until(1)}")
    scene.leaving()
    expect(connection.getresponse().read(), b"done")


@shape("http")
def streamed_answer_to_a_post(scene):
    scene.leaving()
    expect_done(ask(scene.http(), f"/stream?ms={scene.ms_until(1)}", "POST"))


@shape("http")
def big_response_to_a_slow_reader(scene):
    scene.leaving()
    connection = scene.http()
    connection.request("GET", "/big")
    scene.at(1.6)  # After all other requests, so that it alone holds the hook.
    expect(len(connection.getresponse().read()), 16 << 20)


@shape("http")
def head_in_pieces(scene):
    sock = scene.connect()
    sock.sendall(head("/work"))
    read_response(sock)
    scene.at(-0.5)
    sock.sendall(b"GET /work HTTP/1.1\r\n")
    scene.at(1)
    sock.sendall(b"Host: web\r\n\r\n")
    expect_done(read_response(sock))


@shape("http")
def first_head_in_pieces(scene):
    scene.leaving()
    sock = scene.connect()
    sock.sendall(b"GE")
    scene.at(1)
    sock.sendall(b"T /work HTTP/1.1\r\nHost: web\r\n\r\n")
    expect_done(read_response(sock))


@shape("http")
def body_in_pieces(scene):
    scene.leaving()
    sock = scene.connect()
    sock.sendall(head("/work", 4) + b"ab")
    scene.at(1)
    sock.sendall(b"cd")
    expect_done(read_response(sock))


@shape("http", racy=True)
def request_just_after_the_delay(scene):
    """It connects as the delay ends, and sends 100 ms later. So do others while the hook waits."""
    scene.at(-0.02)
    while scene.now < 0.7 and not scene.pod.signalled.is_set():
        began, is_first = time.monotonic(), scene.now < 0
        try:
            sock = scene.connect()
            time.sleep(0.1)
            sock.sendall(head("/work"))
            if time.monotonic() - began < 0.2:  # Or else this machine was too busy to keep time.
                read_response(sock)
        except (OSError, http.client.HTTPException):
            was_in_time = time.monotonic() - began < 0.2
            if was_in_time and (is_first or not scene.pod.signalled.wait(0.1)):
                raise


def _upload(scene, pieces, size):
    scene.leaving()
    sock = scene.connect()
    sock.sendall(head("/early", pieces * size))
    for _ in range(pieces):
        time.sleep(0.05)
        sock.sendall(bytes(size))
    expect_done(read_response(sock))


@shape("http")
def early_answer_to_a_small_upload(scene):
    _upload(scene, 4, 2000)


@shape("http")
def early_answer_to_a_large_upload(scene):
    _upload(scene, 4, 250_000)


@shape("http")
def pipelined_requests(scene):
    """Those that are run must be answered. A client sends again what follows a `close`."""
    scene.leaving()
    sock = scene.connect()
    sock.sendall(b"".join(head(f"/work?mark=piped{number}") for number in range(5)))
    answered, closes = 0, False
    with sock.makefile("rb") as incoming:
        while answered < 5 and not closes:
            expect(incoming.readline()[:12], b"HTTP/1.1 200")
            headers = http.client.parse_headers(incoming)
            if length := headers["Content-Length"]:
                incoming.read(int(length))
            else:
                while incoming.read(int(incoming.readline(), 16) + 2) != b"\r\n":
                    pass
            answered, closes = answered + 1, headers["Connection"] == "close"
    time.sleep(0.3)
    run = sum(scene.has_mark(f"piped{number}") for number in range(5))
    if run != answered:
        raise Lost(f"{run} were run, and {answered} answered")


@shape("http", racy=True)
def app_sets_keep_alive(scene):
    connection = scene.http()
    ask(connection, "/work")
    scene.leaving()
    response = ask(connection, "/own")
    expect_done(response)
    expect([value.lower() for value in response.headers.get_all("Connection", [])], ["close"])
    expect(response.headers.get_all("Set-Cookie"), ["a=1", "b=2"])


@shape("http", racy=True)
def idle_connection_lasts_the_delay(scene):
    connection = scene.http()
    kept = not ask(connection, "/work").will_close
    scene.at(-0.5)
    if kept and scene.now < -0.2:
        expect_done(ask(connection, "/work"))


@shape("http", endless=True, racy=True)
def idle_connections_are_closed(scene):
    """If they were not, they would hold the hook, or the app's own shutdown."""
    used, silent = scene.connect(), scene.connect()
    used.sendall(head("/work"))
    read_response(used)
    scene.at(0)
    for sock in used, silent:
        with suppress(ConnectionResetError):
            expect(sock.recv(1), b"")


@shape("http", endless=True, racy=True)
def kept_alive_load(scene):
    """As through a ClusterIP: a connection stays with its Pod until the Pod asks it to close."""
    connection = scene.http()
    scene.at(-scene.delay)
    while True:
        response = ask(connection, "/work?ms=20", "POST")
        expect_done(response)
        if response.will_close and scene.now > WITHDRAWN:
            return
        if response.will_close:
            connection = scene.http()


@shape("http", endless=True)
def exit_handlers(scene):
    ask(scene.http(), "/at-exit?mark=exited")
    scene.at(0)
    scene.wait_mark("exited")


@shape("http", past_the_drain=True)
def request_that_outlasts_the_drain(scene):
    scene.leaving()
    expect_done(ask(scene.http(), f"/work?ms={scene.ms_until(1.8)}"))


@shape("http", past_the_drain=True)
def work_after_the_response(scene):
    scene.leaving()
    expect(ask(scene.http(), f"/after?mark=after&ms={scene.ms_until(2.6)}", "POST").status, 202)
    scene.wait_mark("after")


@shape("tcp")
def exchange_over_tcp(scene):
    scene.leaving()
    sock = scene.connect()
    sock.sendall(b"%d\n" % scene.ms_until(1))
    expect(sock.recv(4), b"done")


@shape("events", endless=True)
def event_stream(scene):
    """It lasts the delay, ends as a whole response, and the app sees its client go."""
    connection = scene.http()
    connection.request("GET", "/events?mark=unsubscribed")
    response = connection.getresponse()
    scene.at(-scene.delay)
    response.read()
    if scene.now < -0.2:
        raise Lost("it was ended while callers were still coming")
    scene.wait_mark("unsubscribed")


@shape("websocket", endless=True)
def websocket(scene):
    """It lasts the delay with its messages whole, and then gets the notice and a 1012."""
    message, others = "m" * scene.server.message_size, []
    with open_websocket("ws://web/socket", sock=scene.connect(), compression=None) as peer:
        scene.at(-scene.delay)
        try:
            while True:
                with suppress(ConnectionClosed):  # What came before the close is still to be read.
                    peer.send(message)
                while (received := peer.recv(30)) != message:
                    others.append(received)
                time.sleep(0.05)
        except ConnectionClosed as closed:
            expect((others, closed.rcvd and closed.rcvd.code), ([NOTICE], 1012))
    if scene.now < -0.2:
        raise Lost("it was closed while callers were still coming")


def _work(connection, protocol, ms):
    if protocol == "grpc":
        return connection.call("/sample.Sample/Work", b"%d" % ms)
    return connection.get(f"/work?ms={ms}")


def _expect_answer(future):
    headers, body = future.result(30)
    expect((headers[":status"], headers.get("grpc-status", "0"), body[-4:]), ("200", "0", b"done"))


def _call_in_flight(scene, protocol):
    answer = _work(scene.http2(), protocol, scene.ms_until(1))
    scene.at(0)
    _expect_answer(answer)


def _load(scene, protocol, forgiven=()):
    """Calls that overlap, from a client that comes straight back while the routes still stand."""
    connection, connections, answers, lost = scene.http2(), 1, [], []
    _expect_answer(_work(connection, protocol, 0))
    scene.at(-scene.delay)
    try:
        while (answer := _work(connection, protocol, 50)) or scene.now < WITHDRAWN:
            if answer:
                answers.append(answer)
                time.sleep(0.01)
                # A stalled server must not get more than the 100 streams at once that it allows.
                wait(answers[-50:-49], timeout=30)
            else:
                connection, connections = scene.http2(), connections + 1
    except OSError as error:
        lost.append(error)
    for answer in answers:
        try:
            with suppress(*forgiven):
                _expect_answer(answer)
        except (OSError, Lost) as error:
            lost.append(error)
    if connections > 5:
        raise Lost(f"it was sent away {connections} times", len(answers))
    if lost:
        raise Lost(f"{len(lost)} of {len(answers)} calls: {lost[0]!r}", len(lost))


def _idle(scene, protocol):
    connection = scene.http2()
    _expect_answer(_work(connection, protocol, 0))
    scene.at(0)
    connection.closed.wait(30)
    if not connection.told_to_go.is_set():
        raise Lost("it got no GOAWAY")


@shape("http2")
def http2_call_in_flight(scene):
    _call_in_flight(scene, "http2")


@shape("http2", endless=True)
def http2_load_with_no_retries(scene):
    _load(scene, "http2")


@shape("http2", endless=True)
def http2_idle_connection(scene):
    _idle(scene, "http2")


@shape("grpc")
def grpc_call_in_flight(scene):
    _call_in_flight(scene, "grpc")


@shape("grpc", endless=True)
def grpc_load(scene):
    _load(scene, "grpc", [Refused])  # A gRPC client sends a refused call again by itself.


@shape("grpc", endless=True)
def grpc_idle_connection(scene):
    _idle(scene, "grpc")
