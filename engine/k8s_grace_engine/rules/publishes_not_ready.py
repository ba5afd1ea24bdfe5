"""A Service goes on sending traffic to Pods that are not ready.

## Why

With `publishNotReadyAddresses`, a deleted Pod stays among the ready endpoints until it is gone,
so no wait is long enough. Headless Services, which use this so that peers find each other, are
not reported.

## Bad

```yaml
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  publishNotReadyAddresses: true
  selector: {app: web}
  ports: [{port: 8080}]
```

## Good

```yaml
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 8080}]
```
"""

from collections.abc import Iterator

from ..planning.assessment import Assessment
from .findings import Finding, Pointer


def check(subject: Assessment) -> Iterator[Finding]:
    for service in subject.traffic.services:
        if service.publishes_not_ready and not service.headless:
            yield Finding(
                f"Service {service.name} keeps sending requests to its Pods while they stop",
                Pointer((*subject.pod.path[:-1], "metadata", "labels"), "selected here"),
                f"remove publishNotReadyAddresses from Service {service.name}",
                rests_on=service.references[-1:],
            )
