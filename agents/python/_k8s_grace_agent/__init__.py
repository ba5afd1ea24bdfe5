"""What the agent does in every process. The rest is loaded only along with a server."""

from __future__ import annotations

import os

from . import imports


def start(directory: str) -> None:
    if os.getpid() == 1:
        from . import sigterm

        sigterm.exit_if_unhandled()
    imports.patch_on_import(
        {
            "gunicorn.workers.base": "gunicorn_workers",
            "uvicorn.server": "uvicorn_servers",
            "k8s_grace_drain": "drains",
            "grpc._server": "grpc_servers",
            "grpc.aio._server": "grpc_aio",
        },
        directory,
    )
