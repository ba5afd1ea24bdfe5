"""From a preStop handler to a Hook."""

import re
from functools import lru_cache
from math import inf

from ..base.fields import Fields, Object, Path, dig_text, is_placeholder, shape
from ..base.spelling import shown
from .agent import read_our_command
from .argv import base_name, invocation, is_shell
from .commands import run
from .effect import (
    MAX_HOOK_CHARACTERS,
    OPAQUE,
    UNKNOWN,
    Effect,
    Environment,
    Fuel,
    TooComplex,
    broken,
)
from .hook import Deregistration, Hook, Kind
from .references import in_shell_syntax, is_variable, reference_in

_STEPS_FOR_A_SLEEP = 100
# Template directives that are not shell, and would not parse as it.
_DIRECTIVE = r"\$?\{\{.*?\}\}|\{%.*?%\}|<%.*?%>|(?<=sleep )[<#]\S*[>}#]"
_ONLY_SLEEPS = r"([\w/]*sh -c\s+(exec )?)?((/usr)?/bin/)?sleep\s+[0-9.]+[smh]?[\s;]*"
# What a script may do beside its sleeps, and still tell nobody that the Pod is going.
_LOGS = r"\d?>>? *(&\d|/dev/(null|stdout|stderr)|/proc/1/fd/[12])|\$\(date[^()]*\)"
_TELLS_NOBODY = r"((exec +)?(/[\w/]*/)?(sleep|echo|printf|date|true|set|exit|:)( [^<>`(]*)?)?"

_HANDLERS = ("exec", "httpGet", "sleep", "tcpSocket")
_HANDLER = shape("preStop", " ".join(_HANDLERS), command="preStop.exec", seconds="preStop.sleep")
_EXEC = shape("exec", "command", args="the end of command")
_SLEEP = shape("sleep", "seconds")
_OPERATORS = frozenset({"&&", "||", ";", "|", ">", ">>", "2>&1"})
# These give their arguments to a shell, or have a meaning of their own for ";".
_TAKE_OPERATORS = frozenset({"find", "ssh", "watch", "su", "tmux", "cmd", "powershell", "pwsh"})


def read_hook(
    fields: Fields, handler: Object, path: Path, environment: Environment, steps: int
) -> Hook:
    """Read the handler at `path`. With no `steps` to spend, only a plain sleep is worked out."""
    faults = len(fields.faults)
    fields.check_keys(handler, path, _HANDLER)
    present = [name for name in _HANDLERS if handler.get(name) is not None]
    if len(present) > 1:
        problem = f"it has {' and '.join(present)}, and a hook takes one handler"
        return _broken((present[1],), problem, "keep one; to do both, use one exec command")
    if present == ["tcpSocket"]:
        problem = "tcpSocket is accepted in a hook, but always fails"
        return _broken(("tcpSocket",), problem, "use sleep, exec or httpGet")
    if present == ["httpGet"]:
        return _http_get(fields.mapping(handler, path, "httpGet"), environment)

    hook = _broken((), "it has no handler, so the Pod is refused", "add sleep: {seconds: 10}")
    if present == ["sleep"]:
        hook = _native(fields, handler, path)
    elif present == ["exec"]:
        hook = _exec(fields, handler, path, environment, steps)
    if hook.kind == "broken" and len(fields.faults) > faults:
        return hook._replace(problem="")  # the faulty field is the cause, and is reported
    return hook


def _broken(field: Path, problem: str, advice: str) -> Hook:
    return Hook("broken", 0, 0, field, problem=problem, advice=advice)


def _http_get(action: Object, environment: Environment) -> Hook:
    for key in "host", "path":
        if name := reference_in(dig_text(action, key)[:MAX_HOOK_CHARACTERS], environment):
            advice = "write the value itself, or leave out host, which is then the Pod's address"
            return _broken(("httpGet", key), f"nothing expands $({name}) in a hook", advice)
    return Hook("opaque", 0, None, ("httpGet",))


def _native(fields: Fields, handler: Object, path: Path) -> Hook:
    sleep = fields.mapping(handler, path, "sleep")
    fields.check_keys(sleep, (*path, "sleep"), _SLEEP)
    seconds = fields.integer(sleep, (*path, "sleep"), "seconds")
    field = ("sleep", "seconds")
    if seconds is None and (sleep or not isinstance(handler["sleep"], dict)):
        return Hook("opaque", 0, None, field, native=True)
    if seconds is not None and seconds < 0:
        return _broken(field, "a negative sleep is refused", "write a positive number")
    return Hook("fixed", seconds or 0, seconds or 0, field, native=True, only_sleeps=True)


