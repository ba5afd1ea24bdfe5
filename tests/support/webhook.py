"""The real webhook, as a process that serves TLS on loopback."""

import json
import os
import ssl
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from .programs import ours, wait_for


class Webhook(NamedTuple):
    url: str
    ca: bytes
    http: httpx2.Client
    process: subprocess.Popen
    log: Path

    @property
    def port(self):
        return httpx2.URL(self.url).port

    def entries(self):
        """The complete lines of the log, each of which must be JSON."""
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return next((s.value for s in samples if (s.name, s.labels) == (name, labels)), 0)

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx2.TransportError):
            return self.http.get("/healthz/ready").is_success

    def served_certificate(self):
        return ssl.get_server_certificate(("127.0.0.1", self.port))


@contextmanager
def started(directory, *flags, env=None, ca=None):
    """Listening, but perhaps not ready. With no `ca` file, its certificate is not checked."""
    log = directory / "webhook.log"
    serve = [ours("k8s-grace-webhook"), "serve", "--port", "0", *flags]
    # The tests may themselves run in a Pod, whose cluster is none of their business.
    clean = {name: value for name, value in os.environ.items() if "KUBERNETES" not in name}
    options = {"cwd": directory, "env": {**clean, **(env or {})}}
    tls = ssl.create_default_context(cafile=ca) if ca else False

    def port():
        assert process.poll() is None, log.read_text()
        lines = log.read_text().split("\n")[:-1]
        return next((json.loads(line)["port"] for line in lines if '"Listening"' in line), None)

    with (
        log.open("wb") as output,
        subprocess.Popen(serve, stdout=output, stderr=output, **options) as process,
    ):
        try:
            url = f"https://127.0.0.1:{wait_for(port, 'the webhook to listen')}"
            with httpx2.Client(base_url=url, verify=tls, trust_env=False, timeout=60) as http:
                yield Webhook(url, ca.read_bytes() if ca else b"", http, process, log)
        finally:
            process.kill()


@contextmanager
def webhook(directory, *flags, env=None):
    """Ready, with certificates issued into `directory`, which also gets the log."""
    issue = [ours("k8s-grace-certs"), "issue", "--dir", directory, "--name", "127.0.0.1"]
    subprocess.run(issue, check=True, capture_output=True)
    ca = directory / "ca.crt"
    with started(directory, "--cert-dir", directory, *flags, env=env, ca=ca) as running:
        wait_for(running.is_ready, "the webhook")
        yield running
