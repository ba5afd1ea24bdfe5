"""$(NAME), which the kubelet fills in for a container's command, and never for its hook."""

import re

from .effect import Environment, Mistake

_REFERENCE = r"\$\(([A-Za-z_]\w*)\)"


def is_variable(name: str, environment: Environment) -> bool:
    """Any other name may be a program, or a placeholder that is filled in before it is deployed."""
    by_custom = environment.open and re.fullmatch(r"[A-Z][A-Z0-9_]+", name)
    return name in environment.variables or bool(by_custom)


def reference_in(text: str, environment: Environment) -> str:
    """The first variable that `text` names as $(NAME); "" if there is none."""
    return next((x for x in re.findall(_REFERENCE, text) if is_variable(x, environment)), "")


def in_shell_syntax(text: str) -> str:
    return re.sub(_REFERENCE, r"${\1}", text)


def run_as_a_command(name: str) -> Mistake:
    return Mistake(
        f"the kubelet does not expand $({name}) in a hook, so the shell runs a command {name}",
        f"write ${{{name}}}, with braces, which the shell expands",
    )
