"""The webhook as it is installed: its registration, its endpoints and its settings."""

import argparse
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from httpx2 import AsyncClient

from k8s_grace_engine.base.fields import Object, dig, dig_list, dig_text, dig_texts
from k8s_grace_engine.base.settings import SPELLINGS, SettingError, Settings, changed
from k8s_grace_engine.inventory import matches
from k8s_grace_engine.reading.statuses import timestamp
from k8s_grace_kube.errors import ClusterError
from k8s_grace_kube.listing import Selection, as_it_is, list_all

_WEBHOOK = "pods.k8s-grace.internal"
_OURS = "app.kubernetes.io/name=k8s-grace"
_USUAL_NAMESPACE = "k8s-grace"
_NAME_LABEL = "kubernetes.io/metadata.name"
_CONFIGURATIONS = Selection("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations")


class Registration(NamedTuple):
    name: str
    created: float
    service: tuple[str, str] | None  # its namespace and name; None if it is called by URL
    namespace_selector: Object
    object_selector: Object

    def covers_namespace(self, name: str, labels: Mapping[str, str] | None) -> bool:
        """With its labels out of sight, only its name can leave a namespace out."""
        selector = self.namespace_selector
        if labels is None:
            terms = dig_list(selector, "matchExpressions")
            selector = {"matchExpressions": [x for x in terms if x["key"] == _NAME_LABEL]}
        return matches(selector, {_NAME_LABEL: name, **(labels or {})})


class Installation(NamedTuple):
    registration: Registration | None = None
    hidden: str = ""  # why it is not known whether there is one
    ready: int | None = None  # endpoints; None if they cannot be seen
    settings: Settings = Settings()
    origin: str = ""  # the Deployment that the settings are from; "" for the defaults
    problem: str = ""  # why they are the defaults, or incomplete
    audit: bool = False


async def find_installations(http: AsyncClient) -> list[Installation]:
    """One for each registration, and one even if there is none."""
    try:
        listed = await list_all(http, _CONFIGURATIONS, _registration)
    except ClusterError as error:
        return [await _with_settings(http, Installation(hidden=in_brief(error)))]
    found = [Installation(x, ready=await _ready(http, x)) for x in listed.items if x]
    return [await _with_settings(http, x) for x in found or [Installation()]]


def in_brief(error: ClusterError) -> str:
    return "forbidden" if error.status == 403 else str(error)


def _registration(document: Object) -> Registration | None:
    for webhook in dig_list(document, "webhooks"):
        if webhook["name"] == _WEBHOOK:
            service = dig(webhook, "clientConfig", "service")
            return Registration(
                dig_text(document, "metadata", "name"),
                timestamp(document, "metadata", "creationTimestamp") or 0,
                service and (service["namespace"], service["name"]),
                webhook.get("namespaceSelector") or {},
                webhook.get("objectSelector") or {},
            )
    return None


async def _ready(http: AsyncClient, registration: Registration) -> int | None:
    if not registration.service:
        return None
    namespace, name = registration.service
    labels = f"kubernetes.io/service-name={name}"
    slices = Selection("discovery.k8s.io/v1", "endpointslices", namespace, labels)
    with suppress(ClusterError):
        # By Pod, since with two address families each is there twice.
        return len(
            {
                dig_text(endpoint, "targetRef", "name") or dig_text(endpoint, "addresses", 0)
                for item in (await list_all(http, slices, as_it_is)).items
                for endpoint in dig_list(item, "endpoints")
                if dig(endpoint, "conditions", "ready") is not False
            }
        )
    return None


async def _with_settings(http: AsyncClient, installation: Installation) -> Installation:
    service = installation.registration and installation.registration.service
    problem = ""
    for namespace in [service[0]] if service else ["", _USUAL_NAMESPACE]:
        deployments = Selection("apps/v1", "deployments", namespace, _OURS)
        try:
            found = (await list_all(http, deployments, as_it_is)).items
        except ClusterError as error:
            problem = f"the webhook's Deployment could not be read ({in_brief(error)})"
            continue
        found.sort(key=lambda x: not service or x["metadata"]["name"] != service[1])
        for deployment in found:
            for container in dig_list(deployment, "spec", "template", "spec", "containers"):
                if "serve" in _arguments(container):
                    origin = "{namespace}/{name}".format(**deployment["metadata"])
                    return _configured(installation, container, origin)
        problem = "no Deployment of the webhook was found"
        break
    return installation._replace(problem=problem)


def _arguments(container: Object) -> list[str]:
    return [*dig_list(container, "command"), *dig_list(container, "args")]


def _configured(installation: Installation, container: Object, origin: str) -> Installation:
    """As the webhook reads them: variables, and then flags."""
    entries = [dig_texts(x) for x in dig_list(container, "env") if "valueFrom" not in x]
    variables = {entry["name"]: entry.get("value", "") for entry in entries}
    words = [
        re.sub(r"\$\((\w+)\)", lambda found: variables.get(found[1], found[0]), word)
        for word in _arguments(container)
    ]
    reader = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in (*SPELLINGS, "agent-image", "config", "audit"):
        reader.add_argument(f"--{name}", dest=name, nargs="?", const="")
    flags = vars(reader.parse_known_args(words)[0])

    settings = Settings(offers_agents=bool(flags["agent-image"]))
    indirect = [x["name"] for x in dig_list(container, "env") if "valueFrom" in x]
    unread = [name for name in indirect if name.startswith("K8S_GRACE_")]
    unread += ["--config"] * bool(flags["config"]) + ["envFrom"] * ("envFrom" in container)
    for name in SPELLINGS:
        variable = variables.get(f"K8S_GRACE_{name.replace('-', '_').upper()}") or None
        if (value := variable if flags[name] is None else flags[name]) is not None:
            try:
                settings = changed(settings, name, value, name)
            except SettingError:
                unread.append(f"--{name}")
    return installation._replace(
        settings=settings,
        origin=origin,
        problem=f"its {' and '.join(unread)} could not be read" if unread else "",
        audit=flags["audit"] is not None,
    )
