"""A Pod asks for an agent, and a container will not get it.

## Why

The container is patched as if it had not asked, so nothing retires its kept-alive connections or
takes it out of its registry. A container has one preStop hook, and the agent's may replace only
one that does nothing but sleep. [Agents](agents.md#when-a-pod-gets-none) lists the other reasons.

## Bad

```yaml
metadata:
  annotations: {k8s-grace/agent: java}
containers:
  - name: web
    lifecycle:
      preStop:
        exec: {command: [sh, -c, "./goodbye; sleep 10"]}
```

## Good

```yaml
metadata:
  annotations: {k8s-grace/agent: java}
containers:
  - name: web
```
"""

from collections.abc import Iterator

from ..model.runtimes import asks_for_agent
from ..planning.assessment import Assessment, why_left_alone
from .findings import Finding, Pointer


def check(subject: Assessment) -> Iterator[Finding]:
    pod = subject.pod
    if not asks_for_agent(pod.annotations) or (left_alone := why_left_alone(subject)) == "partial":
        return
    from ..planning.agents.choice import choose

    for refusal in choose(pod, subject.traffic, subject.settings, left_alone).refusals:
        # A mistyped annotation is invalid-field's.
        if refusal.container is not None and refusal.annotation:
            yield Finding(
                f"it gets no agent: {refusal.message}",
                Pointer((*pod.annotations_path, refusal.annotation), "has no effect"),
                refusal.help,
                refusal.container,
            )
