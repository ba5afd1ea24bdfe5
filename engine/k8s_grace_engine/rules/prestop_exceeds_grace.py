"""A preStop hook waits for the whole grace period, or longer.

## Why

The hook's time comes out of `terminationGracePeriodSeconds`, which is 30 when unset. When that
runs out, the app gets SIGTERM and, two seconds later, SIGKILL: requests in flight are cut. The
API server refuses a native sleep above the grace period outright.

`--fix` raises the grace period to the wait plus `drain` plus `margin`, unless that passes
`max-grace` or the hook never ends.

## Bad

```yaml
terminationGracePeriodSeconds: 30
containers:
  - name: web
    lifecycle:
      preStop:
        exec: {command: [sh, -c, sleep 45]}
```

## Good

```yaml
terminationGracePeriodSeconds: 65
containers:
  - name: web
    lifecycle:
      preStop:
        exec: {command: [sh, -c, sleep 45]}
```
"""

from collections.abc import Iterator

from ..hooks.hook import Hook
from ..model.workload import Container
from ..planning.assessment import Assessment
from .findings import Finding, Pointer, grace_phrase, grace_pointer, in_seconds, raise_grace


def check(subject: Assessment) -> Iterator[Finding]:
    pod = subject.pod
    # In a patch, the grace period may well be set somewhere else.
    known = pod.grace_is_set or not subject.workload.partial
    for container in (*pod.containers, *pod.sidecars):
        hook = container.hook
        if hook is None:
            continue
        if hook.endless:
            yield Finding(
                "its preStop hook never ends, so it is killed when the grace period runs out",
                Pointer(container.hook_path, "never ends"),
                "give the hook a way out, or a limit such as timeout 20",
                container.name,
                harmless=container not in subject.traffic.working,
            )
        elif known and pod.grace is not None and hook.min_seconds >= max(pod.grace, 1):
            yield _too_long(subject, container, hook)


def _too_long(subject: Assessment, container: Container, hook: Hook) -> Finding:
    wait = in_seconds(hook.min_seconds)
    need = max(subject.needed_grace(container, hook.min_seconds), int(hook.min_seconds) + 1)
    outcome = "so it is killed before it can drain"
    if hook.native and hook.min_seconds > (subject.pod.grace or 0):
        outcome = "which the API server refuses"
    advice = raise_grace(subject, need)
    if not subject.may_have_grace(need):
        advice = f"shorten the hook, or {advice} (above max-grace, so it is left to you)"
    return Finding(
        f"its preStop hook waits {wait} against {grace_phrase(subject)}, {outcome}",
        Pointer(container.hook_path, f"waits {wait}"),
        advice,
        container.name,
        grace_pointer(subject, f"killed after {subject.pod.grace} s"),
        fixable=subject.may_have_grace(need),
        needs_grace=need,
        mend_at=subject.pod.grace_path,
        harmless=container not in subject.traffic.working,
    )
