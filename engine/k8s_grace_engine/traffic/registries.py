"""Whether a container's environment or flags show that it registers itself for callers to find."""

import re
from typing import NamedTuple

from ..model.workload import Container

# A property may be a flag, a variable or nested JSON, so all are read with no punctuation.
_CLIENTS = {
    "Nacos": "springcloudnacos(discovery|serveraddr)|nacosdiscovery|^nacos(server)?(addr|host)",
    "Eureka": "eureka(client|instance)|^eureka(server)?(url|uri|host|addr)",
    "Consul": "springcloudconsul(discovery|host)",
    "ZooKeeper": "springcloudzookeeper(discovery|connectstring)",
    "Dubbo's registry": "dubboregistryaddress",
}
_TURNED_OFF = (
    r"(?:eurekaclient|discovery|consul|zookeeper|autoregistration|dubboregistry)"
    r"(?:enabled|register(?:enabled|witheureka)?)false|dubboregistryaddressna$"
)
_HINTS = ("nacos", "eureka", "consul", "zookeeper", "dubbo")
_SERVER_PORTS = (8761, 8848)  # Eureka's and Nacos's
_LONGEST = 8192


class Registration(NamedTuple):
    registry: str
    shown_by: str  # the variable or flag


def registration_of(app: Container) -> Registration | None:
    if not (app.env or app.args or app.command):
        return None
    line = " ".join([*app.command, *app.args])[:_LONGEST]
    everything = f"{' '.join([*app.env, *app.env.values()])} {line}".lower()
    if not any(hint in everything for hint in _HINTS):
        return None
    # A registry's own server names its peers in the same way.
    is_server = any(port.number in _SERVER_PORTS for port in app.ports)
    if is_server or re.fullmatch(r"(nacos|eureka)(-?server)?", app.image_name):
        return None
    written = [f"{name}={value[:_LONGEST]}" for name, value in app.env.items()]
    written += [word for word in line.split() if word.startswith("-")]
    plain = {item.partition("=")[0]: re.sub(r"[^a-z]", "", item.lower()) for item in written}
    if any(re.search(_TURNED_OFF, text) for text in plain.values()):
        return None
    for registry, pattern in _CLIENTS.items():
        for name, text in plain.items():
            if re.search(pattern, text):
                return Registration(registry, name[:80])
    return None
