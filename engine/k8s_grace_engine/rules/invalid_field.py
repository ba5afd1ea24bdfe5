"""A field that decides how the Pod stops is misplaced, misspelled or of the wrong type.

## Why

`kubectl apply` refuses such a field. With validation off, as in many pipelines, the API server
drops it without a word, and the default applies. The rule also covers a probe or hook that
names a port which its container lacks, and `k8s-grace/` annotations that have no effect. Such
an annotation on a Namespace is a warning on each workload in it. A misplaced `strategy`,
`replicas` or `minReadySeconds` is a warning too, as is a `K8S_GRACE_DELAY` or `K8S_GRACE_DRAIN`
that is no duration.

## Bad

```yaml
containers:
  - name: web
    terminationGracePeriodSeconds: 60
```

## Good

```yaml
terminationGracePeriodSeconds: 60
containers:
  - name: web
```
"""

from collections.abc import Collection, Iterator

from ..model.variables import bad_durations
from ..planning.assessment import Assessment
from ..reading.pods import OF_CONTROLLERS
from .findings import Finding, Pointer


def check(subject: Assessment, rules: Collection[str]) -> Iterator[Finding]:
    faults = subject.workload.faults
    if subject.pod.annotations or subject.workload.annotations:  # ours, which most lack
        from .annotation_mistakes import annotation_faults

        faults = (*annotation_faults(subject, rules), *faults)
    for fault in {fault.path: fault for fault in faults}.values():
        yield Finding(
            fault.message,
            Pointer(fault.path, ""),
            fault.help,
            fault.container,
            severity="warning" if fault.meant in OF_CONTROLLERS else None,
        )
    for app in subject.traffic.apps:
        for why in bad_durations(app):
            here = Pointer((*app.path, "env"), "")
            yield Finding(why, here, "correct it", app.name, severity="warning")
    if namespace := subject.inventory.namespace_of(subject.workload):
        from .annotation_mistakes import namespace_mistakes

        for mistake, advice in namespace_mistakes(namespace.data, subject.namespace_refused):
            yield Finding(
                f"Namespace {namespace.reference.name}: {mistake}",
                Pointer(("metadata", "namespace"), ""),
                advice,
                severity="warning",
                rests_on=(namespace.reference,),
            )
