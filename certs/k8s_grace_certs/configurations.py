"""The webhook configurations: what the API server calls us, and whom it trusts."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from cryptography import x509
from lightkube import Client
from lightkube.resources.admissionregistration_v1 import (
    MutatingWebhookConfiguration,
    ValidatingWebhookConfiguration,
)
from lightkube.types import PatchType

from k8s_grace_kube.errors import ClusterError, asking

_RESOURCES: dict[str, Any] = {
    x.__name__: x for x in (MutatingWebhookConfiguration, ValidatingWebhookConfiguration)
}
# The chart sets this where something else keeps the caBundle. During a change of source the old
# replicas still run, and would put their own CA back for good.
_OTHER_SOURCE = "k8s-grace/certificates-from"


class Configuration(NamedTuple):
    kind: str
    name: str
    resource_version: str
    clients: list[dict[str, Any]]  # each webhook's clientConfig

    def hosts(self) -> Iterator[str]:
        """The names that the API server looks for in our certificate."""
        for client in self.clients:
            if service := client.get("service"):
                yield f"{service['name']}.{service['namespace']}.svc"
            else:
                yield urlsplit(client["url"]).hostname or ""

    def bundles(self) -> list[bytes]:
        return [base64.b64decode(client.get("caBundle", "")) for client in self.clients]


def authorities_in(bundle: bytes) -> list[x509.Certificate]:
    with suppress(ValueError):
        return x509.load_pem_x509_certificates(bundle)
    return []


def read_configurations(api: Client, name: str) -> list[Configuration]:
    """The mutating and the validating one of that name. Either may be absent, but not both."""
    found = []
    for kind, resource in _RESOURCES.items():
        try:
            with asking(f"read {kind} {name}"):
                stored = api.get(resource, name).to_dict()
        except ClusterError as error:
            if error.status == 404:
                continue
            raise
        if source := stored["metadata"].get("annotations", {}).get(_OTHER_SOURCE):
            raise ClusterError(f"{kind} {name} now takes its certificates from {source}")
        if clients := [webhook["clientConfig"] for webhook in stored.get("webhooks", ())]:
            found.append(Configuration(kind, name, stored["metadata"]["resourceVersion"], clients))
    if not found:
        raise ClusterError(f"there is no webhook configuration named {name}", 404)
    return found


def publish(api: Client, configuration: Configuration, bundle: bytes) -> None:
    """Set every caBundle. Fails with 409 if the configuration has changed since it was read."""
    values = {"/metadata/resourceVersion": configuration.resource_version}
    for index in range(len(configuration.clients)):
        values[f"/webhooks/{index}/clientConfig/caBundle"] = base64.b64encode(bundle).decode()
    patch = [{"op": "add", "path": path, "value": value} for path, value in values.items()]
    kind, name = configuration.kind, configuration.name
    with asking(f"set the caBundle of {kind} {name}"):
        api.patch(_RESOURCES[kind], name, patch, patch_type=PatchType.JSON)
