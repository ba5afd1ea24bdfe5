"""What the Node agent costs an app that is serving, measured with and without it in one run."""

from measuring import APPS, Costs, measure_server

from support.runtimes import node


def measure() -> Costs:
    return measure_server("node", [node(), str(APPS / "server.cjs"), "{port}"], {})
