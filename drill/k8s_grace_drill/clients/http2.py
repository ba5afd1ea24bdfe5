"""HTTP/2, through h2.

httpx, which stands on h2 too, fails every open stream at a GOAWAY, and sends others again unasked.
It would lose requests to the very servers that leave politely.
"""

import asyncio
from contextlib import suppress
from typing import cast

from h2 import events
from h2.config import H2Configuration
from h2.connection import ConnectionInputs, H2Connection, H2ConnectionStateMachine
from h2.errors import ErrorCodes
from h2.exceptions import H2Error
from h2.settings import SettingCodes

from ..plan import Plan, Stream
from .addresses import OneAddress
from .outcome import Outcome, kind_of


class _Failed(Exception):
    """Holds the failure's kind."""


class _States(H2ConnectionStateMachine):
    def process_input(self, input_: ConnectionInputs) -> list[events.Event]:
        """h2 takes a GOAWAY for the end, but the streams that it covers go on (RFC 9113, 6.8)."""
        return [] if input_ is ConnectionInputs.RECV_GOAWAY else super().process_input(input_)


class _Framing(H2Connection):
    def __init__(self) -> None:
        super().__init__(H2Configuration(client_side=True))
        self.state_machine = _States()

    def clear_outbound_data_buffer(self) -> None:
        """h2 calls this at a GOAWAY, and would drop the answer to a ping that came before it."""


class _Connection(asyncio.Protocol):
    """One stream at a time. It reads while idle too, as a leaving server waits for our pong."""

    def __init__(self) -> None:
        self.told = False  # a GOAWAY came
        self.closed = False
        self._h2, self._heard = _Framing(), False
        self._stream, self._unsent = 0, memoryview(b"")
        self._head: dict[bytes, bytes] = {}
        self._ended: asyncio.Future[str] | None = None  # with the failure's kind, or ""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._h2.initiate_connection()
        self._h2.update_settings({SettingCodes.ENABLE_PUSH: 0})

    async def exchange(self, head: list[tuple[str, str]], body: bytes) -> dict[bytes, bytes]:
        """The head of the answer, once all of it has come."""
        tls = self._transport.get_extra_info("ssl_object")
        if self.closed or (tls and tls.selected_alpn_protocol() != "h2"):
            raise _Failed("reset" if self.closed else "not-http2")
        self._ended = asyncio.get_running_loop().create_future()
        self._stream, self._unsent = self._h2.get_next_available_stream_id(), memoryview(body)
        self._head = {}
        self._h2.send_headers(self._stream, head, end_stream=not body)
        self._flush()
        if failure := await self._ended:
            raise _Failed(failure)
        return self._head

    def data_received(self, data: bytes) -> None:
        try:
            # A server's first frame is SETTINGS, which is far too short to begin with a letter.
            if not self._heard and data[0]:
                raise H2Error
            self._heard = True
            for event in self._h2.receive_data(data):
                self._note(event)
            self._flush()
        except H2Error:
            self._end("not-http2")
            self.close()
        if self.told and (self._ended is None or self._ended.done()):
            self.close()

    def _note(self, event: events.Event) -> None:
        match event:
            case events.ConnectionTerminated():
                self.told = True
                if self._stream > (event.last_stream_id or 0):
                    self._end("refused-stream")
            case events.DataReceived():
                self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            case events.ResponseReceived(stream_id=self._stream):
                self._head = dict(event.headers)
            case events.StreamEnded(stream_id=self._stream):
                if self._unsent:  # it was answered early
                    with suppress(H2Error):  # the server may have reset it already
                        self._h2.reset_stream(self._stream, ErrorCodes.CANCEL)
                self._end("")
            case events.StreamReset(stream_id=self._stream):
                refused = event.error_code == ErrorCodes.REFUSED_STREAM
                self._end("refused-stream" if refused else "reset")

    def _flush(self) -> None:
        while self._unsent:
            window = self._h2.local_flow_control_window(self._stream)
            if (size := min(window, self._h2.max_outbound_frame_size)) <= 0:
                break
            part, self._unsent = self._unsent[:size], self._unsent[size:]
            self._h2.send_data(self._stream, bytes(part), end_stream=not self._unsent)
        if not self._transport.is_closing():
            self._transport.write(self._h2.data_to_send())

    def _end(self, failure: str) -> None:
        self._unsent = memoryview(b"")
        if self._ended and not self._ended.done():
            self._ended.set_result(failure)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed = True
        self._end(kind_of(exc))

    def close(self) -> None:
        self.closed = True
        self._transport.close()


class Http2Caller:
    def __init__(self, plan: Plan, stream: Stream, resolver: OneAddress) -> None:
        self._plan, self._stream, self._resolver = plan, stream, resolver
        self._kept: _Connection | None = None
        self._head = [
            (":method", plan.method),
            (":scheme", "https" if stream.secure else "http"),
            (":authority", plan.authority(stream)),
            (":path", stream.url.raw_path_qs),
            *plan.fields(stream),
            *([] if plan.body is None else [("content-length", str(len(plan.body)))]),
        ]

    async def send(self) -> Outcome:
        last, self._kept = self._kept, None
        connection = None if last is None or last.closed else last
        outcome = Outcome("", bool(connection), bool(last and last.closed and not last.told))
        try:
            async with asyncio.timeout(self._plan.timeout):
                connection = connection or await self._connect()
                head = await connection.exchange(self._head, self._plan.body or b"")
            if self._stream.connection == "kept-alive":
                self._kept, connection = connection, None
        except _Failed as error:
            return outcome._replace(failure=str(error))
        except OSError as error:
            return outcome._replace(failure=kind_of(error))
        finally:
            if connection:
                connection.close()
        if not (status := head.get(b":status", b"")).isdigit():
            return outcome._replace(failure="not-http2")
        failure = "" if int(status) in self._plan.expected else str(int(status))
        return outcome._replace(failure=failure, cached=head.get(b"age", b"0") != b"0")

    async def _connect(self) -> _Connection:
        plan, stream = self._plan, self._stream
        _, connection = await asyncio.get_running_loop().create_connection(
            _Connection,
            await self._resolver.next_for(stream),
            stream.port,
            ssl=plan.trust.context("h2") if stream.secure else None,
            server_hostname=plan.tls_name(stream),
        )
        return connection

    async def close(self) -> None:
        if self._kept:
            self._kept.close()
