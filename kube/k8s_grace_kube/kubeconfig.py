"""Choosing a cluster as kubectl does. lightkube alone reads one file, and prefers the Pod's own."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import orjson
import yaml
from httpx2 import URL, InvalidURL
from lightkube import ConfigError, KubeConfig

from k8s_grace_engine.base.fields import Object, dig, dig_list, dig_text
from k8s_grace_engine.base.spelling import unknown

from .access import Access, from_service_account
from .errors import ClusterError

_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
# lightkube passes over these in silence, and we would act as somebody else.
_IMPERSONATION = ("as", "as-groups", "as-uid")
_TOLD_TO_PLUGINS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")  # which Go never reaches through HTTPS_PROXY


def from_kubeconfig(path: str | None, context: str | None, namespace: str | None) -> Access:
    """Takes kubectl's three flags. With no kubeconfig, a Pod's service account serves."""
    files = _files(path)
    if not files and (context or "KUBERNETES_SERVICE_HOST" not in os.environ):
        raise ClusterError("found no kubeconfig: give --kubeconfig, or set KUBECONFIG")
    try:
        if files:
            return _merged(files, context, namespace)
        return replace(from_service_account(namespace=namespace), proxy_variables=True)
    except (ConfigError, InvalidURL, OSError, TypeError, ValueError) as error:
        raise ClusterError(f"cannot use the kubeconfig: {error}") from None


def _files(given: str | None) -> list[Path]:
    if given:
        return [Path(given).expanduser()]
    names = os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [Path(name).expanduser() for name in names.split(os.pathsep) if name]
    return [path for path in paths if path.exists()]


def _merged(files: list[Path], chosen: str | None, namespace: str | None) -> Access:
    """The first file to define a name wins."""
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
    for key in _IMPERSONATION:
        if user.get(key):
            raise ClusterError(f"context {chosen} sets `{key}`, which is not supported")
    if isinstance(user.get("exec"), dict):
        _adapt_plugin(user["exec"], cluster)
    if namespace:
        context["namespace"] = namespace
    one = {
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user}],
        "contexts": [{"name": chosen, "context": {**context, "cluster": "it", "user": "it"}}],
    }
    config = KubeConfig.from_dict(one).get(chosen)
    assert config
    return Access(
        config,
        dig_text(cluster, "proxy-url") or None,
        dig_text(cluster, "tls-server-name") or None,
        proxy_variables=URL(config.cluster.server).host not in _LOOPBACK,
    )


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


def _adapt_plugin(plugin: Object, cluster: Object) -> None:
    """lightkube refuses v1 by name, though it is as v1beta1, and tells plugins nothing."""
    if not shutil.which(command := dig_text(plugin, "command")):
        hint = " ".join(dig_text(plugin, "installHint").split())
        raise ClusterError(f"the credential plugin {command} was not found. {hint}".strip())
    spec: Object = {"interactive": False}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = {key: cluster[key] for key in _TOLD_TO_PLUGINS if key in cluster}
        for entry in dig_list(cluster, "extensions"):
            if dig(entry, "name") == "client.authentication.k8s.io/exec":
                spec["cluster"]["config"] = dig(entry, "extension")
    asked = {"kind": "ExecCredential", "apiVersion": plugin.get("apiVersion"), "spec": spec}
    info = orjson.dumps(asked).decode()
    plugin["env"] = [*dig_list(plugin, "env"), {"name": "KUBERNETES_EXEC_INFO", "value": info}]
    plugin["apiVersion"] = "client.authentication.k8s.io/v1beta1"
