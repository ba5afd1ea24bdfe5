"""The outline of a script that runs as a container's first process."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tree_sitter import Node

from ..argv import base_name
from ..effect import OPAQUE, UNKNOWN, TooComplex
from ..tools import effect_of
from .syntax import BadSyntax, and_or_list, descendants, parse, statements, text

_TAKE_OVER = frozenset({"exec", "trap", "eval", "builtin", "command"})
# A sourced file may exec the app if it comes last. A trap in it would wait for the app's end.
_SOURCING = ("source", ".")
_IDLES = r"&&\s*(sleep +inf(inity)?|tail +-[fF] +/dev/null)[\s;]*$"
# nc answers one caller and exits, so it has nothing to drain.
_NO_APPS = ("set", "wait", "exit", "sleep", "break", "ulimit", "nc", "netcat", *_SOURCING)


class Entrypoint(NamedTuple):
    commands: int
    app_comes_last: bool  # as a plain command, which a shell can replace itself with
    # Its other commands must all end before the last, which only keeps the container running.
    idles: bool


@lru_cache(maxsize=128)
def read_entrypoint(script: str) -> Entrypoint | None:
    """None when it cannot be read, execs, may set a trap, or runs no app."""
    try:
        root = parse(script)
    except (BadSyntax, TooComplex):
        return None
    names = [text(node) for node in descendants(root) if node.type == "command_name"]
    if _TAKE_OVER.intersection(names) or not any(map(_may_be_the_app, _programs(root))):
        return None
    if names[-1] in _SOURCING:
        return None
    top = statements(root)
    try:
        pipelines = [pipeline for statement in top for pipeline in and_or_list(statement)]
    except RecursionError:
        return None
    stages = pipelines[-1].stages
    name = stages[0].node.child_by_field_name("name") if len(stages) == 1 else None
    in_background = top[-1].next_sibling is not None and top[-1].next_sibling.type == "&"
    last = name is not None and _may_be_the_app(text(name)) and not in_background
    forks = any(node.type == "&" for node in descendants(root))
    return Entrypoint(len(pipelines), last, not forks and re.search(_IDLES, script) is not None)


def _programs(root: Node) -> Iterator[str]:
    """Less those in $(...), which only compute a word."""
    pending = [root]
    while pending:
        node = pending.pop()
        if node.type == "command_name":
            yield text(node)
        elif node.type != "command_substitution":
            pending += node.children


def _may_be_the_app(name: str) -> bool:
    if name in _NO_APPS:
        return False
    return effect_of(base_name(name), [UNKNOWN]) is OPAQUE
