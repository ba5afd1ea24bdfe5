"""A container's environment: the variables that are kept, and those that ConfigMaps give it."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

from ..base.settings import OWN_DELAY, OWN_DRAIN, duration
from ..base.spelling import shown
from ..hooks.effect import UNKNOWN
from ..servers import is_setting, read_shutdown
from .workload import Container, Pod

_WITH_VALUE = re.compile(
    r"K8S_GRACE_|_?J(AVA|DK_JAVA|VM)_(TOOL_)?OPT|NODE_OPTIONS|\w*LEADER_ELECT|"
    # Whether it registers at all.
    r"(EUREKA|SPRING_CLOUD|DUBBO)_\w*(ENABLED|REGISTER\w*)$"
)
_BY_NAME = re.compile(
    r"SPRING|EUREKA|NACOS|DUBBO_REGISTRY|^((SERVER|HTTP|GRPC|LISTEN)_)?PORT$|^WATCH_NAMESPACE$"
)


@lru_cache(maxsize=1024)
def _kept(name: str) -> str:
    if _WITH_VALUE.match(name) or is_setting(name):
        return "value"
    return "name" if _BY_NAME.search(name) else ""


def telling(variables: Mapping[str, str]) -> dict[str, str]:
    """Only those that say how it is reached or how it stops; the rest may be secrets."""
    return {
        name: value if kept == "value" else UNKNOWN
        for name, value in variables.items()
        if (kept := _kept(name[:128]))
    }


def bad_durations(container: Container) -> Iterator[str]:
    """Drain refuses to start on these, and an agent's hook passes over them."""
    for name in OWN_DELAY, OWN_DRAIN:
        if (value := container.env.get(name)) and UNKNOWN not in value and "$(" not in value:
            try:
                duration(value)
            except ValueError as error:
                yield f"{name} cannot be {shown(value)}: {error}"


def with_config_maps(pod: Pod, config_map: Callable[[str], Mapping[str, str] | None]) -> Pod:
    """`config_map` gives the data of one that is in sight."""
    if not any(item.env_from or item.env_keys for item in pod.containers):
        return pod
    return pod._replace(containers=tuple(_resolved(item, config_map) for item in pod.containers))


def _resolved(item: Container, config_map: Callable[[str], Mapping[str, str] | None]) -> Container:
    whole = {
        prefix + key: value
        for name, prefix in item.env_from
        for key, value in (config_map(name) or {}).items()
    }
    single = {
        variable: (config_map(name) or {}).get(key, UNKNOWN)
        for variable, name, key in item.env_keys
    }
    env = {**telling(whole), **item.env, **telling(single)}
    return item._replace(env=env, shutdown=read_shutdown(item.image, item.command, item.args, env))
