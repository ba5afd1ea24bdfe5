"""Parsing shell, and making up for the places where the grammar differs from real shells."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from ..effect import MAX_HOOK_CHARACTERS, TooComplex

_BASH = Language(tree_sitter_bash.language())
# The parser's memory is about quadratic in the length of a pipeline, and its scanner keeps
# every pending here-document in a fixed buffer.
_MAX_PIPES = 128
_MAX_HERE_DOCUMENTS = 4
_MAX_READS = 4000
_CLOSERS = {"if": "fi", "case": "esac", "do": "done"}
_NEVER_A_COMMAND = frozenset({"then", "else", "elif", "fi", "do", "done", "esac", "}"})


class BadSyntax(Exception):
    """No shell would run this script."""


def text(node: Node) -> str:
    return (node.text or b"").decode()


def field(node: Node, name: str) -> Node:
    if (child := node.child_by_field_name(name)) is None:
        raise TooComplex
    return child


def descendants(node: Node) -> Iterator[Node]:
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(node.children))


def statements(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def parse(script: str) -> Node:
    """The script's tree. Raises BadSyntax when that is certain, and TooComplex when in doubt."""
    if (
        len(script) > MAX_HOOK_CHARACTERS
        or script.count("|") > _MAX_PIPES
        or script.count("<<") > _MAX_HERE_DOCUMENTS
        or re.search(r"<<.{120}", script)
        # The grammar takes these for spaces; a shell keeps them in the word.
        or re.search(r"[\x00-\x08\x0b-\x1f]|[^\s;&|]\\\n\S", script)
    ):
        raise TooComplex
    # The grammar lacks <>, which takes no more time than >.
    source = script.replace("<>", "> ").encode("ascii", "replace")
    if _rereads_too_much(source):
        raise TooComplex
    root = Parser(_BASH).parse(source).root_node
    if root.has_error:
        # The grammar also rejects some valid scripts, so a second witness must agree.
        if cause := _lexical_error(script):
            raise BadSyntax(cause)
        raise TooComplex
    for node in descendants(root):
        _check(node)
    return root


def _rereads_too_much(source: bytes) -> bool:
    """Recovering from some errors, the parser rereads the script for every character in it.

    A trial parse that is cut off after so many reads finds that out in a few milliseconds.
    """
    reads = count(1)

    def read(offset: int, _: object) -> bytes:
        return source[offset : offset + 32] if next(reads) < _MAX_READS else b""

    Parser(_BASH).parse(read)
    return next(reads) > _MAX_READS


def _check(node: Node) -> None:
    """Catch what the grammar accepts and a shell does not, or reads another way."""
    kind, parent = node.type, node.parent
    if kind == ";;" and parent and parent.type not in ("case_item", "case_statement"):
        if parent.type != "c_style_for_statement":
            raise BadSyntax("';;' outside a case")
    elif kind == "command":
        first = node.children[0]
        if first.type == "command_name" and text(first) in _NEVER_A_COMMAND:
            if _lexical_error(text(_root(node))):
                raise BadSyntax(f"'{text(first)}' is out of place")
            raise TooComplex
    if kind in ("command", "file_redirect"):
        source, start = text(node), node.start_byte
        for left, right in zip(node.children, node.children[1:], strict=False):
            gap = source[left.end_byte - start : right.start_byte - start]
            if "\n" in gap.replace("\\\n", ""):
                raise TooComplex  # it ran two lines together


def _root(node: Node) -> Node:
    while node.parent:
        node = node.parent
    return node


