"""The proxy that a mesh injects stops while the app is still serving.

## Why

Injected as a plain container, the proxy gets SIGTERM as soon as the Pod is deleted. Istio's exits
5 s later, and Linkerd's takes no new connection; the app sleeps on with no network. Current
releases inject a native sidecar, which is safe, so the rule needs
[evidence of the plain kind](traffic.md#meshes).

## Bad

```yaml
metadata:
  annotations: {sidecar.istio.io/nativeSidecar: "false"}
containers:
  - name: web
    lifecycle:
      preStop:
        sleep: {seconds: 10}
```

## Good

```yaml
metadata:
  annotations:
    sidecar.istio.io/nativeSidecar: "false"
    proxy.istio.io/config: "terminationDrainDuration: 25s"
containers:
  - name: web
    lifecycle:
      preStop:
        sleep: {seconds: 10}
```
"""

from collections.abc import Iterator
from math import ceil

from ..planning.assessment import Assessment
from .findings import Finding, Pointer, in_seconds


def check(subject: Assessment) -> Iterator[Finding]:
    if not (proxy := subject.plain_proxy()):
        return
    waits = {subject.minimum_wait(app): app for app in subject.traffic.apps}
    if (serves := max(waits)) > proxy.lasts:
        app = waits[serves]
        when = f"after {in_seconds(proxy.lasts)}" if proxy.lasts else "at once"
        yield Finding(
            f"{proxy.name} is injected as a plain container ({proxy.shown_by}) and stops {when}, "
            f"while the app goes on serving for {in_seconds(serves)}",
            Pointer(app.hook_path if app.hook else app.path, f"waits {in_seconds(serves)}"),
            proxy.advice(ceil(serves) + subject.settings.drain),
            app.name,
            rests_on=proxy.rests_on,
        )
