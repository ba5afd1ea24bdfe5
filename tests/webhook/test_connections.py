"""What a connection holds on to, and when it may be closed to make room."""

import asyncio
import gc
import weakref
from unittest.mock import Mock

import pytest
from fastapi import Response
from uvicorn import Config
from uvicorn.server import ServerState

from k8s_grace_webhook.connections import Connection


async def answered(request):
    """A connection on which the app has answered without reading any body."""
    options = Config(Response(), log_config=None, timeout_keep_alive=120, interface="asgi3")
    transport = Mock(get_extra_info=lambda *_: None, is_closing=lambda: False)
    connection = Connection(options, server := ServerState(), {})
    connection.connection_made(transport)
    connection.data_received(request)
    await asyncio.wait(server.tasks)
    assert connection.cycle.response_complete
    return connection


@pytest.mark.parametrize("error", [None, ConnectionResetError()], ids=["closed", "reset"])
def test_a_lost_connection_is_freed_at_once(error):
    async def is_freed():
        connection = await answered(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        connection.connection_lost(error)
        held = weakref.ref(connection)
        del connection
        gc.collect()
        return held() is None

    assert asyncio.run(is_freed())
