"""How long an app's own flags or environment say that it may take after SIGTERM."""

import re
from math import ceil
from typing import NamedTuple

from .settings import OWN_DRAIN, from_variables
from .workload import Container

_SECONDS = r"[= ]+['\"]?([0-9]{1,7})(?![\w.$])"
_SPRING_DURATION = r"(?:PT)?((?:[0-9]{1,9}(?:ms|s|m|h)){1,3}|[0-9]{1,9})(?![\w.$])"
_SPRING_UNITS = {"": 0.001, "ms": 0.001, "s": 1, "m": 60, "h": 3600}


class DrainTimeout(NamedTuple):
    seconds: int
    source: str


def declared_timeout(app: Container) -> DrainTimeout | None:
    """Only what is written down counts: a server's default is a limit, and not a need."""
    if not (app.command or app.args or app.env):
        return None
    line = " ".join([*app.command, *app.args])
    found = [_gunicorn(app, line), _uvicorn(app, line), _spring(app, line), _ours(app)]
    return max(filter(None, found), default=None)


def _last(pattern: str, text: str) -> int | None:
    matches = re.findall(pattern + _SECONDS, text)
    return int(matches[-1]) if matches else None


def _gunicorn(app: Container, line: str) -> DrainTimeout | None:
    # The command line wins over the variable.
    text = f"{app.env.get('GUNICORN_CMD_ARGS', '')} {line}"
    seconds = _last("--graceful-timeout", text) if "--graceful-timeout" in text else None
    return DrainTimeout(seconds, "gunicorn's --graceful-timeout") if seconds else None


def _uvicorn(app: Container, line: str) -> DrainTimeout | None:
    # The two run one after the other.
    parts = {}
    for flag in ("--timeout-lame-duck", "--timeout-graceful-shutdown"):
        variable = "UVICORN" + flag[1:].upper().replace("-", "_")
        if variable in app.env or flag in line:
            parts[flag] = _last(flag, f"{flag}={app.env.get(variable, 'unset')} {line}") or 0
    seconds = sum(parts.values())
    return DrainTimeout(seconds, f"uvicorn's {' and '.join(parts)}") if seconds else None


def _spring(app: Container, line: str) -> DrainTimeout | None:
    # Spring binds a property however it is cased or separated. Arguments win, so they come last.
    text = " ".join([*(f"{name}={value}" for name, value in app.env.items()), line])
    if "shutdown" not in text.lower():
        return None
    modes = re.findall(r"(?i)server[._]shutdown\W{1,4}(graceful|immediate)", text)
    if modes and modes[-1].lower() == "immediate":
        return None
    name = r"timeout[-_]?per[-_]?shutdown[-_]?phase\W{1,4}"
    if timeouts := re.findall(name + _SPRING_DURATION, text, re.IGNORECASE):
        parts = re.findall(r"([0-9]+)([a-z]*)", timeouts[-1].lower())
        seconds = ceil(sum(int(number) * _SPRING_UNITS[unit] for number, unit in parts))
        return DrainTimeout(seconds, "Spring's timeout-per-shutdown-phase")
    return DrainTimeout(30, "Spring's server.shutdown=graceful") if modes else None


def _ours(app: Container) -> DrainTimeout | None:
    seconds = from_variables(app.env, [OWN_DRAIN], -1)
    return DrainTimeout(seconds, OWN_DRAIN) if seconds >= 0 else None
