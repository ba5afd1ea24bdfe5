"""Choosing a cluster as kubectl does. lightkube alone reads one file, and prefers the Pod's own."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path

import httpx2
import orjson
import yaml
from lightkube import AsyncClient, ConfigError, KubeConfig
from lightkube.config.client_adapter import verify_cluster
from lightkube.config.kubeconfig import SingleConfig
from lightkube.config.models import User
from yarl import URL

from k8s_grace_engine.fields import Object, dig, dig_list, dig_text
from k8s_grace_engine.spelling import unknown

from .errors import ClusterError

_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
# lightkube passes over these in silence: we would act as somebody else, or check the wrong name.
_UNSUPPORTED = ("as", "as-groups", "as-uid", "tls-server-name")


@dataclass(frozen=True)
class Access:
    context: str
    server: str
    namespace: str
    client: AsyncClient
    is_beside_us: bool  # we run in a Pod of that namespace, where a Service's bare name resolves


class _Transport(httpx2.AsyncBaseTransport):
    """Our own TLS settings under lightkube. Only a whole client reads HTTPS_PROXY and NO_PROXY."""

    def __init__(self, config: SingleConfig, proxy: str | None, trust_env: bool) -> None:
        tls = verify_cluster(config.cluster, config.user or User(), config.abs_file, trust_env)
        # Verify as kubectl does: a CA may lack optional fields, and need not be a root.
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        self._client = httpx2.AsyncClient(verify=tls, proxy=proxy, trust_env=trust_env)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await self._client.send(request, stream=True)

    async def aclose(self) -> None:
        await self._client.aclose()


def connect(path: str | None, context: str | None, namespace: str | None) -> Access:
    files = _files(path)
    try:
        config, proxy = _merged(files, context) if files else (_in_cluster(context), None)
        server = URL(config.cluster.server)
        remote = server.host not in ("localhost", "127.0.0.1", "::1")  # Go's rule for proxies
        client = AsyncClient(
            config,
            namespace=namespace,
            field_manager="k8s-grace-drill",
            transport=_Transport(config, proxy, trust_env=remote),
        )
        beside = not files and client.namespace == config.namespace
        shown = str(server.with_user(None))
        return Access(config.context_name, shown, client.namespace, client, beside)
    except (ConfigError, OSError, TypeError, ValueError) as error:
        raise ClusterError(f"cannot use the kubeconfig: {error}") from None


def _files(given: str | None) -> list[Path]:
    if given:
        return [Path(given).expanduser()]
    names = os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [Path(name).expanduser() for name in names.split(os.pathsep) if name]
    return [path for path in paths if path.exists()]


def _in_cluster(context: str | None) -> SingleConfig:
    if context or "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise ClusterError("found no kubeconfig: give --kubeconfig, or set KUBECONFIG")
    config = KubeConfig.from_service_account().get()
    assert config
    return config._replace(context_name="(in-cluster)")


def _merged(files: list[Path], chosen: str | None) -> tuple[SingleConfig, str | None]:
    """The chosen context, and its proxy. The first file to define a name wins."""
    named: dict[str, dict[str, Object]] = {"cluster": {}, "user": {}, "context": {}}
    for path in files:
        document = _load(path)
        chosen = chosen or dig_text(document, "current-context")
        for section, entries in named.items():
            for item in dig_list(document, f"{section}s"):
                entry = dig(item, section)
                entry = _anchored(entry if isinstance(entry, dict) else {}, path.absolute().parent)
                entries.setdefault(dig_text(item, "name"), entry)

    def pick(section: str, name: str) -> Object:
        if name not in named[section]:
            raise ClusterError(f"in the kubeconfig: {unknown(section, name, named[section])}")
        return named[section][name]

    if not chosen:
        raise ClusterError("the kubeconfig has no current context: give --context")
    context = pick("context", chosen)
    cluster = pick("cluster", dig_text(context, "cluster"))
    user = pick("user", dig_text(context, "user")) if context.get("user") else {}
    if not cluster.get("server"):
        raise ClusterError(f"the cluster of context {chosen} has no server")
    for key in _UNSUPPORTED:
        if user.get(key) or cluster.get(key):
            raise ClusterError(f"context {chosen} sets `{key}`, which the drill does not support")
    if isinstance(user.get("exec"), dict):
        _adapt_plugin(user["exec"])
    one = {
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user}],
        "contexts": [{"name": chosen, "context": {**context, "cluster": "it", "user": "it"}}],
    }
    config = KubeConfig.from_dict(one).get(chosen)
    assert config
    return config, dig_text(cluster, "proxy-url") or None


def _load(path: Path) -> object:
    try:
        return yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise ClusterError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        # Not the parser's message, which quotes the line: it may hold a token.
        mark = getattr(error, "problem_mark", None)
        raise ClusterError(f"{path}{f':{mark.line + 1}' if mark else ''} is not YAML") from None


def _anchored(entry: Object, directory: Path) -> Object:
    """A path in a kubeconfig starts at the file that holds it."""
    for key in _FILE_KEYS:
        if name := dig_text(entry, key):
            entry[key] = str(directory / name)
    if os.sep in (command := dig_text(entry, "exec", "command")):
        entry["exec"]["command"] = str(directory / command)
    return entry


def _adapt_plugin(plugin: Object) -> None:
    """lightkube refuses v1 by name, though it is as v1beta1, and tells plugins nothing."""
    asked = {"kind": "ExecCredential", "apiVersion": plugin.get("apiVersion")}
    info = orjson.dumps({**asked, "spec": {"interactive": False}}).decode()
    plugin["env"] = [*dig_list(plugin, "env"), {"name": "KUBERNETES_EXEC_INFO", "value": info}]
    plugin["apiVersion"] = "client.authentication.k8s.io/v1beta1"
