"""What the Python agent costs an app that is serving, measured with and without it in one run."""

import sys

from measuring import APPS, Costs, measure_server

SERVERS = (
    "gunicorn --bind=127.0.0.1:{port} --threads=2 --pythonpath={apps} on_gunicorn:app",
    "uvicorn --host=127.0.0.1 --port={port} --no-access-log --app-dir={apps} on_uvicorn:app",
)
# A Pod's volume holds no bytecode, so its app compiles the agent.
VARIABLES = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": "0"}


def measure() -> Costs:
    """Each figure is that of the server on which it is higher."""
    servers = []
    for server in SERVERS:
        words = [word.replace("{apps}", str(APPS)) for word in server.split()]
        servers.append(measure_server("python", [sys.executable, "-m", *words], VARIABLES))
    worst = {name: max(costs[name] for costs in servers) for name in servers[0]}
    slowest = max(servers, key=lambda costs: costs["start_ms"])
    return worst | {"start_base_ms": slowest["start_base_ms"]}
