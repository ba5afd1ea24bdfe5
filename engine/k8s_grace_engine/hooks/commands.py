"""The effect of one command line, looking through shells, `timeout` and other wrappers."""

import re
from collections.abc import Sequence
from math import inf

from ..base.spelling import shown
from .argv import SHELLS, WRAPPERS, Invocation, base_name, invocation, is_shell
from .effect import OPAQUE, UNKNOWN, Effect, Environment, Event, Fuel, Mistake, Status, broken
from .tools import effect_of, seconds_in

_ONE_PLAIN_COMMAND = re.compile(r"\s*(?:/[\w/]*/)?sleep( +[\w.]+)+\s*")


def run(argv: Sequence[str], environment: Environment, fuel: Fuel) -> Effect:
    fuel.burn(1 + len(argv) // 8)
    if not argv or UNKNOWN in argv[0]:
        return OPAQUE
    if _is_a_whole_line(argv[0]):
        return broken(
            f"{shown(argv[0])} is taken as the name of one program, which does not exist",
            'split it into items, as in [sleep, "10"], or use [sh, -c, "sleep 10"]',
        )
    program, arguments = base_name(argv[0]), argv[1:]
    if program in SHELLS:
        return _shell(invocation(argv), environment, fuel)
    if program == "timeout":
        return _timeout(arguments, environment, fuel)
    if program in WRAPPERS:
        return _wrapped(arguments, environment, fuel)
    if re.fullmatch(r"python[0-9.]*", program):
        from .python import read_python

        return read_python(arguments)
    return effect_of(program, arguments)


def _is_a_whole_line(program: str) -> bool:
    """Whether a name with a space in it is a command line, rather than an unusual path."""
    first, *rest = program.split() or [""]
    if not rest or "\\" in first or ":" in first:
        return False
    return (
        "/" not in first
        or is_shell(first)
        or "/" not in program[len(first) :]
        or (rest[0].startswith(("-", "/")))
    )


def _wrapped(arguments: Sequence[str], environment: Environment, fuel: Fuel) -> Effect:
    rest, variables = list(arguments), dict(environment.variables)
    while rest and re.match(r"\w+=|--$", rest[0]):
        name, _, value = rest.pop(0).partition("=")
        variables[name] = value
    if not rest or rest[0].startswith("-"):
        return OPAQUE
    return run(rest, environment._replace(variables=variables), fuel)


def _timeout(arguments: Sequence[str], environment: Environment, fuel: Fuel) -> Effect:
    rest = list(arguments)
    may_linger = False  # a command that ignores the first signal runs on until the second
    while rest and (option := rest[0]).startswith("-"):
        if option == "-t":
            return OPAQUE  # only an old BusyBox takes it
        del rest[: 2 if option in ("-s", "--signal", "-k", "--kill-after") else 1]
        may_linger |= option.startswith(("-k", "--kill-after"))
    limit = seconds_in(rest[0]) if rest else None
    if limit is None or len(rest) < 2:
        return OPAQUE
    inner = run(rest[1:], environment, fuel)
    if limit in (0, inf) or inner.most < limit:
        return inner
    events = tuple(
        Event("bounded-loop", event.at) if event.name == "unbounded-loop" else event
        for event in inner.events
    )
    opaque = any(event.name == "opaque" for event in events)
    return Effect(
        limit if inner.endless else min(limit, inner.least),
        inf if may_linger and opaque else limit,
        Status.ASKS,
        events,
        problem=inner.problem,
    )


def _shell(call: Invocation, environment: Environment, fuel: Fuel) -> Effect:
    advice = 'put the whole command in one item after -c: [sh, -c, "sleep 10"]'
    if "c" in call.options and not call.operands:
        return broken(f"{call.shell} -c gets no script", advice)
    script = call.operands[0] if call.operands else UNKNOWN
    if UNKNOWN in script or "n" in call.options:
        return OPAQUE
    if "c" not in call.options:
        if script == "sleep" or (
            _is_a_whole_line(script) and not re.fullmatch(r"/[^-]*\.sh", script)
        ):
            return broken(f"without -c, {call.shell} looks for a file {shown(script)}", advice)
        return OPAQUE

    if _ONE_PLAIN_COMMAND.fullmatch(script) and "\n" not in script.strip():
        # The commonest hook of all has no syntax, so it need not load the parser.
        effect = run(script.split(), environment, fuel)
    elif call.shell in ("zsh", "ksh"):
        return OPAQUE  # they split words by rules of their own
    else:
        from .shell import read_script  # its parser is slow to load

        effect = read_script(script, call, environment, fuel, run)
    if lost := _lost_operands(script, call.operands[1:]):
        message = f"{call.shell} -c runs only {shown(script)}, and ignores {shown(lost)}"
        return effect._replace(problem=Mistake(message, advice))
    return effect


def _lost_operands(script: str, extra: Sequence[str]) -> str:
    words = [word for word in extra if word.strip()]
    if not words or re.search(r"\$\{?[0-9@*#]|\bfor +\w+ *;? *do\b|\bgetopts\b", script):
        return ""
    # One word after a complete script is the customary name for $0.
    only_a_name = len(words) == 1 and len(words[0].split()) == 1
    if only_a_name and base_name(script.strip()) not in ("sleep", "kill", "curl", "wget", "touch"):
        return ""
    return " ".join(words)
