"""An app container stops serving before its callers can have heard that it is going.

## Why

The wait must outlast the slowest thing that still holds the Pod's address. Only a hook whose
longest wait is known is reported.

| Caller | Wait | Reason |
|---|---|---|
| Any | `min-delay` | kube-proxy and ingress controllers take seconds to follow EndpointSlices |
| Any, where the Pod or its Namespace has `k8s-grace/delay` | That delay | You have said what its routes need, and the webhook does not lengthen a hook of your own |
| AWS load balancer, IP targets | 25 s | It sends new requests until deregistration has spread. AWS promises no figure, so this is a floor of ours; two minutes has been reported |
| GKE network endpoint group | 120 s | Google's starting point: the backend's drain timeout plus the drain latency |
| `externalTrafficPolicy: Local` | 10 s | The load balancer sends to the node until two health checks have failed; 25 s on AWS |
| gRPC, by a headless Service | 30 s | Callers follow DNS |
| Nacos | 10 s | The client's cache; 45 s for a Spring app |
| Eureka | 95 s | The server's cache (30), the client's fetch (30) and Spring's cache (35) |
| Spring's `serviceregistry` endpoint | 35 s | Spring Cloud LoadBalancer's cache, on top of the registry's |

[Traffic](traffic.md#routes) says how each route is recognised.

A self-draining app waits its `K8S_GRACE_DELAY`. Without that it waits 10 s, or with the webhook
`delay`.

A registry's wait counts from the request in the hook that deregisters. The Java agent leaves at
once, whichever registry the container's variables name.

Where no delay is stated, an agent waits for longer by itself, up to `max-delay`: for as long as the
registry needs, and while requests still come. A wait that it covers in this way is not reported.

## Bad

```yaml
containers:
  - name: web
    lifecycle:
      preStop:
        sleep: {seconds: 2}
```

## Good

```yaml
containers:
  - name: web
    lifecycle:
      preStop:
        sleep: {seconds: 10}
```
"""

from collections.abc import Iterator

from ..base.settings import OWN_DELAY
from ..hooks.abilities import agent_can
from ..model.ports import is_grpc_port
from ..model.workload import Container
from ..planning.assessment import Assessment
from ..planning.budget import is_self_draining, own_delay, serving_time
from ..traffic.doubts import doubt_about
from ..traffic.lags import Lag, registry_lag
from .findings import Finding, Pointer, as_a_note, callers, in_seconds, unless_an_agent

_DELETED = "after its deletion"


def check(subject: Assessment) -> Iterator[Finding]:
    pod = subject.pod
    for app in subject.traffic.apps:
        hook = app.hook
        if hook is None and not (is_self_draining(pod) or app.shutdown.waits):
            continue
        if hook and (hook.max_seconds is None or hook.kind == "broken"):
            continue
        if hook and not hook.max_seconds and not subject.traffic.served:
            continue  # a hook that only cleans up, where nothing shows any traffic
        yield from _too_short(subject, app)


def _too_short(subject: Assessment, app: Container) -> tuple[Finding, ...]:
    pod, settings, hook = subject.pod, subject.settings, app.hook
    waits = serving_time(app, pod, settings, hook.longest_known if hook else 0)
    lag, when = subject.routing_lag(), _DELETED
    call = hook.agent if hook and not app.env.get(OWN_DELAY) else None
    mended: bool | None = False
    if call and call.quiet and call.max_delay >= lag.seconds:
        grpc = app.probe == "grpc" or any(is_grpc_port(*port) for port in app.ports)
        mended = agent_can(hook, lambda _, can: can.serves_on_for_grpc if grpc else can.serves_on)
    if hook and hook.deregistration and (cache := registry_lag(app, hook.deregistration[0])):
        afterwards = hook.deregistration.then_at_most + own_delay(app, pod, settings)
        afterwards = max(afterwards, call.max_delay if call else 0)
        if cache.seconds - afterwards > (0 if mended else max(lag.seconds - waits, 0)):
            lag, waits, when, mended = cache, afterwards, "after it deregisters", False
    untold = hook is None and is_self_draining(pod) and not app.env.get(OWN_DELAY)
    if untold and waits < settings.delay >= lag.seconds:
        lag = Lag(settings.delay, f"only the webhook can tell it the delay of {settings.delay} s")
    if waits >= lag.seconds:
        return ()
    seconds = max(lag.seconds, settings.delay)
    where = "the hook" if hook and not hook.agent else OWN_DELAY
    if hook is None and not is_self_draining(pod):
        where = app.shutdown.wait_setting
    advice = f"wait at least {seconds} s in {where}, and raise the grace period to match"
    if call or app.name in pod.given_sleeps:
        advice = f'annotate it k8s-grace/delay: "{seconds}"'
    finding = Finding(
        f"it serves for at most {in_seconds(waits)} {when}, but {lag.reason}",
        Pointer(app.hook_path if hook else app.path, f"waits {in_seconds(waits)}"),
        advice,
        app.name,
        rests_on=lag.rests_on or (callers(subject) if when == _DELETED else ()),
    )
    doubt = doubt_about(subject.workload, subject.traffic, subject.inventory)
    return unless_an_agent(as_a_note(finding, doubt), mended)
