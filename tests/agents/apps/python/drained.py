"""The sample inside a Drain, beside a second Drain that nothing serves."""

import os
from pathlib import Path

from sample import asgi

from k8s_grace_drain import Drain


class Registry:
    interval, lag = 60, 45

    async def register(self):
        pass

    async def heartbeat(self):
        return True

    async def deregister(self):
        pass


delay = os.environ.get("OWN_DELAY")
unused = Drain(asgi, on_drained=[Path("unused-drained").touch])
app = Drain(
    asgi, delay=delay, on_drained=[Path("drained").touch], registries=[Registry()] if delay else []
)
