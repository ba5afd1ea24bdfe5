"""Putting the webhook together from its flags, and running it."""

import argparse
import ipaddress
import logging
import os
import shlex
import signal
import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from k8s_grace_certs.files import CA, issue_into
from k8s_grace_certs.keeper import Keeper
from k8s_grace_certs.keyring import Lifetimes
from k8s_grace_certs.serving import BadPair, Mounted
from k8s_grace_certs.trust import ClientConfig
from k8s_grace_engine.base import config
from k8s_grace_engine.base.settings import SettingError, Settings
from k8s_grace_engine.planning.agents.edits import AgentImage
from k8s_grace_engine.rules import DEFAULT_RULES
from k8s_grace_kube.access import SERVICE_ACCOUNT, from_service_account
from k8s_grace_kube.clients import client
from k8s_grace_kube.errors import ClusterError

from . import logs
from .admission import Admission
from .app import create_app
from .listening import listen, run
from .namespaces import NONE, Namespaces
from .upkeep import Certificates, ClusterVersion, certificate_fault, keep_certificates, repeat
from .validation import Policy

log = logging.getLogger("k8s_grace")

_SHUTDOWN_DELAY = 10
_API_SECONDS = 5
_SAMPLE = (
    '{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1",'
    '"operation":"CREATE","object":{"kind":"Pod","spec":{"containers":[{"name":"app","image":"app"}]}}}}'
)


def serve(flags: argparse.Namespace) -> None:
    """Raises SettingError for whatever the user can put right."""
    settings = config.load(flags).settings
    _check_together(flags)
    logs.capture_logging()
    # uvicorn raises the signal again once it has stopped. This way the clean-up below still runs.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        listener = stack.enter_context(listen(flags.host, flags.port))
        address, port = listener.getsockname()[:2]
        local = ipaddress.ip_address(address).is_loopback
        try:
            version = _cluster_version(flags, settings, local)
            certificates = _certificates(flags, listener, stack)
        except (ClusterError, BadPair) as error:
            raise SettingError(str(error)) from None

        namespaces = _namespaces(flags, settings, local)

        def unready() -> str:
            if version and not version.settings:
                return "the cluster's version is not known yet"
            pending = namespaces and namespaces.pending
            return certificate_fault(certificates) or (
                "the Namespaces have not been read yet" if pending else ""
            )

        admission = Admission(
            lambda: version.settings if version else settings,
            Policy(DEFAULT_RULES.union(flags.select).difference(flags.ignore), flags.deny_on),
            [flags.namespace] if flags.namespace else [],
            flags.audit,
            AgentImage(flags.agent_image, flags.agent_pull_secret) if flags.agent_image else None,
            namespaces.overrides if namespaces else lambda _: NONE,
        )
        delay = flags.shutdown_delay
        if delay is None:
            delay = 0 if local else _SHUTDOWN_DELAY
        app = create_app(admission, unready, delay)

        keep_certificates(certificates)
        if version:
            repeat("version", version.refresh, lambda: version.pause)
        if namespaces:
            namespaces.start()
        logs.write("info", "Listening", {"host": address, "port": port, "audit": flags.audit})
        run(app, listener, certificates.presented.context)


def _check_together(flags: argparse.Namespace) -> None:
    checks = flags.cert_name, flags.ca_bundle
    if any(checks) and not (all(checks) and flags.cert_dir):
        raise SettingError("--cert-name and --ca-bundle need each other, and --cert-dir")
    if flags.cert_secret:
        if not (flags.namespace and flags.webhook_configuration):
            raise SettingError("--cert-secret needs --namespace and --webhook-configuration")
    elif flags.webhook_configuration or flags.cert_lifetime or flags.ca_lifetime:
        raise SettingError("--webhook-configuration and the lifetimes need --cert-secret")


def _has_cluster(flags: argparse.Namespace, local: bool) -> bool:
    # On loopback in a Pod, as in a CI job, the cluster around us is not the one that calls.
    in_cluster = "KUBERNETES_SERVICE_HOST" in os.environ and not local
    return bool(in_cluster or flags.service_account or flags.cert_secret)


def _namespaces(flags: argparse.Namespace, settings: Settings, local: bool) -> Namespaces | None:
    if not _has_cluster(flags, local):
        log.info("Namespaces' settings are not applied: it runs outside a cluster")
        return None
    try:
        return Namespaces(from_service_account(flags.service_account or SERVICE_ACCOUNT), settings)
    except ClusterError as error:
        log.warning("Namespaces' settings are not applied: %s", error)
        return None


def _cluster_version(
    flags: argparse.Namespace, settings: Settings, local: bool
) -> ClusterVersion | None:
    if settings.hook != "auto" or settings.kube_version or not _has_cluster(flags, local):
        return None
    try:
        access = from_service_account(flags.service_account or SERVICE_ACCOUNT)
    except ClusterError as error:
        advice = "" if flags.cert_secret else "; or set --hook or --kube-version"
        raise ClusterError(f"{error}{advice}") from None
    return ClusterVersion(access, settings)


def _certificates(
    flags: argparse.Namespace, listener: socket.socket, stack: ExitStack
) -> Certificates:
    if flags.cert_dir:
        return Mounted(
            flags.cert_dir, flags.ca_bundle and ClientConfig(flags.cert_name, flags.ca_bundle)
        )
    if flags.cert_secret:
        api = client(from_service_account(flags.service_account or SERVICE_ACCOUNT), _API_SECONDS)
        usual = Lifetimes()
        lifetimes = Lifetimes(
            flags.cert_lifetime or usual.serving, flags.ca_lifetime or usual.authority
        )
        return Keeper(
            api, flags.namespace, flags.cert_secret, flags.webhook_configuration, lifetimes
        )

    directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="k8s-grace-")))
    address, port = listener.getsockname()[:2]
    host = "127.0.0.1" if ipaddress.ip_address(address).is_unspecified else address
    issue_into(directory, list(dict.fromkeys(["localhost", "127.0.0.1", "::1", host])))
    url = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    call = ["curl", "--cacert", str(directory / CA), f"{url}/mutate", "--data", _SAMPLE]
    print(f"Serving with a throwaway certificate. Try:\n  {shlex.join(call)}", file=sys.stderr)
    return Mounted(directory)
