"""The API server, as a Pod's service account sees it. No kubeconfig is ever read.

Not lightkube, which has no call for /version.
"""

import os
import ssl
from pathlib import Path
from typing import Any

import httpx

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_TIMEOUT = 5


class ApiError(Exception):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, account: Path, keep_alive: bool = True) -> None:
        """Raises ApiError outside a Pod, or in one that has no token."""
        host = os.environ.get("KUBERNETES_SERVICE_HOST")
        port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
        if not host or not port.isdigit():
            raise ApiError("KUBERNETES_SERVICE_HOST and _PORT do not name an API server")
        for name in ("token", "ca.crt"):
            if not (account / name).is_file():
                raise ApiError(f"the service account has no {account / name}")
        self._url = httpx.URL(scheme="https", host=host, port=int(port))
        self._account, self._keep_alive = account, keep_alive
        self._client: httpx.Client | None = None

    def get(self, path: str) -> dict[str, Any]:
        return self._call("GET", path)

    def put(self, path: str, body: dict[str, Any]) -> None:
        self._call("PUT", path, body)

    def patch(self, path: str, operations: list[dict[str, str]]) -> None:
        self._call("PATCH", path, operations, "application/json-patch+json")

    def _call(
        self, method: str, path: str, body: object = None, media: str = "application/json"
    ) -> dict[str, Any]:
        try:
            token = (self._account / "token").read_text().strip()  # the kubelet replaces it
            headers = {"Authorization": f"Bearer {token}", "Content-Type": media}
            self._client = self._client or self._connect()
            reply = self._client.request(method, path, json=body, headers=headers)
            answer: dict[str, Any] = reply.json()
        except (OSError, ValueError, httpx.HTTPError) as error:
            self.close()  # the next client reads the cluster's CA anew, in case that has changed
            raise ApiError(f"{method} {path}: {type(error).__name__}: {error}") from None
        if not reply.is_success:
            cause = answer.get("message", reply.reason_phrase)
            raise ApiError(f"{method} {path}: {cause}", reply.status_code)
        return answer

    def _connect(self) -> httpx.Client:
        tls = ssl.create_default_context(cafile=self._account / "ca.crt")
        # Verify as kubectl does. Python 3.13 would refuse the CAs of MicroK8s and older EKS, which
        # lack optional fields, and 3.11 a CA that is not a root.
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return httpx.Client(
            base_url=self._url,
            verify=tls,
            headers={"User-Agent": "k8s-grace"},  # which makes it the manager of our fields
            limits=httpx.Limits(max_keepalive_connections=self._keep_alive, keepalive_expiry=30),
            timeout=_TIMEOUT,
            trust_env=False,
        )

    def close(self) -> None:
        if self._client:
            self._client.close()
            self._client = None
