"""The routes that Drain answers itself: readiness, and /ops/v1/on, down and check."""

import hmac
import ipaddress
from datetime import UTC, datetime

from ._asgi import Scope, Send, reply
from ._life import Life
from ._log import log
from ._registries.protocol import CALL_LIMIT
from ._state import Order, State

OPS = "/ops/v1/"
_CHECK = f"{OPS}check"
_ORDERS: dict[str, Order] = {f"{OPS}on": "on", f"{OPS}down": "down"}
_CHECK_CODES = {State.STARTING: 599, State.SERVING: 200}
_FORWARDED = {b"forwarded", b"x-forwarded-for", b"x-real-ip"}


class Routes:
    def __init__(self, ready_path: str | None, token: str, trust_loopback: bool) -> None:
        if ready_path is not None and not ready_path.startswith("/"):
            raise ValueError(f"ready_path must begin with /, not {ready_path!r}")
        self.takes_orders = bool(token) or trust_loopback
        orders = _ORDERS if self.takes_orders else ()
        self._paths = frozenset(path for path in (_CHECK, ready_path, *orders) if path)
        self._token = token.encode()
        self._trust_loopback = trust_loopback
        self._warned = False

    def match(self, scope: Scope) -> str | None:
        for path in (scope["path"], scope["path"].removeprefix(scope.get("root_path", ""))):
            if path in self._paths:
                return str(path)
        return None

    async def answer(self, path: str, life: Life, scope: Scope, send: Send) -> None:
        life.member.sync()  # Another worker may have taken an order a moment ago.
        if path == _CHECK:
            await reply(send, _check_code(life), _report(path, life))
        elif path not in _ORDERS:
            await reply(send, 200 if life.state is State.SERVING else 503, {"state": life.state})
        elif not self._admits(scope):
            if not self._warned:  # The kubelet ignores a hook's status, so say it here.
                self._warned = True
                log.warning("Refused %s: the token is missing or wrong (logged only once)", path)
            error = {"error": "send the token as Authorization: Bearer TOKEN"}
            await reply(send, 401, _report(path, life) | error, [(b"www-authenticate", b"Bearer")])
        elif scope["method"] not in ("GET", "POST"):
            error = {"error": "use GET or POST"}
            await reply(send, 405, _report(path, life) | error, [(b"allow", b"GET, POST")])
        else:
            status, error = await _obey(_ORDERS[path], life)
            await reply(send, status, _report(path, life) | error)

    def _admits(self, scope: Scope) -> bool:
        headers = dict(scope["headers"])
        scheme, _, offered = headers.get(b"authorization", b"").partition(b" ")
        bearer = offered.strip() if scheme.lower() == b"bearer" else b""
        if self._token and hmac.compare_digest(bearer, self._token):
            return True
        # A server may take the client's address from these headers, which anyone can write.
        return self._trust_loopback and not _FORWARDED & headers.keys() and _is_loopback(scope)


async def _obey(order: Order, life: Life) -> tuple[int, dict[str, str]]:
    member = life.member
    if order == "on" and (not member.record.warm or life.notice.is_set()):
        return 409, {"error": "shutting down"}
    member.sync(order)
    if await member.until(member.registries_agree, CALL_LIMIT + 0.5):
        return 200, {}
    action = "register" if order == "on" else "deregister"
    return 502, {"error": f"could not {action} yet: see the log"}


def _check_code(life: Life) -> int:
    return _CHECK_CODES.get(life.state, 404)


def _report(path: str, life: Life) -> dict[str, str]:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return {"url": path, "url_code": str(_check_code(life)), "time": now}


def _is_loopback(scope: Scope) -> bool:
    host = (scope.get("client") or [""])[0]
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False
