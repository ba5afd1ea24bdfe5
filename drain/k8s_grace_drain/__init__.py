"""The application's side of a lossless release. Only the names exported here are public."""

from ._middleware import Drain, notice
from ._registries.consul import Consul
from ._registries.eureka import Eureka
from ._registries.nacos import Nacos
from ._registries.protocol import Instance, Registry
from ._registries.zookeeper import ZooKeeper
from ._state import State

__all__ = [
    "Consul",
    "Drain",
    "Eureka",
    "Instance",
    "Nacos",
    "Registry",
    "State",
    "ZooKeeper",
    "notice",
]
