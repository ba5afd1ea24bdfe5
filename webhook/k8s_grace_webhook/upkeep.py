"""What the webhook keeps up to date in the background: its certificate, the cluster's version."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Protocol

from cryptography import x509

from k8s_grace_certs.issuing import lifetime_of
from k8s_grace_certs.keyring import NewerFormat
from k8s_grace_certs.serving import BadPair, Presented, out_of_date
from k8s_grace_engine.base.settings import Settings, kube_version
from k8s_grace_kube.access import Access
from k8s_grace_kube.clients import server_version
from k8s_grace_kube.errors import ClusterError

from . import metrics

log = logging.getLogger("k8s_grace")

# With one API server in three left to upgrade, all these miss it five times in a million.
_CONFIRMATIONS = 30
_VERSION_PAUSE = 10


class Certificates(Protocol):
    @property
    def presented(self) -> Presented: ...
    @property
    def authority(self) -> x509.Certificate | None: ...
    @property
    def distrust(self) -> str:
        """Why the API server would not accept what is presented, or nothing."""

    @property
    def pause(self) -> float: ...
    def refresh(self) -> None: ...


class ClusterVersion:
    """The settings, completed with the version of the oldest API server that answers."""

    def __init__(self, access: Access, settings: Settings) -> None:
        self._access, self._given = access, settings
        self.settings: Settings | None = None

    @property
    def pause(self) -> float:
        return _VERSION_PAUSE if self.settings else 1

    def refresh(self) -> None:
        known = self.settings and self.settings.kube_version
        version = self._ask()
        if not known or version > known:
            # In the middle of an upgrade, an older server would refuse a Pod with a native sleep.
            version = min(version, *(self._ask() for _ in range(_CONFIRMATIONS)))
        if version != known:
            self.settings = self._given._replace(kube_version=version)
            form = "native" if self.settings.native_sleep else "exec"
            log.info("The cluster is at %d.%d, so sleeps are %s", *version, form)

    def _ask(self) -> tuple[int, int]:
        text = server_version(self._access)
        try:
            return kube_version(text)
        except ValueError:
            raise ClusterError(f"cannot read the version {text!r}: set --kube-version") from None


def keep_certificates(certificates: Certificates) -> None:
    def refresh() -> None:
        try:
            certificates.refresh()
        finally:
            _gauge(certificates)

    _gauge(certificates)
    repeat("certificates", refresh, lambda: certificates.pause)


def certificate_fault(certificates: Certificates) -> str:
    certificate = certificates.presented.certificate
    assert certificate
    return certificates.distrust or out_of_date(certificate)


def _gauge(certificates: Certificates) -> None:
    serving = None if certificates.distrust else certificates.presented.certificate
    for name, certificate in ("serving", serving), ("ca", certificates.authority):
        if certificate:
            expiry = certificate.not_valid_after_utc
            metrics.EXPIRY.labels(name).set(expiry.timestamp())
            metrics.LIFETIME.labels(name).set(lifetime_of(certificate).total_seconds())


def repeat(what: str, task: Callable[[], None], pause: Callable[[], float]) -> None:
    """Run `task` on a thread for good. A failure is counted each time, and logged when new."""

    def loop() -> None:
        last = ""
        while True:
            try:
                task()
                if last:
                    log.info("Refreshed the %s again", what)
                last = ""
            except Exception as error:
                metrics.errors(what).inc()
                expected = isinstance(error, ClusterError | BadPair | NewerFormat | OSError)
                if repr(error) != last:
                    log.error("Cannot refresh the %s: %s", what, error, exc_info=not expected)
                last = repr(error)
            time.sleep(pause())

    threading.Thread(target=loop, name=what, daemon=True).start()