def _exec(
    fields: Fields, handler: Object, path: Path, environment: Environment, steps: int
) -> Hook:
    action = fields.mapping(handler, path, "exec")
    fields.check_keys(action, (*path, "exec"), _EXEC)
    command = fields.texts(action, (*path, "exec"), "command")
    field = ("exec", "command")
    if not command:
        if is_placeholder(handler["exec"]) or is_placeholder(action.get("command")):
            return Hook("opaque", 0, None, field)
        return _broken(field, "its command is empty, so the Pod is refused", "give it a command")
    if ours := read_our_command(command, environment.variables):
        return ours
    text = " ".join(command)
    if base_name(command[0]) == "sleep":
        steps = _STEPS_FOR_A_SLEEP
    if len(text) > MAX_HOOK_CHARACTERS or not steps:
        return Hook("opaque", 0, None, field)
    used = tuple(
        (name, environment.variables[name])
        for name in sorted(set(re.findall(r"\w+", text)) & environment.variables.keys())
    )
    if sum(len(value) for _, value in used) > MAX_HOOK_CHARACTERS:
        used = tuple((name, UNKNOWN) for name, _ in used)
    return _command(command, used, environment.open, steps)


@lru_cache(maxsize=512)
def _command(
    command: tuple[str, ...], used: tuple[tuple[str, str], ...], is_open: bool, steps: int
) -> Hook:
    environment = Environment(dict(used), is_open)
    try:
        effect = _needs_a_shell(command, environment) or run(
            _words(command), environment, Fuel(steps)
        )
    except (TooComplex, RecursionError):
        effect = OPAQUE
    return _summary(effect, command)


def _words(command: tuple[str, ...]) -> list[str]:
    """A placeholder is unknown. In a script, so is `$?`, which can stand wherever one does."""
    if any(map(is_shell, command)):
        return [re.sub(_DIRECTIVE, "$?", word) for word in command]
    return [word + UNKNOWN if is_placeholder(word) else word for word in command]


def _needs_a_shell(command: tuple[str, ...], environment: Environment) -> Effect | None:
    """The kubelet runs the list as it stands: it has no operators and expands no variable."""
    program = base_name(command[0])
    if any(map(is_shell, command)) or program in _TAKE_OPERATORS:
        return None
    for word in command[1:]:
        variable = re.fullmatch(r"\$[({]?(\w+)[)}]?[smh]?", word)
        if word in _OPERATORS:
            problem, most = f"{shown(word)} is a plain argument, since no shell runs", inf
        elif program == "sleep" and variable and is_variable(variable[1], environment):
            problem, most = f"nothing expands {word} in a hook, so sleep fails at once", 0
        elif name := reference_in(word, environment):
            problem, most = f"nothing expands $({name}) in a hook, so it is passed on as text", inf
        else:
            continue
        return broken(problem, _in_a_shell(command), most)
    return None


def _in_a_shell(command: tuple[str, ...]) -> str:
    """To wrap the line as it stands would turn each $(NAME) into a command."""
    words = [in_shell_syntax(word) for word in command]
    is_plain = all(word in _OPERATORS or re.fullmatch(r"[\w/:=.${}-]+", word) for word in words)
    if is_plain and len(script := " ".join(words)) <= 60:
        return f'run it in a shell: [sh, -c, "{script}"]'
    return 'run it in a shell, where a variable is ${NAME} and never $(NAME): [sh, -c, "..."]'


def _summary(effect: Effect, command: tuple[str, ...]) -> Hook:
    names = [event.name for event in effect.events]
    least, most = effect.least, effect.most
    if "abort" in names:
        least = 0
    kind: Kind = "fixed"
    if effect.problem:
        kind = "broken"
    elif "unbounded-loop" in names or effect.endless:
        kind = "unbounded-loop"
    elif "opaque" in names or "abort" in names:
        kind = "opaque"
    elif "bounded-loop" in names:
        kind = "bounded-loop"
    elif "request" in names and "wait" not in names:
        # Beside a sleep a request only gives notice. Alone, it may be the wait itself.
        kind = "opaque"
        most = inf if any(event.detail == "untimed" for event in effect.events) else most

    first = next((name for name in names if name in ("stop", "wait", "opaque", "request")), None)
    left = next((event for event in effect.events if event.name == "deregister"), None)
    return Hook(
        kind,
        _tidy(least),
        None if most == inf else _tidy(most),
        ("exec", "command"),
        program=command[0],
        problem=effect.problem.message if effect.problem else "",
        advice=effect.problem.advice if effect.problem else "",
        # Once the server has stopped, the container exits and takes the hook with it.
        endless=effect.endless and not {"abort", "stop"}.intersection(names),
        stops_server="stop" in names,
        stops_before_waiting=first == "stop" and "wait" in names,
        deregistration=left and Deregistration(left.detail, most - left.at),
        only_sleeps=kind == "fixed" and re.fullmatch(_ONLY_SLEEPS, " ".join(command)) is not None,
        sleeps_and_logs=_sleeps_and_logs(command),
    )


def _sleeps_and_logs(command: tuple[str, ...]) -> bool:
    script = " ".join(command)
    if is_shell(command[0]):
        call = invocation(command)
        script = call.operands[0] if "c" in call.options and call.operands else command[0]
    parts = re.split(r"[;&|\n]", re.sub(rf"{_LOGS}|(?m:^ *#.*)", "", script))
    return all(re.fullmatch(_TELLS_NOBODY, part.strip()) for part in parts)


def _tidy(seconds: float) -> float:
    """Without the noise of adding floats, and whole where it can be."""
    rounded = round(seconds, 6)
    return int(rounded) if rounded == int(rounded) else rounded
