"""The startup probe that runs a warm-up, after the container's own if it has one."""

from ...base.fields import Object, dig, dig_list, dig_text, whole
from ...hooks.agent import MOUNT
from ...model.ports import words_in
from ...model.workload import GRACE, Container
from ..warm_up import PATIENCE, WarmUp
from .checks import port_number

PROGRAM = f"{MOUNT}/warm-up"
_SLACK = 10
_REGISTRY_BOUND = 30


def bound(warm_up: WarmUp) -> int:
    """The seconds by which it has certainly ended."""
    return PATIENCE + warm_up.limit + _SLACK


def registry_bound(app: Object) -> int:
    """The seconds for which the Java agent may fail readiness while a registry is down.

    Actuator's overall health fails with it, and a liveness probe of that must not restart the app.
    """
    probe = app.get("livenessProbe") or {}
    asked = [dig_text(probe, "httpGet", "path"), *map(str, dig_list(probe, "exec", "command"))]
    # Istio rewrites any liveness probe to /app-health/NAME/livez, which hides what it asks for.
    asked = [word for word in asked if not word.startswith("/app-health/")]
    if not probe or "tcpSocket" in probe or any("/live" in word for word in asked):
        return _REGISTRY_BOUND
    failures = whole(probe.get("failureThreshold")) or 3
    period = whole(probe.get("periodSeconds")) or 10
    return max(0, min(_REGISTRY_BOUND, (failures - 1) * period - 2))


def startup_probe(app: Object, warm_up: WarmUp, usual_grace: int) -> Object | None:
    """None if the container has it already."""
    import json

    own = app.get("startupProbe") or {}
    if dig(own, "exec", "command", 0) == PROGRAM:
        return None
    container = warm_up.container
    requests = [x._asdict() | {"scheme": _scheme(app, container, x.port)} for x in warm_up.requests]
    plan: Object = {"requests": requests, "patience": PATIENCE, "limit": warm_up.limit}
    timeout = whole(own.get("timeoutSeconds")) or 1
    if own:
        plan["own"] = {"timeout": timeout, **_own_check(app, own)}
    # The kubelet would expand $(NAME) in a command.
    text = json.dumps(plan, separators=(",", ":")).replace("$", r"\u0024")
    timing = {key: value for key, value in own.items() if key not in ("httpGet", "tcpSocket")}
    if not own:  # It passes whatever the app does, and a fault of ours must not restart the app.
        timing = {"periodSeconds": 1, "failureThreshold": 1_000_000}
        timing |= {GRACE: usual_grace} if usual_grace else {}  # as every probe of such a Pod has
    return timing | {
        "exec": {"command": [PROGRAM, text, *dig_list(own, "exec", "command")]},
        "timeoutSeconds": timeout + bound(warm_up),
    }


def _own_check(app: Object, own: Object) -> Object:
    if get := own.get("httpGet"):
        return {
            "scheme": dig_text(get, "scheme") or "HTTP",
            "port": port_number(app, dig(get, "port")),
            "path": dig_text(get, "path"),
            "headers": dig_list(get, "httpHeaders"),
        }
    return {"port": port_number(app, dig(own, "tcpSocket", "port"))}


def _scheme(app: Object, container: Container, port: int | None) -> str:
    """https where the port's name says so, or a probe speaks it there."""
    gets = [
        dig(app, probe, "httpGet") for probe in ("readinessProbe", "livenessProbe", "startupProbe")
    ]
    probed = [
        dig_text(get, "scheme")
        for get in gets
        if get and port_number(app, dig(get, "port")) == port
    ]
    named = [
        word
        for declared in container.ports
        if declared.number == port
        for word in words_in(declared.name)
    ]
    return "https" if "HTTPS" in probed or (not probed and "https" in named) else "http"
