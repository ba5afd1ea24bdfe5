"""One replica's part in keeping the Secret, the caBundle and its own serving pair in step.

There is no leader. Every write names the version that it replaces, so of two replicas that see
the same thing due, one succeeds and the other adopts the result. A new authority takes over in
three steps: it joins the old one in the caBundle; each replica, once it has seen it there for a
while, serves the new pair; much later the old one is dropped.
"""

import logging
import time
from datetime import UTC, datetime
from typing import NamedTuple

from cryptography import x509
from lightkube import Client
from lightkube.resources.core_v1 import Secret

from k8s_grace_kube.errors import ClusterError, asking

from .configurations import Configuration, authorities_in, publish, read_configurations
from .issuing import Pair
from .keyring import Keyring, Lifetimes, new_keyring, read_keyring, renewed
from .serving import Presented, announce

log = logging.getLogger("k8s_grace.certs")

_LONGEST_PAUSE = 5.0
_LONGEST_OVERLAP = 3600
_CONFLICT_TRIES = 4


class Pace(NamedTuple):
    period: float  # between rounds
    settle: float  # for every API server to learn of a caBundle
    overlap: float  # for every replica to leave a retired authority


def pace_for(lifetimes: Lifetimes) -> Pace:
    # Renewal is due with a third of a life left, which must hold several rounds.
    period = min(_LONGEST_PAUSE, min(lifetimes).total_seconds() / 20)
    # A replica started with longer lifetimes may sleep a whole pause before it sees these.
    overlap = max(lifetimes.authority.total_seconds() / 6, _LONGEST_PAUSE + 6 * period)
    return Pace(period, 2 * period, min(_LONGEST_OVERLAP, overlap))


class Keeper:
    def __init__(
        self, api: Client, namespace: str, secret: str, configuration: str, lifetimes: Lifetimes
    ) -> None:
        self.presented = Presented()
        self.authority: x509.Certificate | None = None  # of the pair that is being served
        self.distrust = "no certificate from the Secret is being served yet"
        self._api, self._configuration, self._lifetimes = api, configuration, lifetimes
        self._namespace, self._secret = namespace, secret
        self._pace = pace_for(lifetimes)
        # The newest authority, and since when this replica has seen it in every caBundle.
        self._published: tuple[x509.Certificate, float] | None = None
        # The kubelet's probes need some certificate before the Secret has been read.
        stand_in = new_keyring(["starting.invalid"], Lifetimes()).serving
        self.presented.present(stand_in.certificate_pem, stand_in.key_pem)

    @property
    def pause(self) -> float:
        """Seconds until the next round."""
        return min(1, self._pace.period) if self.distrust else self._pace.period

    def refresh(self) -> None:
        """One round. After a failure the last good pair is still being served."""
        for tries_left in reversed(range(_CONFLICT_TRIES)):
            try:
                self._round()
                return
            except ClusterError as error:
                if error.status != 409 or not tries_left:
                    raise

    def _round(self) -> None:
        # In this order, a replica that read a Secret now outdated cannot publish its bundle: the
        # one that changed the Secret either publishes after it, or has made its patch conflict.
        configurations = read_configurations(self._api, self._configuration)
        trusted = [authorities_in(bundle) for item in configurations for bundle in item.bundles()]
        try:
            keyring = self._update_secret(configurations, trusted)
            newest = keyring.authority.certificate
            # In a rolling update the replicas' flags differ, and they must still keep one pace.
            self._pace = pace_for(Lifetimes(*map(min, self._lifetimes, keyring.lifetimes)))
            if not all(newest in authorities for authorities in trusted):
                self._published = None
            for configuration in configurations:
                if set(configuration.bundles()) != {keyring.bundle}:
                    publish(self._api, configuration, keyring.bundle)
                    log.info("Set the caBundle of %s %s", configuration.kind, configuration.name)
            trusted = [[newest, *keyring.retired]]
            self._switch(keyring, self._published_for(newest), self.authority in trusted[0])
        finally:
            if self.authority:
                known = all(self.authority in authorities for authorities in trusted)
                self.distrust = "" if known else "the caBundle lacks the CA of this certificate"

    def _update_secret(
        self, configurations: list[Configuration], trusted: list[list[x509.Certificate]]
    ) -> Keyring:
        names = sorted({host for item in configurations for host in item.hosts()})
        title = f"Secret {self._namespace}/{self._secret}"
        try:
            with asking(f"read {title}"):
                secret = self._api.get(Secret, self._secret, namespace=self._namespace)
        except ClusterError as error:
            advice = "; apply the manifests again to get it back" * (error.status == 404)
            raise ClusterError(f"{error}{advice}", error.status) from None
        data = secret.data or {}
        if (stored := read_keyring(data)) is None:
            # Running replicas still serve what the API server trusted until now.
            keyring = new_keyring(names, self._lifetimes, [ca for cas in trusted for ca in cas])
        else:
            keyring = renewed(stored, names, self._lifetimes, datetime.now(UTC))
            if (
                keyring.retired
                and self._published_for(keyring.authority.certificate) > self._pace.overlap
            ):
                keyring = keyring._replace(retired=())
        if keyring is not stored:
            secret.data = {**data, **keyring.data()}
            with asking(f"update {title}"):
                self._api.replace(secret)
            log.info("%s", _news(stored, keyring))
        return keyring

    def _published_for(self, authority: x509.Certificate) -> float:
        if self._published and self._published[0] == authority:
            return time.monotonic() - self._published[1]
        return 0

    def _switch(self, keyring: Keyring, published_for: float, still_trusted: bool) -> None:
        newest = keyring.authority.certificate
        if not published_for:
            self._published = newest, time.monotonic()
        # With nothing that works in hand, wait only for the next round.
        wait = self._pace.settle if still_trusted else 0
        if newest == self.authority or published_for > wait:
            self._serve(keyring.serving)
            self.authority = newest

    def _serve(self, pair: Pair) -> None:
        if pair.certificate != self.presented.certificate:
            self.presented.present(pair.certificate_pem, pair.key_pem)
            announce(pair.certificate)


def _news(before: Keyring | None, after: Keyring) -> str:
    if before is None:
        return (
            "Issued a CA and a serving certificate, since the Secret held none that could be used"
        )
    if before.authority is not after.authority:
        return "Rotated the CA"
    if before.serving is not after.serving:
        return "Renewed the serving certificate"
    return "Stopped trusting the earlier CA"
