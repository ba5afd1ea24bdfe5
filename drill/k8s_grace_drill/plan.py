"""What the user asked for: the request to send, where, and how often."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import webencodings
from yarl import URL

from .errors import DrillError
from .trust import Trust

Connection = Literal["new", "kept-alive"]
Protocol = Literal["http1", "http2", "grpc", "websocket"]

# By scheme: the protocol, and whether it runs in TLS.
_SCHEMES: dict[str, tuple[Protocol, bool]] = {
    "http": ("http1", False),
    "https": ("http1", True),
    "h2c": ("http2", False),
    "h2": ("http2", True),
    "grpc": ("grpc", False),
    "grpcs": ("grpc", True),
    "ws": ("websocket", False),
    "wss": ("websocket", True),
}
# Those that an app gives to a call that it has read, as it gives an HTTP status of 4xx.
GRPC_REFUSALS = tuple(
    f"grpc-{name}"
    for name in "invalid-argument not-found already-exists permission-denied failed-precondition "
    "out-of-range unimplemented unauthenticated".split()
)

# What --event takes, and what each is called in a sentence.
EVENT_NAMES = {"restart": "restart", "evict": "eviction", "scale-down": "scale-down"}

MAX_RATE = 5000  # over all URLs
MAX_SECONDS = 3600
MAX_URLS = 8
MAX_FILE_BYTES = 2**20

_TOKEN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
_HOST = r"([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?"
# The drill decides how a request is framed, and whether its connection stays open.
_OURS = ("connection", "content-length", "transfer-encoding")


@dataclass(frozen=True)
class Stream:
    """One stream of requests: a URL, on one kind of connection."""

    url: URL = field(repr=False)
    label: str  # all that is ever shown of the URL
    connection: Connection
    rate: float

    @property
    def protocol(self) -> Protocol:
        return _SCHEMES[self.url.scheme][0]

    @property
    def secure(self) -> bool:
        return _SCHEMES[self.url.scheme][1]

    @property
    def port(self) -> int:
        return self.url.explicit_port or (443 if self.secure else 80)

    @property
    def grpc_method(self) -> str:
        """Empty for the health check."""
        return self.url.raw_path.rstrip("/")


@dataclass(frozen=True)
class Plan:
    streams: tuple[Stream, ...]
    method: str = "GET"
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    body: bytes | None = field(default=None, repr=False)
    expected: frozenset[int | str] = frozenset(range(200, 300))
    trust: Trust = field(default_factory=Trust)
    timeout: float = 5
    warm_up: float = 3
    cool_down: float = 5
    max_time: float = 600
    indirect: bool = False  # a URL may lead to other Pods, which call these
    strict: bool = False  # a near miss spoils a zero
    event: str = "restart"
    young: float = 10  # for how long after its readiness a new Pod counts as young
    max_slowdown: float | None = None

    @property
    def event_name(self) -> str:
        return EVENT_NAMES[self.event]

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(stream.label for stream in self.streams))

    @property
    def rate(self) -> float:
        """Requests a second to each URL."""
        return round(sum(stream.rate for stream in self.streams) / len(self.labels), 6)

    @property
    def requests(self) -> str:
        """What is sent, as in "50 POST requests/s"."""
        names = {"grpc": "gRPC", "websocket": "WebSocket"}
        return " and ".join(dict.fromkeys(names.get(x.protocol, self.method) for x in self.streams))

    def authority(self, stream: Stream) -> str:
        """With a Host header, the user is calling an ingress by its address."""
        hosts = (value for name, value in self.headers if name.lower() == "host")
        return next(hosts, stream.url.host_port_subcomponent or "")

    def tls_name(self, stream: Stream) -> str | None:
        name = re.sub(r":[0-9]+$", "", self.authority(stream)).strip("[]").rstrip(".")
        return name if stream.secure else None

    def fields(self, stream: Stream) -> list[tuple[str, str]]:
        """The headers as HTTP/2 carries them: in lower case, and with no Host."""
        found = [(name.lower(), value) for name, value in self.headers if name.lower() != "host"]
        if stream.url.user or stream.url.password:
            login = f"{stream.url.user or ''}:{stream.url.password or ''}".encode()
            found.append(("authorization", f"Basic {base64.b64encode(login).decode()}"))
        return found


def streams(
    urls: Sequence[str], connections: Sequence[Connection], rate: float
) -> tuple[Stream, ...]:
    if len(urls) > MAX_URLS:
        raise DrillError(f"--url may be given at most {MAX_URLS} times")
    if rate * len(urls) > MAX_RATE:
        raise DrillError(f"--rate times the number of URLs may be at most {MAX_RATE}")
    parsed = [_url(text) for text in urls]
    labels = [_label(url) for url in parsed]
    return tuple(
        Stream(
            url,
            f"{label} #{n}" if labels.count(label) > 1 else label,
            kind,
            rate / len(connections),
        )
        for n, (url, label) in enumerate(zip(parsed, labels, strict=True), 1)
        for kind in connections
    )


def _url(text: str) -> URL:
    try:
        url = URL(text.strip())
        host = url.raw_host or ""
        if url.scheme in _SCHEMES and re.fullmatch(r"[\w.:%-]+", host, re.ASCII):
            host.encode("idna")  # as the resolver will: it refuses an empty or overlong label
            return url
    except ValueError:
        pass
    schemes = ", ".join(_SCHEMES)
    raise DrillError(f"--url must look like http://HOST[:PORT]/PATH; the schemes are {schemes}")


def _label(url: URL) -> str:
    """The origin alone: a token may stand in the user name, the query or the path."""
    more = "/..." if url.raw_path_qs != "/" else ""
    port = "" if url.is_default_port() or not url.port else f":{url.port}"
    return f"{url.scheme}://{url.host_subcomponent}{port}{more}"


def method(text: str) -> str:
    if not re.fullmatch(_TOKEN, text) or text.upper() == "CONNECT":
        raise DrillError("--method must be one word, such as GET or POST, and not CONNECT")
    return text.upper()


def headers(arguments: Sequence[str], has_body: bool) -> tuple[tuple[str, str], ...]:
    found = []
    for number, line in enumerate(_header_lines(arguments), 1):
        # Neither half is echoed: with the colon forgotten, both are the secret.
        match = re.fullmatch(rf"({_TOKEN}):([^\0-\x08\n-\x1f\x7f\ud800-\udfff]*)", line)
        if not match:
            raise DrillError(f"header {number} must be 'Name: value', on one line")
        if match[1].lower() in _OURS:
            raise DrillError(f"the drill sets the {match[1].title()} header itself")
        if match[1].lower() == "host" and not re.fullmatch(_HOST, match[2].strip()):
            raise DrillError("the Host header must be a name or an address, and perhaps a port")
        found.append((match[1], match[2].strip()))
    defaults = {"User-Agent": "k8s-grace-drill"}
    if has_body:
        defaults["Content-Type"] = "application/x-www-form-urlencoded"  # as curl does
    given = {name.lower() for name, _ in found}
    return (*found, *(item for item in defaults.items() if item[0].lower() not in given))


def _header_lines(arguments: Sequence[str]) -> Iterator[str]:
    for argument in arguments:
        if argument.startswith("@"):
            text, _ = webencodings.decode(_read(argument[1:]), "utf-8")
            yield from filter(None, map(str.strip, text.split("\n")))
        else:
            yield argument


def body(argument: str) -> bytes:
    if argument.startswith("@"):
        return _read(argument[1:])
    return argument.encode(errors="surrogateescape")


def _read(path: str) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise DrillError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise DrillError(f"{path} is larger than 1 MiB")
    return data


def statuses(text: str) -> frozenset[int | str]:
    found: set[int | str] = set()
    for item in text.lower().replace(" ", "").split(","):
        if item in GRPC_REFUSALS:
            found.add(item)
        elif re.fullmatch(r"[2-4]([0-9]{2}|xx)", item):
            found.update(range(int(item.replace("x", "0")), int(item.replace("x", "9")) + 1))
        else:
            raise DrillError(
                "--expect takes statuses from 200 to 499, such as 201 or 2xx,404, "
                f"and for gRPC {', '.join(GRPC_REFUSALS)}"
            )
    return frozenset(found)
