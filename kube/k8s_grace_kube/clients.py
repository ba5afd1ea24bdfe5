"""lightkube's clients, over a transport that connects as kubectl does."""

import ssl
from pathlib import Path
from typing import Any

import httpx2
from lightkube import Client
from lightkube.config.client_adapter import user_auth, verify_cluster
from lightkube.config.models import User

from .access import IN_CLUSTER, Access
from .errors import asking

_NAME = "k8s-grace"
_VERSION_SECONDS = 5


def client(access: Access, timeout: float = 10, manager: str = _NAME) -> Client:
    """`manager` comes to own the fields that it writes. Raises ClusterError."""
    with asking(_setting_up(access)):
        return Client(
            access.config,
            timeout=httpx2.Timeout(timeout),
            field_manager=manager,
            transport=_Transport(access),
        )


def json_client(access: Access, timeout: float = 10) -> httpx2.AsyncClient:
    """For listing.py and watching.py. Raises ClusterError.

    lightkube's own drops the fields that it does not know, and never leaves a silent watch.
    """
    with asking(_setting_up(access)):
        return httpx2.AsyncClient(
            base_url=access.config.cluster.server,
            auth=user_auth(access.config.user),
            timeout=timeout,
            transport=_AsyncTransport(access),
        )


def server_version(access: Access) -> object:
    """The `gitVersion`, on a new connection: each call may meet another server of the cluster."""
    with (
        asking("read the cluster's version"),
        httpx2.Client(  # lightkube has no call for it
            base_url=access.config.cluster.server,
            auth=user_auth(access.config.user),
            timeout=_VERSION_SECONDS,
            transport=_Transport(access),
        ) as http,
    ):
        return http.get("/version").raise_for_status().json().get("gitVersion")


def _setting_up(access: Access) -> str:
    return f"use the {'kubeconfig' if access.context != IN_CLUSTER else 'service account'}"


# Each transport holds a whole client, since only that reads HTTPS_PROXY and NO_PROXY.
class _Transport(httpx2.BaseTransport):
    def __init__(self, access: Access) -> None:
        self._access, self._http = access, httpx2.Client(**_options(access))

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            return self._http.send(_completed(request, self._access), stream=True)
        except httpx2.ConnectError as error:
            if _ca_may_have_changed(error):
                old, self._http = self._http, httpx2.Client(**_options(self._access))
                old.close()
            raise

    def close(self) -> None:
        self._http.close()


class _AsyncTransport(httpx2.AsyncBaseTransport):
    def __init__(self, access: Access) -> None:
        self._access, self._http = access, httpx2.AsyncClient(**_options(access))

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            return await self._http.send(_completed(request, self._access), stream=True)
        except httpx2.ConnectError as error:
            if _ca_may_have_changed(error):
                old, self._http = self._http, httpx2.AsyncClient(**_options(self._access))
                await old.aclose()
            raise

    async def aclose(self) -> None:
        await self._http.aclose()


def _options(access: Access) -> dict[str, Any]:
    config = access.config
    tls = verify_cluster(config.cluster, config.user or User(), config.abs_file)
    # Verify as kubectl does. Python 3.13 would refuse the CAs of MicroK8s and older EKS, which
    # lack optional fields, and 3.11 a CA that is not a root.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return {
        "verify": tls,
        "proxy": access.proxy_url,
        "trust_env": access.proxy_variables,
        "limits": httpx2.Limits(keepalive_expiry=30),
    }


def _completed(request: httpx2.Request, access: Access) -> httpx2.Request:
    request.headers["User-Agent"] = _NAME
    if access.tls_server_name:
        request.extensions["sni_hostname"] = access.tls_server_name
    # lightkube would keep a token until it is refused. The API server takes a replaced one for up
    # to a year, and reports each use as stale.
    if file := access.config.user and access.config.user.token_file:
        request.headers["Authorization"] = f"Bearer {Path(file).read_text().strip()}"
    return request


def _ca_may_have_changed(error: httpx2.ConnectError) -> bool:
    return "CERTIFICATE_VERIFY_FAILED" in str(error)
