"""What the Node agent does to connections, beyond the shapes of against_a_sleep/."""

import gzip
import http.client
import socket
import time
from contextlib import ExitStack, closing

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect as open_websocket

from agents.against_a_sleep.http2 import Connection
from agents.samples import cases
from support.kubelet import Pod, later
from support.programs import wait_for
from support.runtimes import APPS, node, node_app, node_routes

STATE = "/k8s-grace/state/web"
VERSIONS = cases({"node": None}, {"node26": "26"})


def connect(pod):
    return socket.create_connection(("127.0.0.1", pod.port), timeout=30)


def request(path):
    return f"GET {path} HTTP/1.1\r\nHost: web\r\n\r\n".encode()


def order(pod, state):
    """In the hook's place, which would keep its own time and empty `arrivals` as it reads."""
    directory = pod.path(STATE)
    directory.mkdir(exist_ok=True)
    (directory / "arrivals").touch()
    (directory / "order.new").write_text(f"{state} 0 0 {state}\n")
    (directory / "order.new").rename(directory / "order")


def leaving(pod):
    order(pod, "leaving")
    pod.wait_log("k8s-grace: leaving")


def report(pod):
    return dict(word.split("=") for word in (pod.path(STATE) / "report.1").read_text().split())


def app(script, version=None, **options):
    listens = f"require('http').createServer({script}).listen(process.env.PORT, '127.0.0.1')"
    return Pod([node(version), "-e", listens], "node", **options)


@pytest.mark.parametrize("version", VERSIONS)
def test_only_the_answer_to_the_latest_request_closes(version):
    script = """(request, response) => {
      console.log("ran", request.url);
      let size = 0;
      request.on("data", (part) => (size += part.length));
      request.on("end", () => console.log("read", size));
      if (request.url === "/hints") response.writeEarlyHints({ link: "</a.css>; rel=preload" });
      if (request.url === "/open") response.write("do");
      if (request.url === "/slow" || request.url === "/open") setTimeout(() => response.end(), 300);
      else response.end();
    }"""

    def closes(sock):
        with sock.makefile("rb") as answers:
            heads = answers.read().split(b"HTTP/1.1 ")[1:]
        return [(int(head[:3]), b"Connection: close" in head) for head in heads]

    with app(script, version) as pod:
        leaving(pod)
        with connect(pod) as sock:
            sock.sendall(request("/") + request("/slow") + request("/hints"))
            assert closes(sock) == [(200, False), (200, False), (103, False), (200, True)]

        with connect(pod) as sock:
            sock.sendall(request("/open"))
            sock.recv(1, socket.MSG_PEEK)
            sock.sendall(request("/too-late"))
            assert closes(sock) == [(200, True)]
        assert "/too-late" not in pod.log

        with closing(http.client.HTTPConnection("127.0.0.1", pod.port, timeout=30)) as connection:
            connection.request("POST", "/", bytes(8 << 20))
            assert connection.getresponse().will_close
            pod.wait_log(f"read {8 << 20}")


def test_a_request_that_waits_behind_a_blocked_event_loop_is_not_idle():
    script = """(request, response) => {
      console.log("ran", request.url);
      const order = `${process.env.K8S_GRACE_AGENT_DIR}/order`;
      while (request.url === "/block" && fs.readFileSync(order, "utf8").startsWith("leaving"));
      response.end();
    }"""
    with app(script) as pod, connect(pod) as waiting, connect(pod) as blocking:
        leaving(pod)
        wait_for(lambda: report(pod)["busy"] == "0", "both to be idle")
        blocking.sendall(request("/block"))
        pod.wait_log("ran /block")
        waiting.sendall(request("/"))
        order(pod, "draining")
        assert waiting.recv(12) == b"HTTP/1.1 200"


def test_the_first_request_of_each_connection_is_reported_at_a_bounded_rate():
    def arrivals():
        lines = (pod.path(STATE) / "arrivals").read_text("latin-1").splitlines()
        assert all(abs(float(line.split()[0]) - time.time()) < 60 for line in lines)
        return [line.partition(" ")[2] for line in lines]

    with Pod(agent="node", **node_routes("http")) as pod, connect(pod) as old:
        old.sendall(request("/before"))
        old.recv(4096)
        leaving(pod)
        old.sendall(request("/second"))
        old.recv(4096)
        pod.get("/a?secret", {"User-Agent": "curl\t/8 \xe9"})
        pod.get("/" + "b" * 300, {"User-Agent": "c" * 300})
        with open_websocket("ws://web/socket", sock=connect(pod), user_agent_header="browser"):
            pass
        assert arrivals() == ["/a curl/8 \xe9", f"/{'b' * 199} {'c' * 200}", "/socket browser"]

        began = time.monotonic()
        for number in range(200):
            pod.get("/same")
            pod.get(f"/{number}")
        seconds = int(time.monotonic() - began) + 2
        assert 1 <= arrivals().count("/same ") <= seconds
        assert len(arrivals()) <= 50 * seconds


