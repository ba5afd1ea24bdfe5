"""A manifest is a template that could not be rendered, so it was not checked.

## Why

Go, Jinja and similar templates are not YAML until they are filled in. A Helm chart is rendered
with `helm`, and a kustomization with `kustomize`; this is reported when that program is missing
or fails, and for templates of any other tool. Give the chart the values that it needs with
`--values` or `--set`, or render it yourself and pipe the result to `k8s-grace-lint -`.

## Bad

```yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Name }}
```

## Good

```yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
```
"""

from collections.abc import Iterable

from ..planning.assessment import Assessment
from .findings import Finding, Pointer


def check(subject: Assessment) -> Iterable[Finding]:
    """What became a workload was rendered. Whoever reads the files reports the others."""
    return ()


def not_rendered(cause: str, advice: str) -> Finding:
    message = f"it was not checked: {cause}"
    return Finding(message, Pointer((), ""), advice, severity="warning", rule="unrendered-template")
