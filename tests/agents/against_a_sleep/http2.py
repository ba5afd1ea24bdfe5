"""An HTTP/2 client that shows what libraries hide: each GOAWAY, and each stream that is refused."""

import threading
from concurrent.futures import Future
from contextlib import suppress
from select import select
from ssl import SSLSocket, SSLWantReadError

import hpack
from hyperframe import frame as frames

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
REFUSED_STREAM = 7


class Refused(ConnectionError):
    """The server has not run the request, and says so."""


class Connection:
    def __init__(self, sock):
        self.told_to_go, self.closed = threading.Event(), threading.Event()
        self._socket, self._lock = sock, threading.RLock()
        self._encoder, self._decoder = hpack.Encoder(), hpack.Decoder()
        self._streams, self._next, self._buffer = {}, 1, b""
        self.last_streams = []  # What each GOAWAY named.
        room = frames.WindowUpdateFrame(0, window_increment=1 << 30)
        sock.sendall(PREFACE + frames.SettingsFrame(0).serialize() + room.serialize())
        sock.setblocking(False)
        threading.Thread(target=self._read, daemon=True).start()

    def get(self, path, headers=()):
        """A future of the response's headers and body, or None once a GOAWAY has come."""
        return self._request("GET", path, list(headers), None)

    def call(self, method, message):
        """The same for a gRPC call."""
        headers = [("content-type", "application/grpc"), ("te", "trailers")]
        return self._request("POST", method, headers, len(message).to_bytes(5) + message)

    def _request(self, method, path, headers, body):
        scheme = "https" if isinstance(self._socket, SSLSocket) else "http"
        first = [(":method", method), (":scheme", scheme), (":authority", "web"), (":path", path)]
        with self._lock:
            self._catch_up()  # On a busy machine the reading thread may be far behind.
            if self.told_to_go.is_set():
                return None
            if self.closed.is_set():
                raise ConnectionResetError("the connection ended with no GOAWAY")
            number, self._next = self._next, self._next + 2
            self._streams[number] = future, _, _ = Future(), {}, bytearray()
            flags = ["END_HEADERS", *["END_STREAM"] * (body is None)]
            head = frames.HeadersFrame(number, self._encoder.encode(first + headers), flags=flags)
            rest = [] if body is None else [frames.DataFrame(number, body, flags=["END_STREAM"])]
            self._send(head, *rest)
            return future

    def _send(self, *sent):
        with suppress(OSError):  # The reader finds the connection's end.
            self._socket.sendall(b"".join(frame.serialize() for frame in sent))

    def _read(self):
        with suppress(OSError, ValueError):  # The socket has been closed.
            while select([self._socket], [], [], 60)[0]:
                self._catch_up()
        self._close()

    def _catch_up(self):
        """Take in all that has arrived."""
        with self._lock:
            try:
                while received := self._socket.recv(1 << 20):
                    self._take_frames(self._buffer + received)
            except (SSLWantReadError, BlockingIOError):
                if self._streams or not self.told_to_go.is_set():
                    return  # Or else it closes what it has no use for, as real clients do.
            except OSError:
                pass
            self._close()

    def _close(self):
        with self._lock:
            self.closed.set()
            self._fail(list(self._streams), ConnectionResetError("the connection ended"))
            self._socket.close()

    def _take_frames(self, buffer):
        while len(buffer) >= 9 and len(buffer) >= (end := 9 + int.from_bytes(buffer[:3])):
            frame, _ = frames.Frame.parse_frame_header(memoryview(buffer[:9]))
            frame.parse_body(memoryview(buffer[9:end]))
            self._take(frame)
            buffer = buffer[end:]
        self._buffer = buffer

    def _take(self, frame):
        number = frame.stream_id
        future, headers, body = self._streams.get(number, (Future(), {}, bytearray()))
        match frame:
            case frames.SettingsFrame() if "ACK" not in frame.flags:
                self._send(frames.SettingsFrame(0, flags=["ACK"]))
            case frames.PingFrame() if "ACK" not in frame.flags:
                self._send(frames.PingFrame(0, frame.opaque_data, flags=["ACK"]))
            case frames.GoAwayFrame():
                self.last_streams.append(frame.last_stream_id)
                self.told_to_go.set()
                self._fail([n for n in self._streams if n > frame.last_stream_id], Refused())
            case frames.RstStreamFrame():
                error = Refused if frame.error_code == REFUSED_STREAM else ConnectionResetError
                self._fail([number], error(f"RST_STREAM {frame.error_code}"))
            case frames.HeadersFrame():
                headers.update(self._decoder.decode(frame.data))
            case frames.DataFrame():
                body += frame.data
        if "END_STREAM" in frame.flags and self._streams.pop(number, None):
            future.set_result((headers, bytes(body)))

    def _fail(self, numbers, error):
        for number in self._streams.keys() & numbers:
            self._streams.pop(number)[0].set_exception(error)
