"""A preStop hook needs something that its image or its cluster does not have.

## Why

A distroless image has no shell and no `sleep`, and nor do most Windows images. The hook fails,
and SIGTERM follows at once. The native sleep needs nothing in the image, but an API server below
1.30 drops the field and then refuses the Pod: give `--kube-version` to have that checked.

Only the image's name is looked at.

## Bad

```yaml
containers:
  - name: web
    image: shop/distroless/web:1.0
    lifecycle:
      preStop:
        exec: {command: [sleep, "10"]}
```

## Good

```yaml
containers:
  - name: web
    image: shop/distroless/web:1.0
    lifecycle:
      preStop:
        sleep: {seconds: 10}
```
"""

import re
from collections.abc import Iterator
from math import ceil

from ..hooks.argv import base_name, is_shell
from ..hooks.hook import Hook
from ..model.platforms import bare_image
from ..planning.assessment import Assessment
from .findings import Finding, Pointer, may_stop_early


def check(subject: Assessment) -> Iterator[Finding]:
    old_cluster = subject.settings.cluster_lacks_native_sleep
    for container in (*subject.pod.containers, *subject.pod.sidecars):
        hook = container.hook
        if hook is None or hook.kind == "broken":
            continue
        seconds = ceil(hook.min_seconds) or subject.settings.delay
        if hook.native and old_cluster:
            yield Finding(
                "a cluster below 1.30 has no native sleep, and refuses the Pod",
                Pointer(container.hook_path, "needs 1.30"),
                f'write exec: {{command: [sleep, "{seconds}"]}}',
                container.name,
            )
        elif image := _lacking(hook, container.image, subject.pod.windows):
            advice = f"use the native sleep, which needs no binary: sleep: {{seconds: {seconds}}}"
            yield Finding(
                f"its preStop hook runs {hook.program}, which {image} image is unlikely to have",
                Pointer(container.hook_path, f"needs {base_name(hook.program)}"),
                "add the program to the image" if old_cluster else advice,
                container.name,
                harmless=may_stop_early(subject, container),
            )


def _lacking(hook: Hook, image: str, windows: bool) -> str | None:
    if not (is_shell(hook.program) or base_name(hook.program) == "sleep"):
        return None
    if not re.fullmatch(r"((/usr)?/bin/)?\w+", hook.program):
        return None  # an unusual path: someone has put it there
    return bare_image(image, windows)
