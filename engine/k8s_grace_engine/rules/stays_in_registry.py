"""An app registers itself for its callers to find, and nothing takes it out before SIGTERM.

## Why

Callers that use Nacos, Eureka, Consul, ZooKeeper or Dubbo's registry do not watch Kubernetes. A
sleep in preStop tells them nothing: the app leaves the registry only when it stops, and their
caches then send to a closed port. It must leave first, and wait afterwards.

The rule goes by the client's settings in variables and flags, and is silent where those turn
registration off, or where the hook does more than sleep.

## Bad

```yaml
containers:
  - name: web
    env:
      - {name: SPRING_CLOUD_NACOS_DISCOVERY_SERVER_ADDR, value: "nacos:8848"}
    lifecycle:
      preStop:
        sleep: {seconds: 10}
```

## Good

```yaml
metadata:
  annotations: {k8s-grace/agent: java, k8s-grace/delay: "45"}
containers:
  - name: web
    env:
      - {name: SPRING_CLOUD_NACOS_DISCOVERY_SERVER_ADDR, value: "nacos:8848"}
```
"""

from collections.abc import Iterator

from ..model.annotations import AGENT
from ..model.runtimes import asks_for_agent
from ..planning.assessment import Assessment
from ..planning.budget import is_self_draining
from ..traffic.lags import registry_lag
from ..traffic.registries import registration_of
from .findings import Finding, Pointer


def check(subject: Assessment) -> Iterator[Finding]:
    pod = subject.pod
    for app in subject.traffic.apps:
        if (app.hook and not app.hook.only_sleeps) or not (found := registration_of(app)):
            continue
        # An agent that was asked for and refused is missing-agent's.
        if is_self_draining(pod) or asks_for_agent(pod.annotations):
            continue
        cache = registry_lag(app, "agent")
        seconds = max(cache.seconds if cache else 0, subject.settings.delay)
        advice = f"leave {found.registry} in the preStop hook, and then wait {seconds} s"
        if cache:
            annotations = f'{AGENT}: java and k8s-grace/delay: "{seconds}"'
            advice += f"; for Spring Cloud, the annotations {annotations} do both"
        yield Finding(
            f"callers find it in {found.registry} ({found.shown_by}), "
            "which a sleep does not leave, so they go on calling after SIGTERM",
            Pointer(app.hook_path, "only sleeps") if app.hook else Pointer(app.path, "registers"),
            advice,
            app.name,
        )
