"""The pair that a server presents, replaced while it runs."""

import logging
import ssl
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509

from .files import CERTIFICATE, KEY
from .trust import ClientConfig

log = logging.getLogger("k8s_grace.certs")


class BadPair(ValueError):
    """The message says what is wrong with it."""


class Presented:
    """Listen with `context`. Each new connection gets the pair last given to `present`."""

    def __init__(self) -> None:
        self.certificate: x509.Certificate | None = None
        self.context = self._current = _context()
        self.context.sni_callback = self._on_hello

    def _on_hello(self, connection: ssl.SSLObject, name: str | None, _: ssl.SSLContext) -> None:
        # Loading into a live context would leave it broken when the key turns out not to match.
        connection.context = self._current

    def present(self, chain: bytes, key: bytes, client_config: ClientConfig | None = None) -> None:
        """Raises BadPair, and then the last good pair stays."""
        try:
            certificate = x509.load_pem_x509_certificates(chain)[0]
        except ValueError:
            raise BadPair(f"{CERTIFICATE} is not a PEM certificate") from None
        if fault := out_of_date(certificate):
            raise BadPair(fault)
        context = _context()
        with tempfile.NamedTemporaryFile() as file:
            file.write(key + b"\n" + chain)
            file.flush()
            try:
                context.load_cert_chain(file.name, password="")  # or OpenSSL would prompt for one
            except ssl.SSLError as error:
                cause = f" ({error.reason})" if error.reason else ""
                raise BadPair(f"{KEY} is not the unencrypted key of {CERTIFICATE}{cause}") from None
        if client_config and (objection := client_config.objection_to(context)):
            raise BadPair(f"the API server would refuse {CERTIFICATE}: {objection}")
        self._current, self.certificate = context, certificate


def out_of_date(certificate: x509.Certificate) -> str:
    now = datetime.now(UTC)
    if now > certificate.not_valid_after_utc:
        return f"{CERTIFICATE} expired on {certificate.not_valid_after_utc}"
    if now < certificate.not_valid_before_utc:
        return f"{CERTIFICATE} is not valid before {certificate.not_valid_before_utc}"
    return ""


def announce(certificate: x509.Certificate) -> None:
    expiry = certificate.not_valid_after_utc
    log.info("Serving certificate %x, which expires on %s", certificate.serial_number, expiry)


def _context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    return context


class Mounted:
    """Follows the files in a directory, which something else keeps up to date."""

    pause = 1.0
    authority = None
    distrust = ""  # whoever writes the files also keeps the caBundle

    def __init__(self, directory: Path, client_config: ClientConfig | None = None) -> None:
        """Raises BadPair."""
        self.presented = Presented()
        self._directory, self._client_config = directory, client_config
        self._loaded: tuple[bytes, bytes] | None = None
        self.refresh()

    def refresh(self) -> None:
        try:
            files = (
                (self._directory / CERTIFICATE).read_bytes(),
                (self._directory / KEY).read_bytes(),
            )
            if files == self._loaded:
                return
            self.presented.present(*files, self._client_config)
        except OSError as error:
            raise BadPair(f"{error.filename}: {error.strerror}") from None
        except BadPair as error:
            raise BadPair(f"{self._directory}: {error}") from None
        self._loaded = files
        assert self.presented.certificate
        announce(self.presented.certificate)
