"""Settings from a file, the environment and flags. The engine's only contact with the outside."""

import argparse
import os
import re
from typing import Any, NamedTuple

from .settings import SPELLINGS, SettingError, Settings, changed
from .spelling import unknown

# One file serves every command, so each must accept the keys that only the linter reads.
LINTER_KEYS = frozenset(
    {
        "assume-webhook",
        "baseline",
        "charts",
        "exclude",
        "fail-on",
        "helm-flags",
        "ignore",
        "kustomize-flags",
        "overrides",
        "select",
        "severity",
        "strict",
        "allow-unchecked",
    }
)

# Every way in which TOML can lead to tool.k8s-grace. Most files name us only as a dependency.
_MAY_HAVE_OUR_TABLE = r"""tool["' \t]*(\.["' \t]*k8s-grace|[]=])"""


class Config(NamedTuple):
    settings: Settings
    path: str | None
    linter: dict[str, Any]
    # The settings that the environment or a flag gave, which no part of the file may change.
    pinned: frozenset[str]


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings (also in k8s-grace.toml, or as K8S_GRACE_DELAY...)")
    group.add_argument("--config", metavar="FILE", help="read this file instead of the nearest one")
    for name, spelling in SPELLINGS.items():
        group.add_argument(f"--{name}", metavar=spelling.metavar, help=spelling.meaning)


def load(flags: argparse.Namespace) -> Config:
    """Defaults, then the file, then the environment, then flags. Raises SettingError."""
    path, table = (flags.config, _table(flags.config) or {}) if flags.config else _nearest()
    settings = Settings()
    for name, value in table.items():
        if name in SPELLINGS:
            settings = changed(settings, name, value, f"{path}: {name}")
        elif name not in LINTER_KEYS:
            raise SettingError(f"{path}: {unknown('setting', name, {*SPELLINGS, *LINTER_KEYS})}")

    pinned = set()
    for name in SPELLINGS:
        attribute = name.replace("-", "_")
        variable = f"K8S_GRACE_{attribute.upper()}"
        from_environment = os.environ.get(variable) or None
        for origin, value in (variable, from_environment), (f"--{name}", getattr(flags, attribute)):
            if value is not None:
                settings = changed(settings, name, value, origin)
                pinned.add(name)
    if settings.hook == "native" and settings.cluster_lacks_native_sleep:
        raise SettingError("hook is native, but a cluster below 1.30 refuses it: use exec or auto")
    linter = {name: value for name, value in table.items() if name in LINTER_KEYS}
    return Config(settings, path, linter, frozenset(pinned))


def _nearest() -> tuple[str | None, dict[str, Any]]:
    """The first configuration from the working directory up to the repository's root."""
    directory = os.getcwd()
    while True:
        for name in ("k8s-grace.toml", "pyproject.toml"):
            path = os.path.join(directory, name)
            if os.path.isfile(path) and (table := _table(path)) is not None:
                return os.path.relpath(path), table
        parent = os.path.dirname(directory)
        if parent == directory or os.path.exists(os.path.join(directory, ".git")):
            return None, {}
        directory = parent


def _table(path: str) -> dict[str, Any] | None:
    """Our table in a TOML file; None for a pyproject.toml that has none."""
    import webencodings

    try:
        with open(path, "rb") as file:
            text, _ = webencodings.decode(file.read(), "utf-8")
    except OSError as error:
        raise SettingError(f"{path}: {error.strerror}") from None
    shared_file = os.path.basename(path) == "pyproject.toml"
    if shared_file and not ("k8s-grace" in text and re.search(_MAY_HAVE_OUR_TABLE, text)):
        return None

    import tomllib

    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingError(f"{path}: {error}") from None
    if not shared_file:
        return document
    tools = document.get("tool")
    table = tools.get("k8s-grace") if isinstance(tools, dict) else None
    if table is not None and not isinstance(table, dict):
        raise SettingError(f"{path}: tool.k8s-grace must be a table")
    return table
