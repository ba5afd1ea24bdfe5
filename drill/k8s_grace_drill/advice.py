"""How a server should part with its connections, in each protocol."""

from .plan import Protocol
from .pods import Setup

_AGENT = "With the webhook, annotate the Pods k8s-grace/agent: auto, for Java, Node or Python."
_GRPC_RECIPE = (
    "In another language, such as Go or C#, serve on through the delay and then stop the server "
    "gracefully, as examples/recipes/go-grpc does."
)
# What the server must do, and how it can without an agent.
_PARTINGS: dict[Protocol, tuple[str, str]] = {
    "http1": (
        'answer with "Connection: close"',
        "Or wrap an ASGI app in k8s_grace_drain.Drain, or keep nginx's keepalive_time below the "
        "delay. In another language, such as Go or C#, do as examples/recipes/go does.",
    ),
    "http2": (
        "send a GOAWAY frame",
        "In another language, such as Go or C#, serve on through the delay and then shut the "
        "server down gracefully, as examples/recipes/go does.",
    ),
    "grpc": ("send a GOAWAY frame", _GRPC_RECIPE),
    "websocket": (
        "send each WebSocket a close frame, with code 1012,",
        "Or wrap an ASGI app in k8s_grace_drain.Drain. In another language, close the sockets "
        "on SIGTERM: Go's Server.Shutdown, for one, leaves that to the app.",
    ),
}


def retire_connections(setup: Setup, protocol: Protocol) -> str:
    if setup.agent:
        agent = "an agent" if setup.agent == "auto" else f"the {setup.agent} agent"
        return (
            f"The Pods have {agent}, which should have retired the connections: see k8s-grace "
            'status, and the lines that begin "k8s-grace:" in the log of a Pod as it stops.'
        )
    duty, otherwise = _PARTINGS[protocol]
    advice = f"{_AGENT} {otherwise}"
    if protocol == "http1" and setup.server and setup.server.retiring:
        advice = f"For {setup.server.name}: {setup.server.retiring}."
    return f"The server must {duty} before it stops, which a sleep cannot make it do. {advice}"


def finish_requests(setup: Setup) -> str:
    server = setup.server
    advice = f" For {server.name}: {server.finishing}." if server and server.finish else ""
    return f"On SIGTERM the app must finish what it has begun.{advice}"
