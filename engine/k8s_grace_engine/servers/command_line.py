"""The programs that a container's command line runs, seen through shells and wrappers.

A script is only split into commands. Loading the shell's parser would double a short run.
"""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..hooks.argv import base_name, invocation, is_shell

# Command lines reach us from anyone who can make a Pod. The server is at a script's end.
_MOST_CHARACTERS = 16_384
_MOST_WORDS = 512
_TOKEN = r"""#[^\n]*|(?:"[^"]*"|'[^']*'|\$\([^()]*\)|[<>]&|&>|[^\s;&|()])+|&&|\|\||[;&|\n]"""
_SEPARATORS = ("&&", "||", ";", "&", "|", "\n")
# Each runs a program that is named among its arguments.
_WRAPPERS = frozenset(
    "exec env nice nohup setsid tini tini-static dumb-init catatonit gosu su-exec setpriv chroot "
    "bundle python poetry pipenv pdm uv npx corepack ddtrace-run newrelic-admin "
    "opentelemetry-instrument dockerize envconsul chamber doppler launcher then else do".split()
)
_THEN_A_PROGRAM = ("--", "-m", "-g", "-s", "--single-child", "--no-sync", "--frozen", "--no-dev")


class Command(NamedTuple):
    program: str  # "" if it is none of those that were looked for
    arguments: Sequence[str]  # with no program, all of its words
    variables: Mapping[str, str]  # set for it alone
    in_background: bool = False


def commands_in(
    argv: Sequence[str], programs: Container[str], variables: Mapping[str, str]
) -> list[Command]:
    argv = argv[:_MOST_WORDS]
    command = _unwrapped(argv, programs)
    if command.program:
        return [command]
    shell = next((index for index, word in enumerate(argv[:8]) if is_shell(word)), None)
    if shell is not None and "c" in (call := invocation(argv[shell:])).options and call.operands:
        return list(_script(call.operands[0][-_MOST_CHARACTERS:], programs, variables))
    return [command]


def _script(
    script: str, programs: Container[str], variables: Mapping[str, str]
) -> Iterator[Command]:
    def filled(reference: re.Match[str]) -> str:
        # An image or a Secret may set the variable, so its default is no more than a guess.
        value = variables.get(reference[1] or reference[2], "")
        return value if re.fullmatch(r"[0-9][0-9.hms]{0,11}", value) else reference[0]

    words: list[str] = []
    for token in [*re.findall(_TOKEN, script.replace("\\\n", " ")), ";"]:
        if token in _SEPARATORS:
            if words and words[0] not in ("fi", "done", "esac", "}"):
                yield _unwrapped(words, programs)._replace(in_background=token == "&")
            words = []
        elif token[0] != "#":
            if "$" in token and "'" not in token:
                token = re.sub(r"\$(\w+)|\$\{(\w+)(?::?-[\w.]*)?\}", filled, token)
            words.append(token.replace('"', "").replace("'", ""))


def _unwrapped(words: Sequence[str], programs: Container[str]) -> Command:
    assigned = {}
    wrapped = False
    for index, word in enumerate(words):
        variable, equals, value = word.partition("=")
        if equals and variable.isidentifier():
            assigned[variable] = value
            continue
        name = base_name(word).rstrip("0123456789.")  # php-fpm8.2, python3
        before = words[index - 1] if index else ""
        is_a_value = before.startswith("-") and "=" not in before and before not in _THEN_A_PROGRAM
        if name in programs and not (is_a_value or word.startswith("-")):
            return Command(name, words[index + 1 :], assigned)
        if not (wrapped := wrapped or _wraps(name)) or name.endswith(".py") or word == "-c":
            break
    return Command("", words, assigned)


def _wraps(name: str) -> bool:
    return name in _WRAPPERS or is_shell(name) or "entrypoint" in name or "wait-for" in name
