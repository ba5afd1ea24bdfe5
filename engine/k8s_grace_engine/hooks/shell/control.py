"""The ways through `if`, `case`, `while`, `until` and `for`."""

import re
from collections.abc import Callable
from typing import Protocol

from tree_sitter import Node

from ..effect import Status, TooComplex
from .flow import Context, Flow, Moment, absorb, add, ending_with, take
from .loops import for_loop, for_values, while_loop
from .simple import Leaves
from .syntax import field, text
from .words import Expansion


class Reader(Protocol):
    leaves: Leaves

    def block(self, nodes: list[Node], moment: Moment, context: Context) -> Flow: ...

    def expansion(self, moment: Moment) -> Expansion: ...


def _if(reader: Reader, node: Node, words: Expansion, context: Context) -> Flow:
    flow: Flow = {}
    clauses = [child for child in node.children if child.type.endswith("_clause")]
    pending: Moment | None = words.moment
    for clause in [node, *clauses]:
        if pending is None:
            break
        parts = [child for child in clause.children if not child.type.endswith("_clause")]
        if clause.type == "else_clause":
            absorb(flow, reader.block(parts, pending, context))
            return flow
        then = [part.type for part in parts].index("then")
        asked = reader.block(parts[:then], pending, context._replace(tested=True, doubt=True))
        taken, pending = take(asked, "ok"), take(asked, "failed")
        absorb(flow, asked)
        if taken is not None:
            absorb(flow, reader.block(parts[then:], taken, context))
    add(flow, "ok", pending)
    return flow


def _case(reader: Reader, node: Node, words: Expansion, context: Context) -> Flow:
    words.value(field(node, "value"))
    flow: Flow = {}
    for item in (child for child in node.children if child.type == "case_item"):
        if item.child_by_field_name("fallthrough"):
            raise TooComplex
        patterns = item.children_by_field_name("value")
        body = [child for child in item.children if child not in patterns]
        absorb(flow, reader.block(body, words.moment, context))
        if "*" in map(text, patterns):
            return flow
    add(flow, "ok", words.moment)
    return flow


def _body(reader: Reader, loop: Node, start: Moment, flow: Flow, context: Context) -> Moment | None:
    # What fails once in a hundred passes ends a loop, so here any command may fail.
    inner = context._replace(doubt=True, in_loop=True)
    ends = reader.block(field(loop, "body").children, start, inner)
    add(flow, "ok", take(ends, "break"))
    following = take(ends, "ok", "failed", "continue")
    absorb(flow, ends)
    return following


def _conditional(
    reader: Reader,
    loop: Node,
    start: Moment,
    context: Context,
    ask: Callable[[Moment], Flow],
    step: str = "",
) -> Flow:
    def one_pass(moment: Moment, flow: Flow) -> Moment | None:
        asked = ask(moment)
        going, leaving = take(asked, "ok"), take(asked, "failed")
        if loop.children[0].type == "until":
            going, leaving = leaving, going
        absorb(flow, asked)
        absorb(flow, ending_with(Status.ASKS, leaving) if leaving else {})
        following = going and _body(reader, loop, going, flow, context)
        return take(_calculate(reader, step, following)) if following and step else following

    flow, capped = while_loop(one_pass, start, reader.leaves.caps)
    reader.leaves.note("bounded-loop" if capped else "unbounded-loop", start.least)
    return flow


def _while(reader: Reader, node: Node, words: Expansion, context: Context) -> Flow:
    condition = node.children_by_field_name("condition")
    if condition and re.match(r"(IFS=\S* +)?(read|getopts)\b", text(condition[0])):
        return reader.leaves.anything(words.moment)  # it goes through input, and polls nothing
    asking = Context(tested=True, doubt=True)
    return _conditional(
        reader, node, words.moment, context, lambda at: reader.block(condition, at, asking)
    )


def _calculate(reader: Reader, source: str, moment: Moment) -> Flow:
    return reader.leaves.arithmetic(source, reader.expansion(moment))


def _counting_for(reader: Reader, node: Node, words: Expansion, context: Context) -> Flow:
    header = re.match(r"for\s*\(\(([^;]*);([^;]*);([^;()]*)\)\)", text(node))
    if not header:
        raise TooComplex
    first, condition, step = map(str.strip, header.groups())
    words.calculate(first)
    return _conditional(
        reader,
        node,
        words.moment,
        context,
        lambda at: _calculate(reader, condition or "1", at),
        step,
    )


def _for(reader: Reader, node: Node, words: Expansion, context: Context) -> Flow:
    if node.children[0].type == "select":
        return reader.leaves.anything(words.moment)
    values = for_values(node.children_by_field_name("value"), words, reader.leaves.is_bash)
    reader.leaves.note("bounded-loop", words.moment.least)
    return for_loop(
        lambda moment, flow: _body(reader, node, moment, flow, context),
        words.moment,
        text(field(node, "variable")),
        values,
    )


CONSTRUCTS: dict[str, Callable[[Reader, Node, Expansion, Context], Flow]] = {
    "if_statement": _if,
    "case_statement": _case,
    "while_statement": _while,
    "c_style_for_statement": _counting_for,
    "for_statement": _for,
}
