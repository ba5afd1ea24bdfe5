"""Taking a command line apart: which program it runs, and what it asks of a shell."""

import re
from collections.abc import Sequence
from typing import NamedTuple

SHELLS = frozenset({"sh", "bash", "ash", "dash", "zsh", "ksh"})
WRAPPERS = frozenset({"busybox", "env", "nohup", "nice", "time", "tini", "dumb-init"})
LONG_OPTIONS = {"errexit": "e", "nounset": "u", "noexec": "n", "pipefail": "|"}


def base_name(program: str) -> str:
    return program.replace("\\", "/").rpartition("/")[2].removesuffix(".exe")


def is_shell(program: str) -> bool:
    return base_name(program) in SHELLS


class Invocation(NamedTuple):
    """A shell's command line, taken apart."""

    shell: str
    options: str  # the letters, with those of LONG_OPTIONS for `-o name`
    operands: Sequence[str]  # with -c: the script, then $0, $1...


def invocation(argv: Sequence[str]) -> Invocation:
    options, rest = "", list(argv[1:])
    while rest and re.fullmatch(r"[-+][-a-zA-Z]*", rest[0]):
        word = rest.pop(0)
        if word in ("-", "--"):
            break
        if word[0] == "-" and word[1:2] != "-":
            options += word[1:]
        if word[1:2] != "-" and "o" in word.lower() and rest:
            letter = LONG_OPTIONS.get(rest.pop(0), "")
            options += letter if word[0] == "-" else ""
    return Invocation(base_name(argv[0]), options, rest)
