"""A manifest is a template that could not be rendered, so it was not checked.

## Why

Go, Jinja and similar templates are not YAML until they are filled in. If you name such a file,
this is a warning: render it yourself, and pipe the result to `k8s-grace-lint -`.

It is an error if a release or an overlay of this repository does not render with its own values,
since its workloads would otherwise pass unchecked. The finding gives the cause that `helm` or
`kustomize` gave. `allow-unchecked` in `k8s-grace.toml` accepts it.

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
