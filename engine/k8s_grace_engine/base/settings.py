"""The settings, and how each is spelled."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from math import ceil
from typing import Any, NamedTuple

from .spelling import shown, unknown

PREFIX = "k8s-grace/"
NATIVE_SLEEP_SINCE = (1, 30)
LONGEST_DURATION = 7 * 24 * 3600
_BUDGET = ("delay", "drain", "margin")
ANNOTATED = (*_BUDGET, "max-delay", "agent")  # all that a Namespace or a Pod may set
AUTO, NONE = "auto", "none"
RUNTIMES = ("java", "node", "python")
AGENTS = (AUTO, *RUNTIMES, NONE)  # what the setting and the annotations of that name may say

# What Drain and the agents read in a container: the app's own variable, then the webhook's.
OWN_DELAY, PLANNED_DELAY = "K8S_GRACE_DELAY", "K8S_GRACE_PLANNED_DELAY"
OWN_DRAIN, PLANNED_DRAIN = "K8S_GRACE_DRAIN", "K8S_GRACE_PLANNED_DRAIN"

# Containers that meshes and operators add, and through which the app's traffic passes.
PROXIES = frozenset(
    {
        "cloud-sql-proxy",
        "consul-dataplane",
        "daprd",
        "istio-proxy",
        "linkerd-proxy",
        "queue-proxy",
        "vault-agent",
    }
)


class SettingError(ValueError):
    """A bad setting; the message names it and where it came from."""


class Settings(NamedTuple):
    delay: int = 10
    drain: int = 15
    margin: int = 5
    min_delay: int = 5
    max_grace: int = 300
    hook: str = "auto"
    proxies: frozenset[str] = PROXIES
    kube_version: tuple[int, int] | None = None
    agent: str = NONE  # for the Pods that do not say
    max_delay: int = 120
    delay_is_stated: bool = False  # by the Pod or its Namespace, and so kept exactly
    offers_agents: bool = True  # only a webhook knows otherwise: it has no --agent-image

    @property
    def cluster_lacks_native_sleep(self) -> bool:
        return self.kube_version is not None and self.kube_version < NATIVE_SLEEP_SINCE

    @property
    def native_sleep(self) -> bool:
        """Whether the sleeps that we write are `preStop.sleep` rather than `exec`."""
        if self.hook == "auto":
            return not self.cluster_lacks_native_sleep
        return self.hook == "native"


def _whole_seconds(value: object) -> int:
    """A duration as Drain reads it, rounded up: Kubernetes wants whole seconds."""
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([sm]?)", str(value).strip())
    if not match:
        raise ValueError("write seconds or minutes, such as 10, 10s or 1.5m")
    # Rounded first, since as floats 4.15 minutes are a hair over 249 s.
    return ceil(round(float(match[1]) * (60 if match[2] == "m" else 1), 6))


def duration(value: object) -> int:
    seconds = _whole_seconds(value)
    if seconds > LONGEST_DURATION:
        raise ValueError("that is more than a week")
    return seconds


def from_variables(variables: Mapping[str, str], names: Iterable[str], otherwise: int) -> int:
    """The duration in the first of these variables that has one."""
    for name in names:
        with suppress(KeyError, ValueError):
            return _whole_seconds(variables[name])
    return otherwise


def kube_version(value: object) -> tuple[int, int]:
    """Major and minor of a version as people and vendors write it: 1.30, v1.29.4-eks-036c24b."""
    # Text only, because the number 1.30 has already become 1.3.
    match = isinstance(value, str) and re.fullmatch(
        r"v?([0-9]{1,3})\.([0-9]{1,3})([.+-].*)?", value.strip()
    )
    if not match:
        raise ValueError('write a version as text, such as "1.30"')
    return int(match[1]), int(match[2])


def _hook(value: object) -> str:
    if value not in ("auto", "native", "exec"):
        raise ValueError("choose from auto, native, exec")
    return str(value)


def _agent(value: object) -> str:
    if str(value).lower() not in AGENTS:
        raise ValueError(f"choose from {', '.join(AGENTS)}")
    return str(value).lower()


def _names(value: object) -> frozenset[str]:
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError("write a list of container names")
    return frozenset(filter(None, map(str.strip, names)))


class Spelling(NamedTuple):
    parse: Callable[[object], Any]
    metavar: str
    meaning: str


SPELLINGS = {
    "delay": Spelling(duration, "TIME", "keep serving this long while routes are withdrawn (10)"),
    "drain": Spelling(duration, "TIME", "time that the app gets after SIGTERM (15)"),
    "margin": Spelling(duration, "TIME", "slack before SIGKILL (5)"),
    "min-delay": Spelling(duration, "TIME", "shortest existing wait that is accepted (5)"),
    "max-grace": Spelling(duration, "TIME", "largest budget that a Pod may ask for (300)"),
    "agent": Spelling(_agent, "NAME", "for Pods that name no agent: auto or a runtime (none)"),
    "max-delay": Spelling(duration, "TIME", "longest delay that an agent works out; 0: none (120)"),
    "hook": Spelling(_hook, "FORM", "form of the sleep to write: auto, native or exec (auto)"),
    "proxies": Spelling(_names, "NAMES", "containers that carry the app's traffic, with commas"),
    "kube-version": Spelling(kube_version, "V", "the cluster's version, such as 1.30"),
}


def changed(settings: Settings, name: str, value: object, origin: str) -> Settings:
    """`settings` with one value replaced. `origin` is how the user wrote its name, and where."""
    if name not in SPELLINGS:
        raise SettingError(f"{origin}: {unknown('setting', name, SPELLINGS)}")
    try:
        parsed = SPELLINGS[name].parse(value)
    except ValueError as error:
        raise SettingError(f"{origin} cannot be {shown(value)}: {error}") from None
    return settings._replace(**{name.replace("-", "_"): parsed})


def for_namespace(
    settings: Settings, annotations: Mapping[str, str]
) -> tuple[Settings, dict[str, str]]:
    """The operator's settings under a Namespace's annotations: what `for_pod` starts from there."""
    settings, refused = for_pod(settings, annotations)
    if (key := PREFIX + "agent") in annotations:  # a Pod's is read for each of its containers
        try:
            settings = changed(settings, "agent", annotations[key], key)
        except SettingError as error:
            refused[key] = str(error)
    return settings, refused


def for_pod(settings: Settings, annotations: Mapping[str, str]) -> tuple[Settings, dict[str, str]]:
    """The settings under a Pod's annotations, and for each annotation left out, why."""
    refused: dict[str, str] = {}
    raised = []
    asked = settings
    for name in (*_BUDGET, "max-delay"):
        key = PREFIX + name
        if key not in annotations:
            continue
        try:
            asked = changed(asked, name, annotations[key], key)
        except SettingError as error:
            refused[key] = str(error)
        if name in _BUDGET and getattr(asked, name) > getattr(settings, name):
            raised.append(name)
    budget = asked.delay + asked.drain + asked.margin
    if budget > settings.max_grace:
        for name in raised:
            asked = asked._replace(**{name: getattr(settings, name)})
            refused[PREFIX + name] = (
                f"{PREFIX}{name} asks for a budget of {budget} s, "
                f"and max-grace is {settings.max_grace} s"
            )
    if (key := PREFIX + "delay") in annotations and key not in refused:
        asked = asked._replace(delay_is_stated=True)
    return asked, refused
