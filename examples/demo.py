"""Lint an unsafe Deployment, then send its Pod to the real webhook, over TLS on loopback."""

import base64
import difflib
import json
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx2
import jsonpatch
import yaml

BIN = Path(sys.executable).parent
UNSAFE = Path(__file__).with_name("unsafe.yaml")


def heading(text: str) -> None:
    print(f"\n== {text}\n", flush=True)


def ask(http: httpx2.Client, pod: dict[str, Any]) -> httpx2.Response:
    request = {"uid": "demo", "operation": "CREATE", "namespace": "shop", "object": pod}
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    for _ in range(300):
        try:
            return http.post("/mutate", json=review).raise_for_status()
        except httpx2.ConnectError:
            time.sleep(0.1)  # it is still starting
    raise SystemExit("the webhook did not start")


def admitted(pod: dict[str, Any], certs: Path) -> Any:
    issue = [BIN / "k8s-grace", "certs", "issue", "--dir", certs, "--name", "127.0.0.1"]
    subprocess.run(issue, check=True, stdout=subprocess.DEVNULL)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = [BIN / "k8s-grace", "webhook", "serve", "--port", str(port), "--cert-dir", certs]
    tls = ssl.create_default_context(cafile=certs / "ca.crt")
    with (
        subprocess.Popen(serve) as webhook,
        httpx2.Client(base_url=f"https://127.0.0.1:{port}", verify=tls, trust_env=False) as http,
    ):
        try:
            patch = base64.b64decode(ask(http, pod).json()["response"]["patch"])
        finally:
            webhook.kill()
    return jsonpatch.apply_patch(pod, json.loads(patch))


def main() -> None:
    heading("k8s-grace lint --timeline examples/unsafe.yaml")
    lint = [BIN / "k8s-grace", "lint", "--timeline", "examples/unsafe.yaml"]
    subprocess.run(lint, cwd=UNSAFE.parents[1])

    heading("k8s-grace webhook serve")
    template = yaml.safe_load(UNSAFE.read_text())["spec"]["template"]
    pod = {"apiVersion": "v1", "kind": "Pod", **template}
    pod["metadata"]["name"] = "pay-1"
    pod["spec"]["terminationGracePeriodSeconds"] = 30  # the API server's default
    with tempfile.TemporaryDirectory() as certs:
        result = admitted(pod, Path(certs))

    heading("The Pod, before (-) and after (+)")
    before, after = (yaml.dump(item, sort_keys=False, width=200) for item in (pod, result))
    changes = difflib.ndiff(before.splitlines(), after.splitlines())
    print(*(line for line in changes if not line.startswith("?")), sep="\n")

    heading("How it stops now")
    subprocess.run([*lint[:2], "-"], input=after, text=True, check=True)


if __name__ == "__main__":
    main()
