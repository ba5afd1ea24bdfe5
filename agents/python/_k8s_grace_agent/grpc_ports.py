"""What grpcio's two kinds of server share. `import grpc` loads this, also in a mere client."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any

from .log import Guard, Unknown

UNTIL_KILLED = 86400  # Seconds of grace. The hook keeps the time, and the agent cuts no call.

_TICK = 0.001
_QUIET = 0.1  # Seconds without a call, after which none is expected.
_LONGEST_SEARCH = 1


def note_ports(server_class: Any) -> None:
    """Give each server that listens on TCP the attribute `k8s_grace_ports`.

    The callers of one that has only a Unix socket are in the Pod, and have nowhere else to go.
    """
    methods = "add_insecure_port", "add_secure_port", "start", "stop", "wait_for_termination"
    if not all(hasattr(server_class, name) for name in methods):
        raise Unknown("this version of grpcio")
    for name in methods[:2]:
        setattr(server_class, name, _noting(getattr(server_class, name)))


def _noting(add_port: Callable[..., int]) -> Callable[..., int]:
    @functools.wraps(add_port)
    def add_and_note(server: Any, address: Any, *args: Any, **kwargs: Any) -> int:
        port = add_port(server, address, *args, **kwargs)
        with Guard():
            text = address.decode() if isinstance(address, bytes) else address
            if port and not text.startswith(("unix:", "unix-abstract:", "vsock:")):
                server.k8s_grace_ports = {*getattr(server, "k8s_grace_ports", ()), port}
        return port

    return add_and_note


def pauses_until_a_gap(calls: Callable[[], set[Any]]) -> Iterator[float]:
    """Sleep for each of these, and then stop the server.

    grpcio cancels a call that crosses its GOAWAY on the wire, and one that it has not yet handed
    to Python. Both are least likely just after a call has begun, once no other has followed it.
    """
    began, before, has_arrived = monotonic(), calls(), False
    while (waited := monotonic() - began) < _LONGEST_SEARCH:
        yield _TICK
        now = calls()
        if now - before:
            has_arrived = True
        elif has_arrived or waited > _QUIET:
            return
        before = now
