"""How kustomize is called."""

import json
import os
import re
import shutil

from ..inputs.discovery import UNRESTRICTED
from ..model.objects import Unchecked
from .programs import Job, NotRendered, write_scratch

# With --enable-helm, a kustomization can pass helm flags and give it a directory of plugins. Either
# could run a program of the repository's, so helm is reached only through this.
_GUARDED_HELM = """#!/bin/sh
for word; do
    case ${word%%=*} in
    -f | -c | --values | --namespace | --name-template | --generate-name | --api-versions) ;;
    --kube-version | --include-crds | --skip-tests | --no-hooks | --debug | --short | --devel) ;;
    --untar | --untardir | --repo | --version) ;;
    pull) [ -z "$K8S_GRACE_OFFLINE" ] || { echo "Error: not under --offline" >&2 && exit 1; } ;;
    -*) echo "Error: k8s-grace-lint does not pass $word to helm" >&2 && exit 1 ;;
    esac
done
home=$(dirname "$0")
HELM_CONFIG_HOME=$home HELM_CACHE_HOME=$home HELM_DATA_HOME=$home exec helm "$@"
"""
# These are no fault of an overlay's: what deploys it has the plugin, the secret or the network.
_PIPE = "build it yourself, and pipe the result to k8s-grace-lint -"
_OUT_OF_REACH = {
    r"must specify --enable-helm": 'in k8s-grace.toml, set kustomize-flags = ["--enable-helm"]',
    r"external plugins disabled|unable to (find|load) .*plugin": _PIPE,
    r"loading KV pairs|unable to run: '\S*helm pull|does not pass \S+ to helm": _PIPE,
}


def build_job(root: str, name: str, outer: str, flags: list[str], offline: bool) -> Job:
    """`outer` is a new directory, from which the paths of the output's origins will count."""
    by_kubectl = not shutil.which("kustomize") and shutil.which("kubectl")
    program = ["kubectl", "kustomize"] if by_kubectl else ["kustomize", "build"]
    # Only the outermost kustomization can ask where objects came from, so we add one.
    wrapper = {"resources": [os.path.relpath(root, outer)], "buildMetadata": ["originAnnotations"]}
    write_scratch(outer, "kustomization.yaml", json.dumps(wrapper))
    if "--enable-helm" in flags:
        os.chmod(guard := write_scratch(outer, "helm/helm", _GUARDED_HELM), 0o700)
        flags = [*flags, f"--helm-command={guard}"]
    advice = f"run {' '.join(program)} {os.path.dirname(name) or '.'} to see it in full"
    return Job([*program, outer, *flags], name, advice, offline)


def judged(failure: Unchecked, error: NotRendered, is_remote: bool) -> Unchecked:
    """With the mend, and with whether it fails the run."""
    if not error.ran:
        missing = error.cause == "kustomize is not installed"
        advice = "put kustomize or kubectl on PATH" if missing else error.advice
        return failure._replace(help=advice, fails=True)
    for words, advice in _OUT_OF_REACH.items():
        if re.search(words, error.cause):
            return failure._replace(help=advice)
    advice = error.advice
    if "is not in or below" in error.cause:
        advice = f'in k8s-grace.toml, set kustomize-flags = ["{UNRESTRICTED}"]'
    return failure._replace(help=advice, severity="" if is_remote else "error")
