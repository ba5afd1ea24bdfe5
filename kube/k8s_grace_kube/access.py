"""Where an API server is and who we are to it, and the answer that a Pod is given."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from httpx2 import URL
from lightkube import SingleConfig
from lightkube.config.models import Cluster, Context, User

from .errors import ClusterError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
IN_CLUSTER = "(in-cluster)"  # in place of a context's name


@dataclass(frozen=True)
class Access:
    config: SingleConfig = field(repr=False)  # holds credentials
    proxy_url: str | None = field(default=None, repr=False)
    tls_server_name: str | None = None
    proxy_variables: bool = False  # whether HTTPS_PROXY and NO_PROXY apply
    own_namespace: str | None = None  # of our Pod, if it is in this cluster

    @property
    def context(self) -> str:
        return self.config.context_name

    @property
    def namespace(self) -> str:
        return self.config.namespace

    @property
    def server(self) -> str:
        """Fit to be shown."""
        return str(URL(self.config.cluster.server).copy_with(userinfo=b""))


def from_service_account(account: Path = SERVICE_ACCOUNT, namespace: str | None = None) -> Access:
    """Raises ClusterError outside a Pod, or in one that has no token."""
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    if not host or not port.isdigit():
        raise ClusterError("KUBERNETES_SERVICE_HOST and _PORT do not name an API server")
    token, authority, named = (account.absolute() / x for x in ("token", "ca.crt", "namespace"))
    for file in token, authority:
        if not file.is_file():
            raise ClusterError(f"the service account has no {file}")
    own = named.read_text().strip() if named.is_file() else None
    server = str(URL(scheme="https", host=host, port=int(port)))
    config = SingleConfig(
        IN_CLUSTER,
        Context(cluster="", namespace=namespace or own),
        Cluster(server=server, certificate_auth=str(authority)),
        User(token_file=str(token)),
    )
    return Access(config, own_namespace=own)
