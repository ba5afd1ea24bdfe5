"""An app registers itself for its callers to find, and nothing takes it out before SIGTERM.

## Why

Callers that use Nacos, Eureka, Consul, ZooKeeper or Dubbo's registry do not watch Kubernetes. A
sleep in preStop tells them nothing: the app leaves the registry only when it stops, and their
caches then send to a closed port. It must leave first, and wait afterwards.

The rule goes by the client's settings in variables and flags, and is silent where those turn
registration off, or where the hook does more than sleep. Of the agents only Java's leaves a
registry: one that Spring Cloud or Dubbo manages.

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

from ..base.settings import NONE
from ..hooks.abilities import agent_can
from ..model.annotations import AGENT
from ..model.workload import Container
from ..planning.assessment import Assessment
from ..planning.budget import is_self_draining
from ..traffic.lags import registry_lag
from ..traffic.registries import Registration, registration_of
from .findings import Finding, Pointer, unless_an_agent


def check(subject: Assessment) -> Iterator[Finding]:
    if is_self_draining(subject.pod):
        return
    for app in subject.traffic.apps:
        hook = app.hook
        if (hook is None or hook.only_waits or hook.agent) and (found := registration_of(app)):
            yield from _stays(subject, app, found)


def _stays(subject: Assessment, app: Container, found: Registration) -> tuple[Finding, ...]:
    cache, hook = registry_lag(app, "agent"), app.hook
    seconds = max(cache.seconds if cache else 0, subject.settings.delay)
    advice = f"leave {found.registry} in the preStop hook, and then wait {seconds} s"
    if cache and not subject.settings.delay_is_stated:
        advice += f"; for Spring Cloud, the annotation {AGENT}: java does both"
    elif cache:
        annotations = f'{AGENT}: java and k8s-grace/delay: "{seconds}"'
        advice += f"; for Spring Cloud, the annotations {annotations} do both"
    waiting = "its agent" if hook and hook.agent and hook.agent.runtime != NONE else "a sleep"
    finding = Finding(
        f"callers find it in {found.registry} ({found.shown_by}), "
        f"which {waiting} does not leave, so they go on calling after SIGTERM",
        Pointer(app.hook_path, "only sleeps") if hook else Pointer(app.path, "registers"),
        advice,
        app.name,
    )
    return unless_an_agent(finding, agent_can(hook, lambda _, can: found.registry in can.leaves))
