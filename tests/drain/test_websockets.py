"""A real WebSocket client."""

import asyncio
import signal
import time

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

RECONNECT = '{"action": "reconnect_other_node"}'


def open_socket(app, path):
    return connect(f"ws://127.0.0.1:{app.port}{path}", proxy=None)


async def last_words(socket):
    """What arrives other than ticks, then the close code, and when the close came."""
    heard = []
    try:
        while True:
            if (message := await socket.recv()) != "tick":
                heard.append(message)
    except ConnectionClosed as closed:
        return [*heard, closed.rcvd and closed.rcvd.code], time.monotonic()


@pytest.mark.parametrize("implementation", ["websockets-sansio", "wsproto"])
def test_each_client_gets_the_notice_and_then_1012_at_its_own_moment(sample, implementation):
    app = sample("uvicorn", "--ws", implementation, delay=600)

    async def clients():
        sockets = [await open_socket(app, path) for path in ["/echo", "/ticker", "/polite"] * 10]
        app.signal()
        app.wait_event("deregister")
        await sockets[0].send("still here")
        assert await sockets[0].recv() == "still here"
        app.signal(signal.SIGINT)  # Ends the delay.
        return await asyncio.gather(*map(last_words, sockets))

    words, moments = zip(*asyncio.run(clients()), strict=True)
    assert words == ([RECONNECT, 1012],) * 30
    assert max(moments) - min(moments) > 0.3
    app.wait(10)
    assert "Cut" not in app.log
    assert "Traceback" not in app.log


@pytest.mark.parametrize(("notice", "heard"), [("bye", ["bye", 1012]), (None, [1012])])
def test_the_notice_is_configurable_and_the_gate_refuses_new_sockets(sample, notice, heard):
    app = sample(websocket_notice=notice)
    assert app.status("/with_background") == 200  # Holds the drain open.

    async def client():
        socket = await open_socket(app, "/echo")
        app.signal()
        assert (await last_words(socket))[0] == heard
        with pytest.raises(InvalidStatus, match="503"):
            await open_socket(app, "/echo")

    asyncio.run(client())


@pytest.mark.parametrize(
    ("implementation", "query"),
    [("websockets-sansio", "subscribe"), ("wsproto", "subscribe&timeout")],
)
def test_a_handler_that_waits_on_a_queue_does_not_hold_the_drain(sample, implementation, query):
    app = sample("uvicorn", "--ws", implementation, drain=600)

    async def clients():
        sockets = [await open_socket(app, path) for path in ("/feed", f"/feed?{query}", "/feed")]
        await sockets[1].send("prices")
        assert [await socket.recv() for socket in sockets] == ["tick"] * 3
        await sockets.pop().close()  # Its handler never learns of this.
        app.signal()
        return [(await last_words(socket))[0] for socket in sockets]

    assert asyncio.run(clients()) == [[RECONNECT, 1012]] * 2
    app.wait()
    assert app.events[-5:] == ["unsubscribed"] * 3 + ["closed", "shutdown"]
    assert "Cut" not in app.log
    assert "Traceback" not in app.log


def test_a_handler_with_work_to_finish_outlives_an_idle_one(sample):
    app = sample(drain=600)
    ways = ["notice", "disconnect", "unanswered", "acknowledged", "pool"]

    async def clients():
        sockets = [await open_socket(app, f"/busy?{way}") for way in ways]
        for socket in sockets[2:]:
            await socket.send("pay")
        sockets.append(await open_socket(app, "/feed"))
        app.signal()
        await asyncio.gather(*map(last_words, sockets))

    asyncio.run(clients())
    app.wait_event("unsubscribed")
    time.sleep(1.5)  # The sockets closed up to a second apart.
    app.flag("release").touch()
    app.wait()
    assert app.events.count("released") == len(ways)
