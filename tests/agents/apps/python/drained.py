"""The sample inside a Drain, beside a second Drain that nothing serves."""

import os
from pathlib import Path

from sample import asgi

from k8s_grace_drain import Drain

unused = Drain(asgi, on_drained=[Path("unused-drained").touch])
app = Drain(asgi, delay=os.environ.get("OWN_DELAY"), on_drained=[Path("drained").touch])