def streams_app(version=None, **env):
    env |= {"NODE_PATH": node_app("neighbours") / "node_modules"}
    command = [node(version), APPS / "node/streams.cjs"]
    return Pod(command, "node", env=env, settings={"delay": 1})


def until_closed(peer):
    messages = []
    try:
        while True:
            messages.append(peer.recv(30))
    except ConnectionClosed as closed:
        return messages, closed.rcvd and closed.rcvd.code, time.monotonic()


def test_websockets_and_event_streams_end_whole_and_not_all_at_once():
    socket_io = """
        const socket = require("socket.io-client")(`ws://127.0.0.1:${process.env.PORT}`, { transports: ["websocket"] });
        socket.on("connect", () => fs.writeFileSync("connected", ""));
        socket.on("disconnect", () => { console.log("reconnects:", socket.active); process.exit(); });
    """  # noqa: E501
    with streams_app(K8S_GRACE_WEBSOCKET_NOTICE="bye") as pod, ExitStack() as stack:
        io = later(lambda: pod.exec([node(), "-e", socket_io]))
        peers = [open_websocket("ws://web/", sock=connect(pod)) for _ in range(10)]
        ends = [later(lambda p=peer: until_closed(stack.enter_context(p))) for peer in peers]
        deaf = stack.enter_context(connect(pod))  # It never answers the close frame.
        upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
        deaf.sendall(
            request("/")[:-2] + f"{upgrade}Sec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode()
        )
        events = {}
        for encoding in "identity", "gzip":
            connection = http.client.HTTPConnection("127.0.0.1", pod.port, timeout=30)
            stack.callback(connection.close)
            connection.request("GET", "/", headers={"Accept-Encoding": encoding})
            events[encoding] = later(connection.getresponse().read)
        pod.wait_until((pod.home / "connected").exists, "Socket.IO")
        peers[0].send("4500")  # Its own moment comes between the two fragments.

        stop = pod.delete().result()
        messages, codes, times = zip(*(end.result() for end in ends), strict=True)
        assert (messages, codes) == ((["done", "bye"], *[["bye"]] * 9), (1012,) * 10)
        assert max(times[1:]) - min(times[1:]) > 1
        assert events["identity"].result().endswith(b"tick\n\n")
        assert gzip.decompress(events["gzip"].result()).endswith(b"tick\n\n")
        assert io.result().stdout == "reconnects: true\n"
        assert (stop.status, stop.hook < 10) == (143, True)


def test_streams_that_are_kept_stay_open_and_hold_only_the_process():
    with (
        streams_app(K8S_GRACE_STREAMS="keep") as pod,
        open_websocket("ws://web/", sock=connect(pod)) as peer,
        connect(pod) as events,
    ):
        events.sendall(request("/"))
        stop = pod.delete()
        pod.signalled.wait()
        assert report(pod).items() >= {"ports": str(pod.port), "busy": "0", "open": "2"}.items()
        peer.send("300")
        assert peer.recv(30) == "done"
        events.close()
        peer.close()
        assert stop.result().status == 143


@pytest.mark.parametrize("version", VERSIONS)
def test_an_http2_client_is_told_in_two_steps_and_not_spun(version):
    with Pod(agent="node", **node_routes("http2", version)) as pod:
        old = Connection(connect(pod))
        events = old.get("/events")
        old.get("/work").result(30)
        leaving(pod)
        assert old.told_to_go.wait(30)

        began, new = time.monotonic(), Connection(connect(pod))
        new.get("/work?first")
        assert new.told_to_go.wait(30)
        assert time.monotonic() - began >= 1
        assert (pod.path(STATE) / "arrivals").read_text().split()[1:] == ["/work"]
        assert (old.last_streams, events.done()) == ([2**31 - 1, 3], False)


def test_an_event_stream_over_http2_ends_whole():
    with Pod(agent="node", **node_routes("http2")) as pod:
        stop = pod.delete()
        pod.wait_log("k8s-grace: leaving")
        events = Connection(connect(pod)).get("/events?mark=gone")
        assert stop.result().status == 143
        assert pod.lines[-1] == "stopped: nothing is in flight"  # So both its ports are counted.
        assert "last-request=" in pod.messages["web"]
        assert events.result()[1].endswith(b"tick\n\n")
        assert (pod.home / "gone").exists()
