"""The container's first process is a shell that neither execs the app nor traps signals.

## Why

SIGTERM goes to PID 1 alone. A shell there does not pass it on, so the app never begins to drain,
and is killed with its requests or jobs when the grace period ends.

bash and BusyBox mostly exec a script's last command by themselves; dash, the `sh` of Debian and
Ubuntu, does not. So where the app comes last, only `sh` is reported: a single command if the
image's name points to dash, and a longer script unless the name points to BusyBox.

A script such as `wg-quick up wg0 && sleep infinity` gets only a note, because its commands have
ended by the time it idles, and there may be no app left to signal.

An agent needs no signal to drain the app, so a container that has one is not reported.

## Bad

```yaml
containers:
  - name: web
    command: [sh, -c, "./migrate && ./serve"]
```

## Good

```yaml
containers:
  - name: web
    command: [sh, -c, "./migrate && exec ./serve"]
```
"""

import re
from collections.abc import Iterator

from ..hooks.argv import invocation, is_shell
from ..model.workload import Container
from ..planning.assessment import Assessment
from .findings import Finding, Pointer, agent_drains, as_a_note, unless_an_agent


def check(subject: Assessment) -> Iterator[Finding]:
    if subject.pod.shares_processes:
        return
    for app in subject.traffic.working:
        is_worker = app in subject.traffic.workers
        if not (app.command and (is_worker or subject.traffic.served)):
            continue
        if is_shell(app.command[0]) and not (drained := agent_drains(app)) and _swallows(app):
            finding = Finding(
                "PID 1 is a shell that keeps SIGTERM from the app, which is killed "
                + ("in the middle of a job" if is_worker else "mid-request"),
                Pointer((*app.path, "command"), "neither execs nor traps"),
                "put exec before the command that runs the app",
                app.name,
            )
            doubt = "its script ends by idling, so it may leave no app running" * _idles(app)
            yield from unless_an_agent(as_a_note(finding, doubt), drained)


def _idles(app: Container) -> bool:
    from ..hooks.shell import read_entrypoint

    entrypoint = read_entrypoint(invocation([*app.command, *app.args]).operands[0])
    return entrypoint is not None and entrypoint.idles


def _swallows(app: Container) -> bool:
    call = invocation([*app.command, *app.args])
    if "c" not in call.options or not call.operands:
        return False
    # A hook that stops or drains the server, or that we cannot read, may do what the signal would.
    if app.hook and (app.hook.stops_server or app.hook.kind == "opaque"):
        return False
    script = call.operands[0]
    if script.lstrip().startswith("exec "):
        return False  # the usual case, for which the parser need not be loaded

    from ..hooks.shell import read_entrypoint

    entrypoint = read_entrypoint(script)
    if entrypoint is None:
        return False
    if not entrypoint.app_comes_last:
        return True
    if call.shell == "dash":
        return True
    if entrypoint.commands == 1:
        return call.shell == "sh" and bool(
            re.search(r"debian|ubuntu|slim|bookworm|bullseye|trixie|jammy|noble", app.image)
        )
    return call.shell == "sh" and not re.search(r"alpine|busybox", app.image)