def _lexical_error(script: str) -> str | None:
    """An error that shows in the tokens alone, in a script simple enough for shlex to split."""
    script = re.sub(r"(?m)^[ \t]*#.*", "", script).replace("\\\n", " ")
    # Substitutions restart quoting; only those with nothing special inside are safe to drop.
    for _ in range(3):
        script = re.sub(r"""\$\{[^{}'"\\`]*\}|\$\(\([^()]*\)\)|\$\([^()'"\\`#]*\)""", "x", script)
    if re.search(r"<<|\$[({'\[]|`|#|\\", script):
        return None
    unquoted = re.sub("'[^']*'|\"[^\"]*\"", "x", script)
    lexer = shlex.shlex(unquoted, posix=True, punctuation_chars="();&|\n<>")
    lexer.whitespace, lexer.whitespace_split = " \t", True
    try:
        tokens = list(lexer)
    except ValueError:
        return "a quote is never closed"
    joined = " ".join(tokens)
    if {"case", "[[", "function", "time", "coproc", "select"} & set(tokens) or "((" in joined:
        return None
    if re.search(r"(?<![<>])& ?;|(&&|\|) ?[;&] |(&&|\|)\s*$|^ *;|; ;", joined.replace("|&", "|")):
        return "an operator has no command beside it"
    if joined.count("(") != joined.count(")"):
        return "its parentheses do not match"
    return _unbalanced(tokens)


def _unbalanced(tokens: list[str]) -> str | None:
    seen: Counter[str] = Counter()
    starts_command = True
    for index, token in enumerate(tokens):
        separator = not token.strip("();&|\n")
        keyword = starts_command or (token == "do" and tokens[max(index - 2, 0)] == "for")
        if keyword:
            seen[token] += 1
            if token in ("do", "then", "else") and tokens[index + 1 : index + 2] == [";"]:
                return f"';' cannot follow '{token}'"
        leads_on = token in {"if", "while", "until", "!", "{", *_NEVER_A_COMMAND}
        starts_command = separator or (keyword and leads_on)
    if seen["then"] != seen["if"] + seen["elif"]:
        return "'if' and 'then' do not match"
    if seen["do"] != seen["for"] + seen["while"] + seen["until"]:
        return "a loop and its 'do' do not match"
    for opener, closer in _CLOSERS.items():
        if seen[opener] != seen[closer]:
            return f"'{opener}' and '{closer}' do not match"
    return None


class Stage(NamedTuple):
    """One command of a pipeline."""

    node: Node
    redirects: list[Node]


class Pipeline(NamedTuple):
    operator: str  # "&&" or "||" before it; "" for the first
    negated: bool
    stages: list[Stage]


def and_or_list(statement: Node) -> list[Pipeline]:
    """A statement regrouped by a shell's precedence.

    The grammar reads `a && b >f | c` as `(a && b) | c`, and hangs what follows `<<EOF` on the
    here-document.
    """
    pipelines = [Pipeline("", False, [])]

    def visit(node: Node) -> None:
        kind = node.type
        if kind in ("&&", "||"):
            pipelines.append(Pipeline(kind, False, []))
        elif kind == "!":
            pipelines[-1] = pipelines[-1]._replace(negated=not pipelines[-1].negated)
        elif kind in ("list", "pipeline", "negated_command", "redirected_statement"):
            for child in node.children:
                visit(child)
        elif kind.endswith("_redirect") and pipelines[-1].stages:
            pipelines[-1].stages[-1].redirects.append(node)
            for index, child in enumerate(node.children):
                if child.type == "pipeline" or node.field_name_for_child(index) in (
                    "operator",
                    "right",
                ):
                    visit(child)
        elif node.is_named and kind != "comment":
            pipelines[-1].stages.append(Stage(node, []))

    visit(statement)
    return pipelines


def needs_bash(root: Node) -> bool:
    """Whether dash, which is `sh` in Debian's and Ubuntu's images, would refuse the script."""
    return any(
        node.type in ("((", "function", "array", "<<<", "process_substitution", "|&", "select")
        or (node.type == "expansion" and re.match(r"\$\{(!|\w+([/^,[]|:[ \d]))", text(node)))
        or (node.type == "arithmetic_expansion" and re.search(r"\+\+|--", text(node)))
        or (node.type == "command" and re.match(r"set .*pipefail", text(node)))
        for node in descendants(root)
    )
