"""Which certificates the load's servers may show."""

import ssl
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .errors import DrillError


@dataclass(frozen=True)
class Trust:
    authority: str | None = None  # a file; None: the system's
    insecure: bool = False

    def __post_init__(self) -> None:
        if self.authority:
            try:
                self.context("http/1.1")
            except OSError as error:
                raise DrillError(
                    f"cannot use --cacert {self.authority}: {error.strerror}"
                ) from None

    def context(self, protocol: str) -> ssl.SSLContext:
        return _context(self, protocol)

    def roots(self) -> bytes | None:
        """The authorities as PEM, for grpcio. It has its own for a system that lists none."""
        return _roots(self)


@cache  # reading the system's authorities takes longer than many requests
def _context(trust: Trust, protocol: str) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=None if trust.insecure else trust.authority)
    context.set_alpn_protocols([protocol])
    if trust.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


@cache
def _roots(trust: Trust) -> bytes | None:
    if trust.authority:
        return Path(trust.authority).read_bytes()
    found = trust.context("h2").get_ca_certs(binary_form=True)
    return "".join(map(ssl.DER_cert_to_PEM_cert, found)).encode() or None
