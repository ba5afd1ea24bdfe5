"""What became of one request."""

import errno
import socket
import ssl
from typing import NamedTuple

# The drill's own machine ran out of something, which says nothing of the workload.
UNSENT = "unsent"
KINDS_OF_ERRNOS = {
    **dict.fromkeys(
        (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS, errno.ENOMEM), UNSENT
    ),
    errno.ETIMEDOUT: "timeout",
    errno.ECONNREFUSED: "refused",
    **dict.fromkeys((errno.EHOSTUNREACH, errno.ENETUNREACH, errno.EPERM), "unreachable"),
}


class Outcome(NamedTuple):
    failure: str  # its kind; "" if the request succeeded
    reused: bool  # it went out on a connection that had served another
    # The server had closed the connection before this one, and not said that it would.
    after_silent_close: bool = False
    cached: bool = False
    resent: bool = False  # a gRPC server turned it away unread, so it went on another connection


def kind_of(error: BaseException | None) -> str:
    """A name, and never the error's own text, which may quote the URL."""
    if isinstance(error, ssl.SSLError):  # whose errno is OpenSSL's own
        return "tls"
    if isinstance(error, socket.gaierror):
        return "dns"
    if isinstance(error, TimeoutError):
        return "timeout"
    return KINDS_OF_ERRNOS.get(getattr(error, "errno", 0), "reset")
