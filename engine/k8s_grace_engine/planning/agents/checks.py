"""What the hook is told of a container's probes: how to know their requests, and a failing one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...base.fields import Object, dig, dig_list, dig_text, whole

_PROBES = ("livenessProbe", "startupProbe", "readinessProbe")
_OWN_URL = r"(https://)?(?:localhost|127\.0\.0\.1)(?::([^/\s'\"]{1,40}))?(/[\w./-]*)?"
_USER_AGENTS = {"curl": "curl/", "wget": "Wget"}


class _Request(NamedTuple):
    path: str  # with its query
    user_agent: str  # how it begins; "" for the kubelet's, or an unknown one
    port: int  # 0 unless it is known, and speaks plain HTTP in the Pod


def check_paths(app: Object, scraped: str) -> str:
    """Load balancers often ask for the same paths as the kubelet, under any name.

    Real callers ask for "/" too, so that is a check only under the probe's own User-Agent.
    """
    requests = [request for name in _PROBES for request in _requests(app, name)]
    checks = set()
    for path, user_agent, _ in (*requests, _Request(_rooted(scraped), "", 0)):
        if (path := path.partition("?")[0]) != "/":
            checks.add(path)
        elif user_agent:
            checks.add(f"/ {user_agent}")
    return ",".join(sorted(check for check in checks if "," not in check))


def liveness_check(app: Object) -> str:
    """PORT PATH SECONDS, if the hook can repeat the liveness probe."""
    seconds = whole(dig(app, "livenessProbe", "timeoutSeconds")) or 1
    for path, _, port in _requests(app, "livenessProbe"):
        if port and re.fullmatch(r"[!-~]+", path):
            return f"{port} {path} {seconds}"
    return ""


def port_number(app: Object, port: object) -> int:
    """0 if it is unknown."""
    if not isinstance(port, str):
        return whole(port) or 0
    named = (entry for entry in dig_list(app, "ports") if dig(entry, "name") == port)
    return whole(dig(next(named, None), "containerPort")) or 0


def _requests(app: Object, probe: str) -> Iterator[_Request]:
    if get := dig(app, probe, "httpGet"):
        headers = {dig_text(x, "name").lower(): x for x in dig_list(get, "httpHeaders")}
        is_plain = dig(get, "scheme") != "HTTPS" and not dig(get, "host")
        yield _Request(
            _rooted(dig_text(get, "path")),
            dig_text(headers, "user-agent", "value"),
            port_number(app, dig(get, "port")) if is_plain else 0,
        )
    elif command := " ".join(map(str, dig_list(app, probe, "exec", "command")))[:4096]:
        user_agent = next((name for tool, name in _USER_AGENTS.items() if tool in command), "")
        for secure, port, path in re.findall(_OWN_URL, command):
            is_plain = bool(user_agent) and not secure and re.fullmatch("[0-9]{0,5}", port)
            yield _Request(path or "/", user_agent, int(port or 80) if is_plain else 0)


def _rooted(path: str) -> str:
    return "/" + path.removeprefix("/")
