"""How kustomize is called."""

import json
import os
import shutil

from .programs import Job, NotRendered, write_scratch

# With --enable-helm, a kustomization can pass helm flags and give it a directory of plugins. Either
# could run a program of the repository's, so helm is reached only through this.
_GUARDED_HELM = """#!/bin/sh
for word; do
    case ${word%%=*} in
    -f | -c | --values | --namespace | --name-template | --generate-name | --api-versions) ;;
    --kube-version | --include-crds | --skip-tests | --no-hooks | --debug | --short | --devel) ;;
    --untar | --untardir | --repo | --version) ;;
    -*) echo "Error: k8s-grace-lint does not pass $word to helm" >&2 && exit 1 ;;
    esac
done
home=$(dirname "$0")
HELM_CONFIG_HOME=$home HELM_CACHE_HOME=$home HELM_DATA_HOME=$home exec helm "$@"
"""
_FLAG_FOR = {
    "is not in or below": "--load-restrictor=LoadRestrictionsNone",
    "must specify --enable-helm": "--enable-helm",
}


def build_job(root: str, name: str, outer: str, flags: list[str]) -> Job:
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
    return Job([*program, outer, *flags], name, advice)


def advice_for(error: NotRendered) -> str:
    if error.cause == "kustomize is not installed":
        return "put kustomize or kubectl on PATH"
    flag = next((flag for words, flag in _FLAG_FOR.items() if words in error.cause), None)
    return f'in k8s-grace.toml, set kustomize-flags = ["{flag}"]' if flag else error.advice
