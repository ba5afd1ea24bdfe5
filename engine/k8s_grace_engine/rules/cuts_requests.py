"""A server drops the requests that it is working on when it gets SIGTERM.

## Why

A sleep in preStop covers the requests that are still on their way. Those that are in flight when it
ends depend on the server, and [some servers](servers.md) give them no time, whatever the grace
period. The rule is silent where a hook does more than sleep, since that may drain the server.
An agent counts only if it is the agent of that server's runtime.

## Bad

```yaml
containers:
  - name: web
    command: [npm, start]
```

## Good

```yaml
containers:
  - name: web
    command: [node, server.js]
```
"""

from collections.abc import Iterator

from ..planning.assessment import Assessment
from ..planning.budget import is_self_draining
from .findings import Finding, Pointer, agent_drains, callers, unless_an_agent


def check(subject: Assessment) -> Iterator[Finding]:
    for app in subject.traffic.apps:
        server, cuts = app.shutdown.server, app.shutdown.cuts
        if not (server and cuts and subject.traffic.served) or is_self_draining(subject.pod):
            continue
        if app.hook is None or app.hook.only_waits or app.hook.agent:
            # A server that no program names is known by a setting, or by its image.
            by_setting = "args" if "shutdown" in " ".join(app.args).lower() else "env"
            by_program = "command" if app.command else "args" if app.args else "image"
            finding = Finding(
                f"{cuts}, so requests in flight are cut",
                Pointer((*app.path, by_program if server.programs else by_setting), server.name),
                server.finishing,
                app.name,
                rests_on=callers(subject),
            )
            yield from unless_an_agent(finding, agent_drains(app))
