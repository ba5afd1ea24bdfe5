"""No app container has a readiness probe.

## Why

Without a probe, a Pod counts as ready as soon as its processes start. A rolling update then
sends it requests before it listens, and deletes an old Pod on the strength of that.

A container is not ready until its startup probe has passed, so an app with one gets only a note.

`--fix` never invents a probe: only you know what shows that the app is ready.

## Bad

```yaml
containers:
  - name: web
    ports: [{containerPort: 8080}]
```

## Good

```yaml
containers:
  - name: web
    ports: [{containerPort: 8080}]
    readinessProbe:
      httpGet: {path: /ready, port: 8080}
```
"""

from collections.abc import Iterator, Sequence

from ..inventory import Service
from ..model.ports import STORE_PORTS, is_grpc_port, is_http_port, is_side_port, names_a_store
from ..model.workload import Container, Port
from ..planning.assessment import Assessment
from ..traffic.doubts import doubt_about, is_store
from ..traffic.overlap import is_only_pod
from .findings import NO_PEER, Finding, Pointer, as_a_note, by_traffic, callers


def check(subject: Assessment) -> Iterator[Finding]:
    apps = subject.traffic.apps
    # KubeRay gives its Pods probes of its own.
    if any(app.has_readiness_probe for app in apps) or subject.workload.kind.startswith("Ray"):
        return
    # A Pod is ready only when all its containers are, so a neighbour's probe or a readiness gate
    # may be doing the job. That is not certain enough for silence.
    held_back = subject.pod.readiness_gates or any(
        companion.has_readiness_probe for companion in subject.traffic.companions
    )
    finding = Finding(
        "with no readiness probe, a new Pod may get requests before it can answer them",
        Pointer(apps[0].path, "no readinessProbe"),
        _advice(apps[0], subject.traffic.services),
        apps[0].name,
        severity="warning" if held_back else by_traffic(subject),
        rests_on=callers(subject),
        mend_at=(*apps[0].path, "readinessProbe"),
    )
    if doubt := doubt_about(subject.workload, subject.traffic, subject.inventory):
        # One note is enough for a workload that may well have no callers.
        finding = finding._replace(told_by="missing-prestop")
    elif any(app.has_startup_probe for app in apps):
        doubt = "its startup probe holds them back until it has started"
    elif is_store(apps[0]) and is_only_pod(subject.workload, subject.inventory):
        doubt = NO_PEER
    yield as_a_note(finding, doubt)


def _advice(app: Container, services: Sequence[Service]) -> str:
    targets = [(port.name, port.target) for service in services for port in service.ports]
    sent = {target for name, target in targets if not is_side_port(name)}
    ports = [port for port in app.ports if port.number and not is_side_port(port.name)]
    ports += [Port(name, n) for name, n in targets if isinstance(n, int) and n in sent]
    stores = names_a_store(app.image_name)
    if not ports:
        handler = "tcpSocket" if stores else "httpGet or tcpSocket"
        return f"add a readinessProbe: {handler} on the port that it listens on"
    name, number = port = min(
        ports, key=lambda x: (sent.isdisjoint(x), x.number not in STORE_PORTS)
    )
    # The Service may name a port that the container leaves unnamed.
    names = " ".join([name, *(said for said, target in targets[:20] if target in port)])
    other = stores or number in STORE_PORTS or names_a_store(names) or is_grpc_port(names, number)
    if not other and is_http_port(name or names, number):
        return f"add a readinessProbe, such as httpGet on port {number} with the app's own path"
    return f"add a readinessProbe, such as tcpSocket on port {number}"
